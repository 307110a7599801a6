"""Cutting one big graph into even parts, with its edges on disk."""
