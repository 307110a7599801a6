"""SpMM in Triton."""
