"""A whole graph, from any of the classes that may hold one, as a block's relations."""

from typing import Any

import torch
from torch import Tensor

from gprep.adapters import torch as tensors
from gprep.dataset.dataset import Dataset
from gprep.dataset.views import StoredEdges
from gprep.errors import UsageError
from gprep.layers.relation import Relation
from gprep.model.graph import Graph
from gprep.model.names import EDGE, NODE, EdgeType
from gprep.model.structure import Structure


def stores_of(graph: Any) -> tuple[dict[str, Any], dict[EdgeType, Any]]:
    """What holds the nodes and the edges of each type. gprep's and PyG's have the same names for their fields."""
    if isinstance(graph, Graph):
        return graph._nodes, graph._edges
    if hasattr(type(graph), "node_items"):
        return dict(graph.node_items()), dict(graph.edge_items())
    if hasattr(type(graph), "node_stores"):
        return {NODE: graph.stores[0]}, {EDGE: graph.stores[0]}
    raise UsageError(
        f"Blocks are made of gprep's graphs and of PyG's, not of {type(graph).__name__}. "
        'Give a loader to="pyg" or to="torch".'
    )


def edge_attributes(graph: Any, edge_type: EdgeType, store: Any) -> dict[str, Any]:
    """By their names in the dataset, and then by any that PyG has for them."""
    if isinstance(graph, Graph):
        return store.edge
    keys = vars(graph).get("_attribute_keys", {}).get(edge_type, {"feat": "edge_attr"})
    found = {name: store[key] for name, key in keys.items() if key in store}
    rows = store.edge_index.shape[1:]
    others = {key: value for key, value in store.items() if isinstance(value, Tensor) and value.shape[:1] == rows}
    return found | {key: value for key, value in others.items() if key not in found}


def whole_graph(graph: Any) -> tuple[dict[str, int], dict[EdgeType, Relation]]:
    """The number of nodes of each type, and the edges."""
    if isinstance(graph, Dataset):
        if len(graph) != 1:
            raise UsageError(f"The dataset has {len(graph):,} graphs. Make a block of ds[i], or of one of its batches.")
        graph = graph[0]
    nodes, edges = stores_of(graph)
    if any(hasattr(store, "num_sampled_nodes") for store in nodes.values()):
        raise UsageError("Block takes a whole graph, and this is a sample of one. Use gprep.blocks(batch).")
    if isinstance(graph, Graph):
        graph._require_whole()
    counts, relations = {name: store.num_nodes for name, store in nodes.items()}, {}
    with torch.inference_mode(False):  # A block that is made for inference may be trained with later.
        for name, store in edges.items():
            structure, edge_index = _by_destination(store, (counts[name[2]], counts[name[0]]))
            relations[name] = Relation(name, structure, edge_attributes(graph, name, store), None, edge_index)
    return counts, relations


def _by_destination(store: Any, shape: tuple[int, int]) -> tuple[Structure, Tensor | None]:
    """The matrix and, unless it was stored as one, the edges in their own order. The SpMM checks the indices."""
    order = store._reader.order if isinstance(store, StoredEdges) else None
    if order is not None and order.rows == "dst":
        csr = store.csr()
        return Structure(csr.indptr, csr.indices, None, shape).map(tensors.values), None
    edge_index = tensors.ids(store.edge_index)
    destinations, places = edge_index[1].sort(stable=True)
    indptr = torch.searchsorted(destinations, torch.arange(shape[0] + 1, device=edge_index.device))
    if torch.equal(destinations, edge_index[1]):
        return Structure(indptr, edge_index[0].clone(), None, shape), edge_index
    return Structure(indptr, edge_index[0][places], places.cpu(), shape), edge_index
