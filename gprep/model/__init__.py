"""Graphs and their attributes in memory, with NumPy alone."""
