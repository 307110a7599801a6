"""The feature store and its tiers."""
