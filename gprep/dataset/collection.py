"""Copying graphs out of a collection, one at a time or as a batch."""

from typing import Any

import numpy as np

from gprep.format.column import ColumnReader
from gprep.format.folder import Folder
from gprep.format.manifest import Column, EdgeSet
from gprep.format.reader import ArrayReader, bad_offsets, borrow_offsets, checked_offsets, take_lengths, take_ranges
from gprep.format.slices import Slices
from gprep.format.snapshot import Snapshot
from gprep.model.batch import Batch, assemble
from gprep.model.graph import Edges, Graph, Nodes
from gprep.model.indexing import offsets_of
from gprep.model.names import SIDES, Attributes, Group, Side, end_type
from gprep.model.packed import Packed
from gprep.model.values import Values

# Loading Numba takes as long as its kernels save in a few epochs of this many graphs.
KERNELS_FROM = 1 << 14


class Collection:
    """Every offset and id is checked as it is read, because frameworks trust them."""

    def __init__(self, snapshot: Snapshot) -> None:
        folder, manifest = snapshot.folder, snapshot.manifest
        sets: dict[Any, Any] = {**manifest.nodes, **{edges.type: edges for edges in manifest.edges}}
        self.num_graphs = manifest.num_graphs
        self.counts: dict[Group, int] = {group: rows.count for group, rows in sets.items()}
        self.columns = {
            group: {name: _Column(folder, column) for name, column in columns.items()}
            for group, _, columns in manifest.groups()
        }
        self._ptr = {group: ArrayReader(folder, rows.ptr) for group, rows in sets.items()}
        self._edges = {edges.type: _Ends(folder, edges) for edges in manifest.edges}

    def graph(self, index: int) -> Graph:
        spans: dict[Any, tuple[int, int]] = {None: (index, index + 1)}
        for group, ptr in self._ptr.items():
            start, stop = spans[group] = ptr.borrow(index, index + 2).tolist()
            if not 0 <= start <= stop <= self.counts[group]:
                raise bad_offsets(ptr, self.counts[group], index)
        values = {
            group: Attributes({name: column.one(*spans[group]) for name, column in columns.items()})
            for group, columns in self.columns.items()
        }
        nodes = {name: Nodes(high - low, values[name]) for name, (low, high) in spans.items() if isinstance(name, str)}
        edges = {
            name: Edges(ends.one(spans), (nodes[name[0]].num_nodes, nodes[name[2]].num_nodes), values[name])
            for name, ends in self._edges.items()
        }
        return Graph._of(nodes, edges, Attributes({name: rows[0] for name, rows in values[None].items()}))

    def ranges(self, ids: np.ndarray) -> dict[Group, tuple[np.ndarray, np.ndarray]]:
        """Where the rows of the graphs `ids`, which are in range, start and stop in each group."""
        ranges = {group: take_ranges(ptr, ids, self.counts[group]) for group, ptr in self._ptr.items()}
        return ranges | {None: (ids, ids + 1)}

    def batch(self, ranges: dict[Group, tuple[np.ndarray, np.ndarray]]) -> Batch:
        slices = {group: Slices(*bounds, self.num_graphs >= KERNELS_FROM) for group, bounds in ranges.items()}
        values = {
            group: Attributes({name: column.join(slices[group]) for name, column in columns.items()})
            for group, columns in self.columns.items()
        }
        edges = {name: ends.join(slices) for name, ends in self._edges.items()}
        return assemble({group: rows.ptr for group, rows in slices.items()}, edges, values, ranges[None][0].copy())

    def row_bytes(self, group: Group) -> float:
        """About how much memory one row of a group takes in a batch."""
        return 16 + sum(column.attribute.row_bytes for column in self.columns[group].values())


