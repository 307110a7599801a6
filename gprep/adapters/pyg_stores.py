"""PyG's `FeatureStore` and `GraphStore`, over a gprep store and a dataset, for loaders such as `NeighborLoader`."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch_geometric import data as pyg

from gprep.adapters.pyg import pyg_name
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.dataset.views import window
from gprep.features import BaseStore
from gprep.features.store import FeatureStore
from gprep.model.graph import Graph
from gprep.model.names import EDGE, NODE, EdgeType, Group

# PyG's samplers learn the node types from the attributes listed, so a type that has none lists its ids.
_IDS = "n_id"
_UNSET = pyg.TensorAttr().index


def feature_store(store: BaseStore) -> "PygFeatureStore":
    """A view of `store`: what is written through one is seen through the other."""
    assert isinstance(store, FeatureStore)
    return PygFeatureStore(store)


def graph_store(dataset: Dataset) -> "PygGraphStore":
    """The edges of `dataset` as int64. A collection is one graph, numbered as its feature store is."""
    return PygGraphStore(dataset)


@dataclass
class _TensorAttr(pyg.TensorAttr):
    """A key that is complete without an index, and whose index may be a NumPy array."""

    index: Any = None

    def is_set(self, key: str) -> bool:
        return getattr(self, key) is not _UNSET


class PygFeatureStore(pyg.FeatureStore):
    def __init__(self, store: FeatureStore) -> None:
        super().__init__(_TensorAttr)
        self._store = store

    def get_all_tensor_attrs(self) -> list[_TensorAttr]:
        """Nodes' numeric attributes only, because loaders index everything listed by node id. The rest can be read."""
        listed = []
        for group in (group for group in self._store._groups() if isinstance(group, str)):
            names = [name for (of, name), table in self._store._tables.items() if of == group and not table.is_text]
            listed += [_TensorAttr(group, self._shown(group, name)) for name in names or [_IDS]]
        return listed

    def update_tensor(self, tensor: Any, *args: Any, **kwargs: Any) -> bool:
        """PyG's own version removes the attribute first, which would lose the rows that are not updated."""
        return self.put_tensor(tensor, *args, **kwargs)

    def _get_tensor(self, attr: Any) -> Any:
        group, name = key = self._key(attr)
        if name == _IDS and key not in self._store:
            span = self._store.row_range(group)
            ids = torch.arange(span.start, span.stop) if attr.index is None else torch.as_tensor(attr.index)
            return ids.to(self._store.device)
        return self._store[group, name, attr.index]

    def _put_tensor(self, tensor: Any, attr: Any) -> bool:
        self._store[*self._key(attr), attr.index] = tensor
        return True

    def _remove_tensor(self, attr: Any) -> bool:
        if found := (key := self._key(attr)) in self._store:
            del self._store[*key, attr.index]
        return found

    def _get_tensor_size(self, attr: Any) -> tuple[int, ...] | None:
        group, name = key = self._key(attr)
        if key not in self._store:
            return (len(self._store.row_range(group)),) if name == _IDS else None
        table = self._store._table(group, name)
        return table.shape if attr.index is None else (*table.rows.select(attr.index).shape, *table.shape[1:])

    def _key(self, attr: Any) -> tuple[Group, str]:
        """The store's key for one of PyG's, in which None is also the node type of a plain graph."""
        plain = attr.group_name is None and [g for g in self._store._groups() if isinstance(g, str)] in ([], [NODE])
        groups = [NODE, None] if plain else [attr.group_name]
        for group in groups:
            for of, name in self._store:
                if of == group and attr.attr_name in (name, self._shown(group, name)):
                    return group, name
        return groups[0], attr.attr_name

    def _shown(self, group: Group, name: str) -> str:
        renamed = pyg_name(group, name)
        return name if (group, renamed) in self._store else renamed


class PygGraphStore(pyg.GraphStore):
    """Lists each edge type in the layout that it is stored in, so that loaders' `e_id` counts in stored order.

    Any layout can be read. What is put or removed changes this object alone.
    """

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._snapshot = snapshot_of(dataset)
        self._plain = (dataset.node_types, dataset.edge_types) == ([NODE], [EDGE])
        self._stored: dict[EdgeType | None, Any] = {}
        self._put: dict[tuple[EdgeType | None, Any], tuple[Any, Any]] = {}
        counts = {name: nodes.count for name, nodes in self._snapshot.manifest.nodes.items()}
        for edges in self._snapshot.manifest.edges:
            layout = {"dst": "csc", "src": "csr"}[edges.order.rows] if edges.order else "coo"
            size = counts[edges.type[0]], counts[edges.type[2]]
            attr = pyg.EdgeAttr(self._type(edges.type), layout, size=size)
            # PyG sets this for CSC, and its temporal sampler takes it to mean that neighbours are sorted by time.
            attr.is_sorted = False
            self._stored[attr.edge_type] = attr

    def get_all_edge_attrs(self) -> list[Any]:
        # Copies, because loaders change what they are given.
        return [copy.copy(attr) for attr in (*self._stored.values(), *(attr for attr, _ in self._put.values()))]

    def _get_edge_index(self, edge_attr: Any) -> tuple[torch.Tensor, torch.Tensor] | None:
        name, layout = self._type(edge_attr.edge_type), edge_attr.layout
        if (name, layout) in self._put:
            return self._put[name, layout][1]
        if name not in self._stored:
            return None
        edges = window(Graph, self._snapshot)[name or EDGE]
        if layout.value == "coo":
            first, second = edges.edge_index
        else:
            adjacency = edges.csr("src" if layout.value == "csr" else "dst")
            first, second = (adjacency.indptr, adjacency.indices)[:: 1 if layout.value == "csr" else -1]
        # Samplers need edges in the dtype of the seed nodes, which is int64.
        return torch.from_numpy(first.astype(np.int64, copy=False)), torch.from_numpy(second.astype(np.int64))

    def _put_edge_index(self, edge_index: Any, edge_attr: Any) -> bool:
        attr = copy.copy(edge_attr)
        attr.edge_type = self._type(attr.edge_type)
        if stored := self._stored.get(attr.edge_type):
            attr.size = attr.size or stored.size
            self._remove_edge_index(attr)
        self._put[attr.edge_type, attr.layout] = attr, edge_index
        return True

    def _remove_edge_index(self, edge_attr: Any) -> bool:
        name, layout = self._type(edge_attr.edge_type), edge_attr.layout
        if name in self._stored and self._stored[name].layout == layout:
            return bool(self._stored.pop(name))
        return bool(self._put.pop((name, layout), None))

    def _type(self, edge_type: EdgeType | None) -> EdgeType | None:
        """To PyG, a graph is plain if its edge type is None."""
        return None if self._plain and edge_type == EDGE else edge_type
