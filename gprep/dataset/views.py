"""Stored graphs and shards, as Graphs that read on demand."""

from functools import cached_property
from typing import Any

import numpy as np

from gprep.dataset.attribute import Attribute
from gprep.errors import UsageError
from gprep.format.edges import EdgeReader, outside
from gprep.format.manifest import Manifest, ShardSpan, Span
from gprep.format.mapping import Joined
from gprep.format.reader import ArrayReader, read_offsets
from gprep.format.snapshot import Snapshot
from gprep.model.batch import Batch, BatchEdges, BatchNodes
from gprep.model.csr import CSR, compress
from gprep.model.graph import Graph, check_side
from gprep.model.indexing import index_dtype, owners, spans
from gprep.model.names import SIDES, Attributes, Group, Side, end_type, opposite
from gprep.model.values import select

_ROWS_BLOCK = 1 << 14
_JOIN_BLOCK = 1 << 18


class _StoredRows:
    """`ids` is the range that these nodes or edges have in the whole dataset."""

    ids: range
    mask = None

    def __init__(self, ptr: ArrayReader, graphs: Span, span: Span) -> None:
        self._ptr, self._graphs = ptr, graphs
        self.ids = range(*span)

    @cached_property
    def ptr(self) -> np.ndarray:
        if len(self._ptr) == 2:
            return np.array([0, len(self.ids)])
        offsets = read_offsets(self._ptr, *self._graphs, self.ids.stop)
        if (offsets[0], offsets[-1]) != (self.ids.start, self.ids.stop):
            raise self._ptr.damaged("its offsets disagree with the number of rows", self._graphs[0])
        return offsets - self.ids.start


class StoredNodes(_StoredRows, BatchNodes):
    def __init__(self, ptr: ArrayReader, graphs: Span, span: Span, node: Attributes[Attribute]) -> None:
        super().__init__(ptr, graphs, span)
        self.num_nodes, self.node = len(self.ids), node


class StoredEdges(_StoredRows, BatchEdges):
    """In a single graph, `edge_index` holds the graph's own ids, even in a shard.

    Over several graphs it counts from the first of their nodes, as in a batch.
    """

    def __init__(self, reader: EdgeReader, shard: ShardSpan, span: Span, edge: Attributes[Attribute]) -> None:
        super().__init__(reader.ptr, shard.graphs, span)
        self._reader = reader
        self._nodes = {side: range(*shard.nodes[end_type(reader.type, side)]) for side in SIDES}
        sizes = reader.sizes if reader.num_graphs == 1 else {side: len(ids) for side, ids in self._nodes.items()}
        self.sizes = sizes["src"], sizes["dst"]
        self.edge = edge
        self._joined: Joined | None = None

    @property
    def num_edges(self) -> int:
        return len(self.ids)

    @cached_property
    def edge_index(self) -> np.ndarray:  # type: ignore[override]
        edges = np.empty((2, self.num_edges), self._reader.dtype)
        order = self._reader.order
        for ids, side in zip(edges, SIDES, strict=True):
            if order is None or order.rows != side:
                ids[:] = self._ids(side)
                continue
            indptr = self._indptr(side)
            first = self._nodes[side].start if self._reader.num_graphs == 1 else 0
            for low, high in spans(len(indptr) - 1, _ROWS_BLOCK):
                ids[indptr[low] : indptr[high]] = owners(indptr[low : high + 1], first + low, ids.dtype)
        return edges

    def csr(self, rows: Side | None = None) -> CSR:
        order = self._reader.order
        rows = check_side(rows or (order.rows if order else "dst"))
        if order and order.rows == rows:
            shape = len(self._nodes[rows]), self.sizes[rows == "src"]
            indptr = self._indptr(rows).astype(index_dtype(self.num_edges))
            return CSR(indptr, self._columns(opposite(rows)), shape, rows)
        if self._reader.num_graphs == 1 and len(self._nodes[rows]) != self._reader.sizes[rows]:
            raise UsageError(f"This shard holds a range of {opposite(rows)} rows; it has no CSR by {rows}.")
        return compress(self.edge_index, self.sizes, rows)

    def _columns(self, side: Side) -> np.ndarray:
        """Ids that lie in several shards of one graph are joined and checked on the first call only."""
        reader = self._reader
        if reader.num_graphs != 1 or self.num_edges != reader.count or len(reader.arrays["indices"].parts) == 1:
            return self._ids(side)
        if self._joined is None:
            dtype = reader.arrays["indices"].dtype
            blocks = (reader.read(*span, [side])[side] for span in spans(reader.count, _JOIN_BLOCK))
            self._joined = Joined((block.astype(dtype, copy=False) for block in blocks), dtype)
        return self._joined.view()

    def _indptr(self, side: Side) -> np.ndarray:
        stored, rows = self._reader.arrays["indptr"], self._nodes[side]
        offsets = read_offsets(stored, rows.start, rows.stop, self.ids.stop) if rows else np.array([self.ids.start])
        if (offsets[0], offsets[-1]) != (self.ids.start, self.ids.stop):
            raise stored.damaged("its offsets disagree with the number of edges", rows.start)
        return offsets - self.ids.start

    def _ids(self, side: Side) -> np.ndarray:
        """The stored ids of one end, checked, because they go on to frameworks that trust them."""
        reader = self._reader
        stored = reader.arrays["indices" if reader.order else side]
        ids = stored.view(self.ids.start, self.ids.stop)
        low, high = np.array(0), np.array(reader.sizes[side])
        if reader.num_graphs != 1 and len(ids):
            nodes = read_offsets(reader.node_ptr[side], *self._graphs, self._nodes[side].stop)
            if nodes[0] != self._nodes[side].start:
                raise reader.node_ptr[side].damaged("its offsets disagree with the number of rows", self._graphs[0])
            counts = np.diff(self.ptr)
            nodes = (nodes - self._nodes[side].start).astype(reader.dtype)
            low, high = np.repeat(nodes[:-1], counts), np.repeat(nodes[1:], counts)
            ids = ids + low
        if outside(ids, low, high).size:
            raise stored.damaged("it names a node that does not exist", self.ids.start)
        return ids


