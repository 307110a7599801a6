"""PyG's `Data` and `HeteroData` as Graphs. They are told by their methods, so PyG is never imported."""

from collections.abc import Mapping
from typing import Any

from gprep.errors import DataError
from gprep.model.graph import Graph
from gprep.model.values import as_row

ROLES = ("node", "edge", "graph")
_NAMES = {"x": "feat", "edge_attr": "feat", "y": "label"}
_NODE_NAMES = ("x", "pos", "z", "n_id", "train_mask", "val_mask", "test_mask")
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
    groups: dict[str, dict[str, Any]] = {role: {} for role in ROLES}
    for key, value in store.items():
        if key not in _STRUCTURE:
            role = roles.get(key) or _role(key, value, alone)
            groups[role][key] = _graph_value(key, value) if role == "graph" else value
    return Graph(count, edge_index, **{role: _renamed(attributes) for role, attributes in groups.items()})


def _role(key: str, value: Any, alone: bool) -> str:
    """By name. Lengths cannot tell: a graph may have one node, or as many edges as nodes."""
    if key in _NODE_NAMES or key.startswith("node_"):
        return "node"
    if key.startswith("edge_"):
        return "edge"
    row = as_row(value, f"The attribute {key!r}")
    if isinstance(row, str | list) or row.shape[:1] in ((), (1,)):
        return "graph"
    if key == "y" and alone:
        return "node"
    raise DataError(
        f"The attribute {key!r} has shape {row.shape}, and PyG does not record what it belongs to. "
        f'Pass roles={{"{key}": "node"}}, or "edge" or "graph".'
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
