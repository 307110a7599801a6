"""The format on disk: the manifest, arrays in parts, and the folders that steps read and write."""
