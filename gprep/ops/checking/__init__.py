"""What `validate` looks for: broken rules, and facts that are worth knowing."""
