"""Where datasets come from: OGB, users' files and Python objects."""
