"""SpMM in Numba."""
