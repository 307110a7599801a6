"""Users' own files: edge lists, node tables and arrays."""