class Shard(Graph):
    """Whole graphs, joined as in a batch, or a range of one graph's rows with their edges.

    `graphs` is the range of graphs, and `shard[type].ids` that of a type's nodes or edges, in the whole dataset.
    Reading it opens no other shard's files.
    """

    graphs: range

    @property
    def ids(self) -> range:
        """The range of its nodes, if they are of one type."""
        return self._only_nodes().ids

    def _members(self) -> list[Graph]:
        return [Graph._of(self._nodes, self._edges, select(self.graph, 0))]


class CollectionShard(Batch, Shard):
    @property
    def num_graphs(self) -> int:  # type: ignore[override]
        return len(self.graphs)

    @property
    def graph_ids(self) -> np.ndarray:
        return np.arange(self.graphs.start, self.graphs.stop)


def window(kind: Any, snapshot: Snapshot, shard: ShardSpan | None = None) -> Any:
    """A Graph, or a subclass, over the rows that `shard` spans, or over all."""
    manifest = snapshot.manifest
    shard = shard or whole(manifest)

    def attributes(group: Group, span: Span) -> Attributes[Attribute]:
        return Attributes({name: Attribute(column, span) for name, column in snapshot.columns[group].items()})

    nodes = {}
    for name, n in manifest.nodes.items():
        span = shard.nodes[name]
        nodes[name] = StoredNodes(snapshot.reader(n.ptr), shard.graphs, span, attributes(name, span))
    edges = {
        e.type: StoredEdges(snapshot.edges(e), shard, span, attributes(e.type, span))
        for e, span in zip(manifest.edges, shard.edges, strict=True)
    }
    return kind._of(nodes, edges, attributes(None, shard.graphs))


def whole(manifest: Manifest) -> ShardSpan:
    nodes = {name: (0, nodes.count) for name, nodes in manifest.nodes.items()}
    return ShardSpan(graphs=(0, manifest.num_graphs), nodes=nodes, edges=tuple((0, e.count) for e in manifest.edges))
