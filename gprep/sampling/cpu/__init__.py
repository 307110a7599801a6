"""Drawing neighbours in Numba."""
