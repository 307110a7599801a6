"""Delimited text: working out its dialect, and parsing it."""
