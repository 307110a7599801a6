"""A matrix for the CPU, with the order in which its rows are taken.

That order is free: it changes neither the numbering nor any sum. When each entry misses the cache, memory is the limit
for any kernel, so a large graph is taken community by community. When none does, much of a short row's time goes to
mispredicting its end, so a small graph's rows are taken by length.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gprep.engine.prefetch import CACHE_LINE
from gprep.engine.recycling import Recycler
from gprep.errors import DataError
from gprep.model.indexing import index_dtype, offsets_of
from gprep.model.structure import Structure, check_structure
from gprep.ops.sorting.buckets import stable_order
from gprep.ops.vote import SAMPLE, WAVES, Voters, propagate_labels
from gprep.spmm.cpu.parts import MIN_PART, PARTS_PER_THREAD, row_parts

# Smaller features are mostly in the cache, whatever the order.
ORDER_ABOVE = 64 << 20
# With one cache line to an entry, jumping between rows costs what it saves.
NARROW_BYTES = CACHE_LINE
# Narrow features of this size stay in a core's own cache, and so does a result with this many rows.
CACHED_BYTES = 1 << 20
CACHED_ROWS = CACHED_BYTES // NARROW_BYTES
# Rows with more entries than this, on average, gain nothing from being taken by length.
SHORT = 32
# So many neighbouring rows are sorted by length together. The processor learns the lengths of a few such windows.
WINDOW, LEARNT_WINDOWS = 512, 8
# Enough for communities of 2,000 nodes, with a fifth of their edges leaving, to settle on one label each.
ROUNDS = 5
# A matrix whose usual entry is this close to the diagonal is in a good order as it is.
NEAR = 1 << 13
# To look for communities, so many entries are drawn, and up to so many columns of the rows at their ends are compared.
PROBES, PROBE_COLUMNS = 1024, 128
# Neighbours must share a column this many times as often as other rows do.
CLUSTERING = 2


class RowOrder(NamedTuple):
    """`rows` is None for the stored order. `offsets` counts the entries before each place."""

    rows: np.ndarray | None
    offsets: np.ndarray


class Plan:
    """Shares the arrays of a matrix that was valid when it was checked.

    An order costs about one product, so it pays only if the matrix is `reused`. With None, a second product shows that.
    """

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, num_columns: int, reused: bool | None = None) -> None:
        self.indptr, self.indices, self.num_columns, self.reused = indptr, indices, num_columns, reused
        self._parts: dict[tuple[Any, ...], np.ndarray] = {}
        self._stored = RowOrder(None, indptr)
        self._order: RowOrder | None = None
        self.results = Recycler(yielding=True) if reused is None else None
        """Memory for the results of a user's matrix. Touching fresh pages would take a quarter of each product."""

    def order(self, x: np.ndarray, threads: int) -> RowOrder:
        """Found once, when features `x` first need it."""
        narrow = x.shape[1] * x.itemsize <= NARROW_BYTES
        may_gain = x.nbytes <= CACHED_BYTES if narrow else x.nbytes > ORDER_ABOVE
        if self.reused is False or not may_gain:
            return self._stored
        if self.reused is None:
            self.reused = True
            return self._stored
        if narrow:
            return self._by_length
        if self._order is None:
            self._order = self._by_community(threads) if self._gains_from_order() else self._stored
        return self._order

    def parts(self, order: RowOrder, width: int, threads: int, openmp: bool) -> np.ndarray:
        """The bounds of places in `order` that take about equal work."""
        key = order.rows is None, width, threads, openmp
        if key not in self._parts:
            self._parts[key] = row_parts(order.offsets, len(self.indices), width, threads, openmp)
        return self._parts[key]

    @cached_property
    def _by_length(self) -> RowOrder:
        lengths = np.diff(self.indptr)
        if not LEARNT_WINDOWS * WINDOW < len(lengths) <= CACHED_ROWS or len(self.indices) > SHORT * len(lengths):
            return self._stored
        return self._ordered(np.lexsort((lengths, np.arange(len(lengths)) // WINDOW)))

    def _ordered(self, rows: np.ndarray) -> RowOrder:
        return RowOrder(rows, offsets_of(np.diff(self.indptr)[rows]))

    def _gains_from_order(self) -> bool:
        indptr, indices, num_rows = self.indptr, self.indices, len(self.indptr) - 1
        # With short rows, as a sampled batch has, the search would cost many products.
        if num_rows != self.num_columns or len(indices) < SAMPLE * num_rows:
            return False
        try:
            check_structure(Structure(indptr, indices, None, (num_rows, num_rows)))
        except DataError:  # The votes would trust the indices that have changed since. The product reports them.
            return False
        entries = np.random.default_rng(0).integers(len(indices), size=PROBES).astype(indptr.dtype)
        rows, columns = np.searchsorted(indptr, entries, side="right") - 1, indices[entries]
        if np.median(np.abs(rows - columns)) < NEAR:
            return False
        # Hubs give any two rows some columns in common. In a community, neighbours have far more.
        return self._overlaps(rows, columns) > CLUSTERING * (self._overlaps(rows, np.roll(columns, 1)) + PROBES / 100)

    def _overlaps(self, first: np.ndarray, second: np.ndarray) -> int:
        """How many of these pairs of rows have a column in common, among some of each."""

        def some_columns(row: int) -> list[int]:
            start, stop = self.indptr[row : row + 2].tolist()
            return self.indices[start : stop : (stop - start) // PROBE_COLUMNS + 1].tolist()

        pairs = zip(first.tolist(), second.tolist(), strict=True)
        return sum(not set(some_columns(a)).isdisjoint(some_columns(b)) for a, b in pairs)

    def _by_community(self, threads: int) -> RowOrder:
        labels = np.arange(self.num_columns, dtype=index_dtype(self.num_columns))
        step = len(self.indices) // (WAVES * threads * PARTS_PER_THREAD) + MIN_PART // SAMPLE
        voters = Voters(labels, labels, self._offsets, lambda start, stop: self.indices[start:stop])
        propagate_labels([voters], ROUNDS, step, threads)
        return self._ordered(stable_order(labels, self.num_columns.bit_length()))

    def _offsets(self, start: int, stop: int) -> np.ndarray:
        return self.indptr[start : stop + 1]
