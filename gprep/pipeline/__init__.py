"""Running stages: reuse, the root, workspaces and publishing."""
