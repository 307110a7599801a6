"""What a user opens: a dataset, and the graphs, shards, attributes and batches that it hands out."""
