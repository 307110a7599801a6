"""Compiled loops. Importing one loads Numba or Triton, so callers import them late."""
