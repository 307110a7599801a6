"""The feature store and its tiers."""


class BaseStore:
    """The base of `FeatureStore`, by which one is recognised without importing torch."""
