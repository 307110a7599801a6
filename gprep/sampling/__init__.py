"""Neighbour sampling, and the loaders that feed training with it."""
