"""Sparse-dense products with a choice of reduction."""
