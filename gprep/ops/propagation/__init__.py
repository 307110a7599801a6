"""Multiplying features by a normalised adjacency matrix, hop after hop."""