class _Column:
    def __init__(self, folder: Folder, column: Column) -> None:
        self.attribute = attribute = ColumnReader(folder, column)
        self._arrays, self._offsets = attribute.arrays, attribute.offsets
        self._dense = self._arrays["values"] if column.kind == "dense" else None

    def one(self, start: int, stop: int) -> Values:
        if self._dense is not None:
            return self._dense.borrow(start, stop).copy()
        offsets = None
        if self._offsets is not None:
            offsets = borrow_offsets(self._offsets, start, stop, self.attribute.entries)
            start, stop, offsets = offsets.item(0), offsets.item(-1), offsets - offsets[0]
        arrays = {name: array.borrow(start, stop).copy() for name, array in self._arrays.items()}
        return self.attribute.unpack(Packed(self.attribute.encoding, arrays, offsets))

    def join(self, slices: Slices) -> Values:
        if self._dense is not None:
            return self._dense.take_slices(slices)
        offsets = None
        if self._offsets is not None:
            lengths, slices = take_lengths(self._offsets, slices, self.attribute.entries)
            offsets = offsets_of(lengths)
        arrays = {name: array.take_slices(slices) for name, array in self._arrays.items()}
        return self.attribute.unpack(Packed(self.attribute.encoding, arrays, offsets))

    def entries(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """How many entries a sparse attribute has in each range of rows."""
        assert self._offsets is not None
        return self._offsets.take(stops) - self._offsets.take(starts)


class _Ends:
    """The sources and destinations of one edge type, in either layout."""

    def __init__(self, folder: Folder, edges: EdgeSet) -> None:
        self._type, self._count = edges.type, edges.count
        self._rows = edges.order.rows if edges.order else None
        arrays = {name: ArrayReader(folder, array) for name, array in edges.arrays.items()}
        self._arrays: dict[Side, ArrayReader] = {
            side: arrays["indptr" if side == self._rows else "indices" if self._rows else side] for side in SIDES
        }

    def one(self, spans: dict[Any, tuple[int, int]]) -> np.ndarray:
        start, stop = spans[self._type]
        edge_index = np.empty((2, stop - start), np.int64)
        for end, (side, array) in enumerate(self._arrays.items() if stop > start else ()):
            low, high = spans[end_type(self._type, side)]
            if side == self._rows:
                indptr = borrow_offsets(array, low, high, self._count)
                if (indptr.item(0), indptr.item(-1)) != (start, stop):
                    raise self._disagrees(low)
                edge_index[end] = np.arange(high - low).repeat(indptr[1:] - indptr[:-1])
                continue
            edge_index[end] = ids = array.borrow(start, stop)
            if np.maximum.reduce(_unsigned(ids)) >= high - low:
                raise array.damaged("it names a node that does not exist", start)
        return edge_index

    def join(self, slices: dict[Group, Slices]) -> np.ndarray:
        edges = slices[self._type]
        edge_index = np.empty((2, edges.ptr[-1]), np.int64)
        shifts: dict[str, np.ndarray] = {}
        for end, (side, array) in enumerate(self._arrays.items() if edge_index.size else ()):
            nodes = slices[node_type := end_type(self._type, side)]
            if side == self._rows:
                self._expand(array, nodes, edges, edge_index[end])
                continue
            ids = array.take_slices(edges)
            if edges.compiled:
                from gprep.format.collate import shift_ids

                if shift_ids(ids, edges.ptr, nodes.ptr, edge_index[end]):
                    continue  # Otherwise, what follows finds the wrong id.
            largest = np.maximum.reduceat(_unsigned(ids), edges.ptr[edges.filled])
            if (wrong := largest >= nodes.lengths[edges.filled]).any():
                raise array.damaged("it names a node that does not exist", edges.starts[edges.filled][wrong][0])
            if node_type not in shifts:
                shifts[node_type] = nodes.ptr[:-1].repeat(edges.lengths)
            np.add(ids, shifts[node_type], out=edge_index[end])
        return edge_index

    def _expand(self, indptr: ArrayReader, nodes: Slices, edges: Slices, out: np.ndarray) -> None:
        """The row of each edge, which is the number of rows that end at or before it."""
        ends = (edges.ptr[:-1] - edges.starts).repeat(nodes.lengths)
        ends += indptr.take_slices(nodes, ends=True)
        wrong = edges.lengths > 0
        wrong[nodes.filled] = ends[nodes.ptr[1:][nodes.filled] - 1] != edges.ptr[1:][nodes.filled]
        if np.count_nonzero(wrong):
            raise self._disagrees(nodes.starts[wrong][0])
        checked_offsets(indptr, ends, len(out), nodes.starts[0])
        np.bincount(ends)[:-1].cumsum(out=out)

    def _disagrees(self, row: int) -> Exception:
        assert self._rows
        return self._arrays[self._rows].damaged("its offsets disagree with the number of edges", row)


def _unsigned(ids: np.ndarray) -> np.ndarray:
    """Negative ids become huge ones, so that one comparison checks both bounds."""
    return ids.view(np.uint32 if ids.itemsize == 4 else np.uint64)
