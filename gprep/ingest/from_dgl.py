"""DGL's graphs as Graphs. They are told by their methods, so DGL is imported only for a batch."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gprep.model.graph import Graph
from gprep.model.values import as_row

_PLAIN = [("_N", "_E", "_N")]


def is_dgl(value: Any) -> bool:
    """A graph or, as a dataset for graph classification gives them, a graph and its label."""
    return hasattr(value[0] if isinstance(value, tuple) and len(value) == 2 else value, "canonical_etypes")


def from_dgl(value: Any) -> Iterator[Graph]:
    whole, label = value if isinstance(value, tuple) else (value, None)
    if whole.batch_size == 1:
        yield _graph(whole, label)
        return
    import dgl

    for position, graph in enumerate(dgl.unbatch(whole)):
        yield _graph(graph, None if label is None else label[position])


def _graph(graph: Any, label: Any) -> Graph:
    own = {} if label is None else {"label": as_row(label, "The graph's label")}
    counts = {name: graph.num_nodes(name) for name in graph.ntypes}
    ends = {name: np.stack([_array(end) for end in graph.edges(etype=name)]) for name in graph.canonical_etypes}
    node = {name: _arrays(graph.nodes[name].data) for name in graph.ntypes}
    edge = {name: _arrays(graph.edges[name].data) for name in graph.canonical_etypes}
    if graph.canonical_etypes == _PLAIN:
        return Graph(counts["_N"], ends[_PLAIN[0]], node["_N"], edge[_PLAIN[0]], own)
    return Graph(counts, ends, node, edge, own)


def _array(tensor: Any) -> np.ndarray:
    return np.asarray(tensor.cpu() if hasattr(tensor, "detach") else tensor)


def _arrays(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: data[name] for name in data}
