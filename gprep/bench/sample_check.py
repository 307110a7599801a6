"""Whether a sampled batch is right, judged by the dataset's own readers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gprep.errors import GprepError
from gprep.format.reader import take_ranges
from gprep.format.snapshot import Snapshot
from gprep.model.names import EdgeType, describe
from gprep.model.values import as_values


class Drawn(NamedTuple):
    """Edges of one type that were drawn for `expanded` nodes with one fan-out, all by their ids in the whole graph."""

    type: EdgeType
    fanout: int
    expanded: Any
    sources: Any
    destinations: Any
    edges: Any


def hops_of(nodes: Mapping[str, Any], edges: Mapping[EdgeType, Any], fanout: Sequence[int]) -> list[Drawn]:
    """The draws of a batch whose types have PyG's `n_id`, `edge_index` and so on."""
    draws = []
    for name, own in edges.items():
        sources, destinations = nodes[name[0]], nodes[name[2]]
        node_ends, edge_ends = np.cumsum([0, *destinations.num_sampled_nodes]), np.cumsum([0, *own.num_sampled_edges])
        for hop, count in enumerate(fanout):
            rows = slice(*edge_ends[hop : hop + 2])
            ends = sources.n_id[own.edge_index[0, rows]], destinations.n_id[own.edge_index[1, rows]]
            draws.append(Drawn(name, count, destinations.n_id[slice(*node_ends[hop : hop + 2])], *ends, own.e_id[rows]))
    return draws


def check_draws(snapshot: Snapshot, method: str, draws: Sequence[Drawn]) -> None:
    """Fail unless every edge exists where its id says, none repeats, and each node has min(fan-out, degree)."""
    for drawn in draws:
        reader = snapshot.edges(next(edges for edges in snapshot.manifest.edges if edges.type == drawn.type))
        expanded, sources, destinations, edges = (np.asarray(as_values(ids, method), np.int64) for ids in drawn[2:])
        starts, stops = take_ranges(reader.arrays["indptr"], destinations, reader.count)
        inside = ((starts <= edges) & (edges < stops)).all()
        if not (inside and np.array_equal(reader.arrays["indices"].take(edges), sources)):
            raise GprepError(f"{method} sampled an edge ({describe(drawn.type)}) that is not where its id says.")
        starts, stops = take_ranges(reader.arrays["indptr"], expanded, reader.count)
        counts = stops - starts if drawn.fanout < 0 else np.minimum(stops - starts, drawn.fanout)
        if len(np.unique(edges)) < len(edges) or not np.array_equal(
            np.sort(destinations), np.sort(expanded.repeat(counts))
        ):
            raise GprepError(f"{method} did not give each node {drawn.fanout} distinct edges, or all that it has.")


def check_features(snapshot: Snapshot, method: str, node_type: str, n_id: Any, rows: Any) -> None:
    expected = snapshot.columns[node_type]["feat"].rows_at(np.asarray(as_values(n_id, method)))
    if not np.array_equal(np.asarray(as_values(rows, method)), np.asarray(expected), equal_nan=True):
        raise GprepError(f"The features in a batch of {method} differ from {snapshot.path}.")
