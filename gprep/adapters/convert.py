"""One entry to every framework. A framework is imported only when it is asked for."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from gprep.dataset.batches import Batches
from gprep.dataset.dataset import Dataset
from gprep.errors import UsageError, unknown
from gprep.features import BaseStore
from gprep.model.batch import Batch
from gprep.model.csr import CSR
from gprep.model.graph import Graph

# Each names a module here, with the functions `graph`, `adjacency` and `values`.
FRAMEWORKS = ("numpy", "scipy", "torch", "jax", "tensorflow", "pyg", "dgl")
GRAPH_STORE = "pyg-graph-store"


def convert(value: Any, to: str) -> Any:
    """`value` in the types of "numpy", "scipy", "torch", "jax", "tensorflow", "pyg" or "dgl".

    It may be a graph, a batch, a shard, a dataset of one graph, a `CSR`, an attribute, an array, or a mapping of
    these. PyG and DGL get their own graph classes; the others get a `Graph` or `Batch` that holds their arrays.
    A sampled subgraph keeps its `n_id` and the like, and for DGL becomes blocks.
    Dense arrays are shared where the framework allows it, and writing to one never changes a stored dataset.

    For PyG's loaders, "pyg" also converts a `FeatureStore`, and "pyg-graph-store" a dataset.
    """
    if to == GRAPH_STORE:
        if not isinstance(value, Dataset):
            raise UsageError(f"{GRAPH_STORE!r} converts a Dataset, not a {type(value).__name__}.")
        from gprep.adapters.pyg_stores import graph_store

        return graph_store(value)
    if to not in FRAMEWORKS:
        raise unknown("framework", to, (*FRAMEWORKS, GRAPH_STORE))
    if isinstance(value, Batch):
        return _module(to).graph(value)
    if isinstance(value, Dataset):
        if len(value) != 1:
            raise UsageError(f"The dataset has {len(value):,} graphs. Convert ds[i], ds.batch(ids) or its batches.")
        value = value[0]
    if isinstance(value, Graph):
        return _module(to).graph(*value._members())
    if isinstance(value, CSR):
        return _module(to).adjacency(value)
    if isinstance(value, BaseStore):
        if to != "pyg":
            raise UsageError(f'A feature store converts only to "pyg". For {to}, convert the rows that it returns.')
        from gprep.adapters.pyg_stores import feature_store

        return feature_store(value)
    if isinstance(value, Mapping):
        return {name: convert(item, to) for name, item in value.items()}
    if isinstance(value, Batches) or (isinstance(value, Sequence) and value and isinstance(value[0], Graph)):
        raise UsageError("convert takes one graph or batch. Convert each in turn, or join graphs with gprep.collate.")
    if hasattr(value, "node_stores"):
        raise UsageError("convert takes gprep's graphs, not PyG's. Store them with gprep.write first.")
    return _module(to).values(value)


@cache
def _module(name: str) -> Any:
    return import_module(f"gprep.adapters.{name}")
