"""Splitting edges into links to predict, and reading the links of stored splits."""
