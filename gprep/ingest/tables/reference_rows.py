"""A reference's edges as compressed sparse rows, in both directions.

Each node has one parent at most, and the nodes come in order. So one direction needs no sort, and nor does the other
if the parents ascend, as an order's do along its lines.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gprep.columns.context import Context, dense
from gprep.format.manifest import Column, Span
from gprep.model.indexing import index_dtype, spans
from gprep.model.packed import pack

NO_PARENT = -1
# An edge's key while it is gathered, and again while it is sorted, or else its two ends.
_SORT_BYTES = 16
_BLOCK_BYTES = 24
_BINS = 1 << 12
# A thread's share may be this much more than an even one, so that no sliver is left for a pass of its own.
_UNEVEN = 1.05

Edges = tuple[np.ndarray, np.ndarray]
"""Parents, and the nodes that refer to them."""


class SortedRows(NamedTuple):
    """Distinct edges, with a row for each destination."""

    indptr: Column
    indices: Column


class ReferenceRows:
    """`parents` has one of `count` nodes, or `NO_PARENT`, for each node. It is gone after `both_ways`."""

    def __init__(self, parents: Column, count: int, context: Context) -> None:
        self._parents, self._count, self._context, self._engine = parents, count, context, context.engine
        self._length, self._step = parents.shape[0], context.engine.block_rows(_BLOCK_BYTES)
        self._blocks = spans(self._length, self._step)
        self._edges, self._is_sorted, last = 0, True, 0
        for block in self._blocks:
            if len(given := self._given(block)):
                self._is_sorted = self._is_sorted and given[0] >= last and bool((given[1:] >= given[:-1]).all())
                self._edges, last = self._edges + len(given), given[-1]
        self._offsets = dense(index_dtype(self._edges))

    def both_ways(self) -> tuple[SortedRows, SortedRows]:
        """The edges from nodes to their parents, and the reverse."""
        pieces = self._streamed(0, self._count) if self._is_sorted else self._sorted(0, self._count)
        return self._to_parents(pieces), self._from_parents()

    def _from_parents(self) -> SortedRows:
        context, indptr, total = self._context, self._context.writer(self._offsets), 0
        indptr.append(pack(np.zeros(1, self._offsets.dtype)))
        if self._edges == self._length:
            for start, stop in self._blocks:
                indptr.append(pack(np.arange(start + 1, stop + 1, dtype=self._offsets.dtype)))
            return SortedRows(indptr.close(), self._parents)
        indices = context.writer(self._parents.encoding)
        for block in self._blocks:
            parents = context.values(self._parents, *block)
            indptr.append(pack(total + np.cumsum(parents != NO_PARENT, dtype=self._offsets.dtype)))
            indices.append(pack(parents[parents != NO_PARENT]))
            total = indices.rows
        context.discard(self._parents)
        return SortedRows(indptr.close(), indices.close())

    def _to_parents(self, pieces: Iterable[Edges]) -> SortedRows:
        indptr, indices = self._context.writer(self._offsets), self._context.writer(dense(index_dtype(self._length)))

        def extend(parents: np.ndarray, end: int) -> None:
            """The offsets of the rows before `end`, all of whose earlier rows have no edges after these."""
            for start, stop in spans(end, self._step, indptr.rows):
                first, last = np.searchsorted(parents, np.array([start, stop - 1], parents.dtype))
                counts = np.bincount(parents[first:last] - (start - 1), minlength=stop - start)
                counts[0] = indices.rows + first
                indptr.append(pack(np.cumsum(counts, dtype=self._offsets.dtype)))

        for parents, nodes in pieces:
            for start, stop in spans(len(nodes), self._step):
                extend(parents[start:stop], int(parents[stop - 1]) + 1)
                indices.append(pack(nodes[start:stop]))
        extend(np.empty(0, np.int64), self._count + 1)
        return SortedRows(indptr.close(), indices.close())

    def _sorted(self, low: int, high: int) -> Iterator[Edges]:
        """The edges of these parents. Each run of parents that fits the budget takes one pass over the column."""
        engine, width = self._engine, -(-(high - low) // _BINS)
        counts = np.zeros(_BINS, np.int64)
        for block in self._blocks:
            parents = self._given(block)
            parents = parents if high - low == self._count else parents[(parents >= low) & (parents < high)]
            counts += np.bincount((parents - low) // width, minlength=_BINS)
        # Beside the runs that the threads work on, one waits and one is being written.
        room = max(1, engine.budget // (_SORT_BYTES * (engine.threads + 2)))
        share = min(room, max(self._step, int(counts.sum() * _UNEVEN) // engine.threads))
        runs, first, last, total = [], 0, 0, 0
        for number, count in enumerate(counts.tolist()):
            if count and total and total + count > share:
                runs.append((low + first * width, low + last * width, total))
                total = 0
            if count:
                first, last, total = first if total else number, number + 1, total + count
        runs += [(low + first * width, low + last * width, total)] if total else []

        def task(run: tuple[int, int, int]) -> Iterable[Edges]:
            start, stop, size = run[0], min(run[1], high), run[2]
            if size <= room and (stop - start).bit_length() + self._length.bit_length() < 64:
                return [self._in_memory(start, stop, size)]
            return self._divided(start, stop)

        for pieces in engine.map(task, runs, local=True):
            yield from pieces

    def _divided(self, low: int, high: int) -> Iterator[Edges]:
        """Too many edges to sort at once. Those of a lone parent are in order as they come."""
        if high - low == 1:
            yield from self._streamed(low, high)
        else:
            yield from self._sorted(low, (low + high) // 2)
            yield from self._sorted((low + high) // 2, high)

    def _in_memory(self, low: int, high: int, size: int) -> Edges:
        keys, bits, filled = np.empty(size, np.int64), self._length.bit_length(), 0
        for parents, nodes in self._streamed(low, high):
            own = keys[filled : filled + len(nodes)]
            np.left_shift(parents - low, bits, out=own, dtype=np.int64)
            own |= nodes
            filled += len(nodes)
        keys.sort()
        parents, nodes = np.empty(size, self._parents.dtype), np.empty(size, index_dtype(self._length))
        np.bitwise_and(keys, (1 << bits) - 1, out=nodes, casting="unsafe")
        np.right_shift(keys, bits, out=parents, casting="unsafe")
        parents += low
        return parents, nodes

    def _streamed(self, low: int, high: int) -> Iterator[Edges]:
        """The edges of these parents, in the order of the nodes."""
        return map(partial(self._within, low, high), self._blocks)

    def _within(self, low: int, high: int, block: Span) -> Edges:
        parents, dtype = self._context.values(self._parents, *block), index_dtype(self._length)
        if self._edges == self._length and high - low == self._count:
            return parents, np.arange(*block, dtype=dtype)
        chosen = np.flatnonzero((parents >= low) & (parents < high))
        return parents.take(chosen), (chosen + block[0]).astype(dtype)

    def _given(self, block: Span) -> np.ndarray:
        parents = self._context.values(self._parents, *block)
        return parents[parents != NO_PARENT] if parents.min() == NO_PARENT else parents
