"""Reading the stored edges of one type, in either layout."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gprep.format.folder import Folder
from gprep.format.manifest import EdgeSet, Manifest
from gprep.format.reader import ArrayReader, bad_offsets, read_offsets
from gprep.model.indexing import index_dtype, owners
from gprep.model.names import SIDES, Side, end_type

# Offsets are read this many at a time, since any number of rows without edges may lie between two edges.
_OFFSETS_BLOCK = 1 << 19


class EdgeReader:
    """Edges by position. A stored id is local to its graph; a global id counts through all graphs."""

    def __init__(self, folder: Folder, manifest: Manifest, edges: EdgeSet) -> None:
        self.record = edges
        self.type, self.count, self.order, self.keys = edges.type, edges.count, edges.order, edges.keys
        self.num_graphs = manifest.num_graphs
        self.ptr = ArrayReader(folder, edges.ptr)
        self.arrays = {name: ArrayReader(folder, array) for name, array in edges.arrays.items()}
        ends = {side: manifest.nodes[end_type(edges.type, side)] for side in SIDES}
        self.sizes = {side: nodes.count for side, nodes in ends.items()}
        self.node_ptr = {side: ArrayReader(folder, nodes.ptr) for side, nodes in ends.items()}

    @cached_property
    def dtype(self) -> np.dtype:
        """Wide enough for global ids."""
        return index_dtype(max(self.sizes.values()))

    def read(self, start: int, stop: int, sides: Sequence[Side] = SIDES) -> dict[Side, np.ndarray]:
        """The ends of the edges [start, stop), as global ids that are checked to lie in their graph."""
        ends = self.read_in_graphs(start, stop, sides)
        return {side: ids.astype(self.dtype, copy=False) for side, (ids, _) in ends.items()}

    def read_in_graphs(
        self, start: int, stop: int, sides: Sequence[Side] = SIDES
    ) -> dict[Side, tuple[np.ndarray, np.ndarray]]:
        """The same, each with the global id of its graph's first node (a scalar, if there is one graph)."""
        ends = self.read_unchecked(start, stop, sides)
        for side, (ids, low, high) in ends.items():
            if outside(ids, low, high).size:
                raise self.arrays["indices" if self.order else side].damaged(
                    "it names a node that does not exist", start
                )
        return {side: (ids, low) for side, (ids, low, _) in ends.items()}

    def read_unchecked(
        self, start: int, stop: int, sides: Sequence[Side] = SIDES
    ) -> dict[Side, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each end: global ids, and the range that each should lie in (a scalar, if there is one graph)."""
        graphs = None if self.num_graphs == 1 else find_owners(self.ptr, start, stop, self.count)
        ends = {}
        for side in sides:
            low, high = np.array(0), np.array(self.sizes[side])
            if graphs is not None and len(graphs):
                offsets = read_offsets(self.node_ptr[side], graphs[0], graphs[-1] + 1, self.sizes[side])
                low, high = offsets[graphs - graphs[0]], offsets[graphs - graphs[0] + 1]
            if self.order and self.order.rows == side:
                ids = find_owners(self.arrays["indptr"], start, stop, self.count, self.dtype)
            else:
                ids = self.arrays["indices" if self.order else side].read(start, stop)
                ids = ids if graphs is None else ids + low
            ends[side] = ids, low, high
        return ends


def outside(ids: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The positions of the ids that are not in [low, high)."""
    if not len(ids) or (not low.ndim and low <= ids.min() and ids.max() < high):
        return np.empty(0, np.int64)
    return np.flatnonzero((ids < low) | (ids >= high))


def find_owners(offsets: ArrayReader, start: int, stop: int, limit: int, dtype: Any = np.int64) -> np.ndarray:
    """For each position in [start, stop), the run of stored `offsets` that it falls in."""
    if start == stop:
        return np.empty(0, dtype)
    first, last = find_owner(offsets, start), find_owner(offsets, stop - 1)
    pieces = [
        owners(read_offsets(offsets, low, min(low + _OFFSETS_BLOCK, last + 1), limit).clip(start, stop), low, dtype)
        for low in range(first, last + 1, _OFFSETS_BLOCK)
    ]
    if sum(map(len, pieces)) != stop - start:
        raise bad_offsets(offsets, limit, first)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def find_owner(offsets: ArrayReader, position: int) -> int:
    """The last run that starts at or before `position`, by bisection on disk."""
    return min(offsets.search(position), len(offsets) - 1) - 1
