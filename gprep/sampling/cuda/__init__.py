"""Drawing neighbours in Triton."""
