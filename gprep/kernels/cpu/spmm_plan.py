"""A matrix for the CPU, with an order in which rows that read the same features come close together.

When each entry misses the cache, memory is the limit for any kernel. The order of the rows is free, though: it changes
neither the numbering nor any sum. So a large graph is taken community by community.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gprep.kernels.cpu.prefetch import CACHE_LINE
from gprep.kernels.cpu.spmm_parts import row_parts
from gprep.kernels.cpu.threads import run_parts
from gprep.kernels.cpu.vote import SAMPLE, WAVES, vote
from gprep.model.indexing import index_dtype, offsets_of, spans

# Smaller features are mostly in the cache, whatever the order.
ORDER_ABOVE = 64 << 20
# With one cache line to an entry, jumping between rows costs what it saves.
NARROW_BYTES = CACHE_LINE
# Enough for communities of 2,000 nodes, with a fifth of their edges leaving, to settle on one label each.
ROUNDS = 5
# A matrix whose usual entry is this close to the diagonal is in a good order as it is.
NEAR = 1 << 13


class Order(NamedTuple):
    """`rows` is None for the stored order. `offsets` counts the entries before each place."""

    rows: np.ndarray | None
    offsets: np.ndarray


class Plan:
    """Shares the arrays of a matrix that was valid when it was checked."""

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, num_columns: int) -> None:
        self.indptr, self.indices, self.num_columns = indptr, indices, num_columns
        self._order: Order | None = None

    def order(self, x: np.ndarray, threads: int) -> Order:
        """Found once, when features `x` first need it."""
        stored = Order(None, self.indptr)
        if x.nbytes <= ORDER_ABOVE or x[0].nbytes <= NARROW_BYTES:
            return stored
        if self._order is None:
            self._order = self._by_community(threads) if self._gains_from_order() else stored
        return self._order

    def _gains_from_order(self) -> bool:
        indptr, indices, num_rows = self.indptr, self.indices, len(self.indptr) - 1
        # With short rows, as a sampled batch has, the search would cost many products.
        if num_rows != self.num_columns or len(indices) < SAMPLE * num_rows:
            return False
        entries = np.linspace(0, len(indices) - 1, 1024).astype(indptr.dtype)
        if np.median(np.abs(np.searchsorted(indptr, entries, side="right") - 1 - indices[entries])) < NEAR:
            return False
        # `vote` trusts its indices. Any that have changed since the check are left for the product to report.
        rising = indptr[0] == 0 and indptr[-1] == len(indices) and (indptr[1:] >= indptr[:-1]).all()
        return bool(rising and 0 <= indices.min() <= indices.max() < num_rows)

    def _by_community(self, threads: int) -> Order:
        labels = np.arange(self.num_columns, dtype=index_dtype(self.num_columns))
        for turn in range(ROUNDS):
            for start, stop in spans(len(labels), -(-len(labels) // WAVES)):
                indptr, new = self.indptr[start : stop + 1], labels[start:stop].copy()
                bounds = row_parts(indptr - indptr[0], int(indptr[-1] - indptr[0]), SAMPLE, threads)
                run_parts(partial(self._vote, indptr, labels, turn, new), bounds, threads)
                labels[start:stop] = new
        rows = np.argsort(labels, kind="stable")
        return Order(rows, offsets_of(np.diff(self.indptr)[rows]))

    def _vote(self, indptr: np.ndarray, labels: np.ndarray, turn: int, new: np.ndarray, first: int, last: int) -> bool:
        vote(indptr[first : last + 1], self.indices[indptr[first] :], labels, turn, new[first:last])
        return True
