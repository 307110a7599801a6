"""The format on disk: manifests, arrays, datasets, publishing and the root."""
