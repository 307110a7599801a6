"""Numbering any ids from 0, within a memory budget."""
