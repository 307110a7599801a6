"""Runs a step's tasks within a budget, on threads or on a Dask cluster."""
