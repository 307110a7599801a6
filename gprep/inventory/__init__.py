"""What is on disk: describing a dataset, listing a root, and freeing space in it."""
