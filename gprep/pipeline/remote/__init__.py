"""Datasets and users' files in object storage. Only `place` talks to it, and nothing outlives a call but files."""
