"""OGB's four raw layouts and their splits, read from a folder or straight from the archive."""
