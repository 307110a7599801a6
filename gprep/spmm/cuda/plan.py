"""A matrix laid out for the GPU: its rows cut into segments of bounded length, ahead of time.

One program for each row would leave the GPU waiting for the hubs, and atomic additions would give other bits on each
run. So a long row's segments write partial results, and the next level reduces those as if they were its entries.
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from gprep.model.indexing import INT32_LIMIT
from gprep.spmm.cuda.locality import community_order
from gprep.spmm.dtypes import id_dtype

# Segments are as long as still gives this many, which fill a GPU, within these bounds.
MIN_SEGMENTS = 1 << 15
MIN_LENGTH, MAX_LENGTH = 32, 128
# A program takes segments of like length, so they are sorted; but only this many at a time, to keep their locality.
SORT_WINDOW = 1 << 13
# With fewer columns than this, features of a usual width fit in the cache whatever the order of the rows.
MIN_ORDERED = 1 << 17


class Level(NamedTuple):
    """`segments` is (n, 4) int64: first entry, length, row, and the partial result to write, or -1 for the row."""

    segments: Tensor
    num_partials: int


class DevicePlan:
    """Takes over the arrays of a valid matrix. Nobody else may hold them, since the kernels trust every index.

    An order of the rows pays only if the matrix is `reused`. `longest` is the most entries in a row, if that is known.
    """

    def __init__(
        self, indptr: Tensor, indices: Tensor, num_columns: int, reused: bool = True, longest: int | None = None
    ) -> None:
        self.indptr, self.indices = indptr.long(), indices.to(id_dtype(num_columns))
        self.num_rows, self.num_columns = len(indptr) - 1, num_columns
        length = min(max(len(indices) // MIN_SEGMENTS, MIN_LENGTH), MAX_LENGTH)
        self.levels, self._reused = [], reused
        if reused and self.num_rows == num_columns >= MIN_ORDERED:
            rows = community_order(self.indptr, self.indices)
        else:
            rows = torch.arange(self.num_rows, device=indptr.device)
        firsts, counts = self.indptr[rows], self.indptr.diff()[rows]
        if len(rows) and longest is not None and longest <= MAX_LENGTH:
            # Each row is a segment, which takes no sort and no wait for the GPU.
            self.levels.append(Level(torch.stack([firsts, counts, rows, torch.full_like(rows, -1)], dim=1), 0))
            return
        while len(rows):
            level, rows, counts = _cut(rows, firsts, counts, length)
            firsts = counts.cumsum(0) - counts
            self.levels.append(level)

    @cached_property
    def transposed(self) -> tuple["DevicePlan", Tensor]:
        """The transpose, and the position here of each of its entries."""
        columns, origins = torch.sort(self.indices, stable=True)
        indptr = torch.searchsorted(columns, torch.arange(self.num_columns + 1, device=columns.device).to(columns))
        rows = torch.searchsorted(self.indptr, origins, right=True, out_int32=self.num_rows <= INT32_LIMIT) - 1
        return DevicePlan(indptr, rows, self.num_rows, self._reused), origins.to(id_dtype(len(origins)))


def _cut(rows: Tensor, firsts: Tensor, counts: Tensor, length: int) -> tuple[Level, Tensor, Tensor]:
    """The level for `rows` with `counts` entries from `firsts` on, then the rows that it cuts and into how many."""
    pieces = ((counts + length - 1) // length).clamp(min=1)
    owners = torch.repeat_interleave(pieces)
    position = torch.arange(len(owners), device=rows.device)
    before = (position - (pieces.cumsum(0) - pieces)[owners]) * length
    starts = firsts[owners] + before
    lengths = (counts[owners] - before).clamp(max=length)
    is_cut = pieces > 1
    partial = is_cut[owners]
    slots = torch.where(partial, partial.cumsum(0) - 1, -1)
    order = torch.argsort(position // SORT_WINDOW * (length + 1) - lengths, stable=True)
    segments = torch.stack([starts, lengths, rows[owners], slots], dim=1)[order]
    return Level(segments, int(partial.sum())), rows[is_cut], pieces[is_cut]
