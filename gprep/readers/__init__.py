"""Bytes to typed blocks. Nothing here knows of graphs."""
