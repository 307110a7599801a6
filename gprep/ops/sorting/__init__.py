"""Sorting edges that may not fit in memory: spill them in buckets, sort each, and assemble the CSR."""
