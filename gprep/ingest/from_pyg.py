"""PyG's `Data` and `HeteroData` as Graphs. They are told by their methods, so PyG is never imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gprep.errors import DataError
from gprep.ingest.given_splits import SCHEME
from gprep.model.graph import Graph
from gprep.model.names import NODE
from gprep.model.values import as_row, as_values

ROLES = ("node", "edge", "graph")
_NAMES = {"x": "feat", "edge_attr": "feat", "y": "label"}
_MASKS = {"train_mask": "train", "val_mask": "valid", "valid_mask": "valid", "test_mask": "test"}
_NODE_NAMES = ("x", "pos", "z", "n_id", "train_mask", "val_mask", "test_mask")
_NO_MASKS = "To store masks as attributes alone, pass splits={}."
_STRUCTURE = ("num_nodes", "edge_index")


def is_pyg(value: Any) -> bool:
    return hasattr(value, "node_stores")


def from_pyg(data: Any, roles: Mapping[str, str], alone: bool) -> Graph:
    """`roles` says what a `Data` attribute belongs to. `alone` says that the dataset has no other graph."""
    if hasattr(data, "node_items"):
        nodes, edges = dict(data.node_items()), dict(data.edge_items())
        return Graph(
            num_nodes={name: _count(store) for name, store in nodes.items()},
            edge_index={name: _edge_index(store) for name, store in edges.items()},
            node={name: _renamed(store) for name, store in nodes.items()},
            edge={name: _renamed(store) for name, store in edges.items()},
            graph={name: _graph_value(name, value) for name, value in _renamed(data.stores[0]).items()},
        )
    (store,) = data.stores
    count, edge_index = _count(store), _edge_index(store)
    lengths = {"node": count, "edge": 0 if edge_index is None else np.shape(edge_index)[-1]}
    groups: dict[str, dict[str, Any]] = {role: {} for role in ROLES}
    for key, value in store.items():
        if key not in _STRUCTURE:
            role = roles.get(key) or _role(key, value, lengths, alone)
            groups[role][key] = _graph_value(key, value) if role == "graph" else value
    return Graph(count, edge_index, **{role: _renamed(attributes) for role, attributes in groups.items()})


def mask_schemes(graph: Graph) -> Mapping[str, Any]:
    """The splits that a graph's node masks stand for, by scheme and name, as `write` takes them.

    Masks with k columns, as WebKB's have, give the schemes "0" to "k-1". One with a single column is in them all.
    """
    masks: dict[tuple[str, str], np.ndarray] = {}
    for key, name in _MASKS.items():
        for node_type in graph.node_types:
            attributes = graph[node_type].node
            # By itself, valid_mask may as well say which nodes are valid.
            if key in attributes and (key != "valid_mask" or "train_mask" in attributes):
                masks.setdefault((name, node_type), _columns_of_mask(key, attributes[key]))
    widths = sorted({mask.shape[1] for mask in masks.values()} - {1})
    if len(widths) > 1:
        raise DataError(
            f"The masks have {widths[0]} and {widths[1]} columns; expected one for each scheme. {_NO_MASKS}"
        )
    schemes: dict[str, dict[str, Any]] = {}
    for column, scheme in enumerate(map(str, range(widths[0])) if widths else [SCHEME]):
        for (name, node_type), mask in masks.items():
            members = mask[:, column if mask.shape[1] > 1 else 0]
            if list(graph.node_types) == [NODE]:
                schemes.setdefault(scheme, {})[name] = members
            else:
                schemes.setdefault(scheme, {}).setdefault(name, {})[node_type] = members
    return schemes


def _columns_of_mask(key: str, given: Any) -> np.ndarray:
    """Older releases of PyG keep masks as uint8."""
    mask = np.asarray(given)
    if mask.dtype == object or mask.ndim > 2 or not ((mask == 0) | (mask == 1)).all():
        raise DataError(f"{key} is no mask: expected true or false for each node, in one column or more. {_NO_MASKS}")
    return (mask if mask.ndim == 2 else mask[:, None]).astype(bool, copy=False)


def _role(key: str, value: Any, lengths: Mapping[str, int], alone: bool) -> str:
    """By name, or else by length as in PyG. In a collection, some graphs' lengths would agree by chance."""
    if key in _NODE_NAMES or key.startswith("node_"):
        return "node"
    if key.startswith("edge_"):
        return "edge"
    if isinstance(value, list) and not value:
        return "graph"
    values = as_values(value, f"The attribute {key!r}")
    if values.shape[:1] in ((), (1,)):
        return "graph"
    fitting = [role for role, length in lengths.items() if length == values.shape[0]]
    if alone and len(fitting) == 1:
        return fitting[0]
    if alone and key == "y":
        return "node"
    if not fitting and values.dtype == object:
        return "graph"
    raise DataError(
        f"The attribute {key!r} has shape {values.shape}, and PyG does not record what it belongs to. "
        f'Pass roles={{"{key}": "node"}}, or "edge" or "graph", to gprep.write.'
    )


def _graph_value(key: str, value: Any) -> Any:
    """PyG gives a graph's value a leading axis of length 1, along which it collates."""
    row = as_row(value, f"The graph attribute {key!r}")
    return row[0] if getattr(row, "shape", ())[:1] == (1,) else row


def _renamed(store: Any) -> dict[str, Any]:
    """An attribute keeps PyG's name if another already has gprep's."""
    renamed: dict[str, Any] = {}
    for key, value in store.items():
        name = _NAMES.get(key, key)
        if key not in _STRUCTURE:
            renamed[key if name in store or name in renamed else name] = value
    return renamed


def _count(store: Any) -> int:
    """PyG's own `num_nodes` falls back on the largest id, which misses nodes without edges."""
    if "num_nodes" in store:
        return store["num_nodes"]
    for key, value in store.items():
        if key in _NODE_NAMES or key.startswith("node_"):
            return value.shape[0] if hasattr(value, "shape") else len(value)
    raise DataError("It has neither x nor num_nodes, so its number of nodes is unknown. Set num_nodes.")


def _edge_index(store: Any) -> Any:
    if "edge_index" not in store and ("adj" in store or "adj_t" in store):
        raise DataError("It holds its edges as a sparse matrix. Write it before ToSparseTensor, with its edge_index.")
    return store.get("edge_index")
