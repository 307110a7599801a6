"""A source followed by steps: prepare and run."""
