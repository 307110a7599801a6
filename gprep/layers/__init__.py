"""PyG's layers on the hops of a batch and on whole graphs. Nothing here imports PyG: layers are known by name."""
