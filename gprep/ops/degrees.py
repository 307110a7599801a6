"""How many edges each node has."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.edges import EdgeReader
from gprep.format.reader import read_offsets
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import SIDES, Side, end_type

_BLOCK = 1 << 19
# Fewer edges are counted before Numba has loaded.
_KERNEL_FROM = 1 << 22


def degrees(snapshot: Snapshot, node_type: str, nodes: range | None = None) -> np.ndarray:
    """How many edges, of any type, start or end at each of `nodes`: all of the type by default.

    A part of a sharded graph's nodes is a rank's, which reads no other rank's shards. It counts only the edges that lie
    with these nodes.
    """
    total = snapshot.manifest.nodes[node_type].count
    nodes = range(total) if nodes is None else nodes
    counts = np.zeros(len(nodes), index_dtype(2 * snapshot.num_edges))
    sees_all = len(nodes) == total or not snapshot.manifest.shards
    for edges, side in ends_at(snapshot, node_type):
        if sees_all or (edges.order and edges.order.rows == side):
            add_degrees(edges, side, counts, nodes.start)
    return counts


def all_degrees(snapshot: Snapshot, node_type: str, engine: Engine) -> np.ndarray:
    """`degrees` on all threads, each with counts of its own, as far as a quarter of the budget has room for those."""
    counts = np.zeros(snapshot.manifest.nodes[node_type].count, index_dtype(2 * snapshot.num_edges))
    parts = max(min(engine.threads, engine.budget // (4 * counts.nbytes + 1)), 1)

    def count(edges: EdgeReader, side: Side, span: tuple[int, int]) -> np.ndarray:
        own = np.zeros_like(counts)
        _count_ends(edges, side, own, 0, *span)
        return own

    for edges, side in ends_at(snapshot, node_type):
        if parts == 1 or (edges.order and edges.order.rows == side):
            add_degrees(edges, side, counts)
            continue
        shares = spans(edges.count, max(edges.count // parts + 1, _BLOCK))
        for own in engine.map(partial(count, edges, side), shares, local=True):
            counts += own
    return counts


def ends_at(snapshot: Snapshot, node_type: str) -> Iterator[tuple[EdgeReader, Side]]:
    """Each end of an edge type at which the nodes are of this type."""
    for edges in map(snapshot.edges, snapshot.manifest.edges):
        yield from ((edges, side) for side in SIDES if end_type(edges.type, side) == node_type)


def add_degrees(edges: EdgeReader, side: Side, counts: np.ndarray, first: int = 0) -> None:
    """Add to `counts[i]` the number of edges that have the node `first + i` at this end."""
    if edges.order and edges.order.rows == side:
        for start, stop in spans(len(counts), _BLOCK):
            counts[start:stop] += np.diff(
                read_offsets(edges.arrays["indptr"], first + start, first + stop, edges.count)
            )
    else:
        _count_ends(edges, side, counts, first, 0, edges.count)


def _count_ends(edges: EdgeReader, side: Side, counts: np.ndarray, first: int, start: int, stop: int) -> None:
    for span in spans(stop, _BLOCK, start):
        ids = edges.read(*span, [side])[side]
        if edges.count >= _KERNEL_FROM:
            from gprep.format.gather import count_ids

            count_ids(ids, first, counts)
        else:
            np.add.at(counts, ids[(ids >= first) & (ids < first + len(counts))] - first, counts.dtype.type(1))
