"""Statistics of each column of a numeric attribute. NaN, infinities and missing times count for nothing in them."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Span
from gprep.model.indexing import spans
from gprep.model.scaling import numbers_of
from gprep.ops.budget import map_rows
from gprep.ops.choosing import width_of

# A sum's last bits depend on where its blocks are cut, so that cannot follow from the budget.
_MOMENT_VALUES = 1 << 17
# Rows narrower than this are laid side by side, because NumPy takes as long for a short row as for a long one.
_WIDE = 1024
# With one row in a block, each array of statistics is as large as the block, or twice that in float64.
_RANGE_COPIES = 12
_MOMENT_COPIES = 32


class Ranges(NamedTuple):
    """A column without a finite value has `low` above `high`."""

    low: np.ndarray
    high: np.ndarray
    nonfinite: int

    def merge(self, other: "Ranges") -> "Ranges":
        return Ranges(
            np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.nonfinite + other.nonfinite
        )


class Moments(NamedTuple):
    """`squares` sums the squared differences from the mean."""

    size: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    ranges: Ranges

    def merge(self, other: "Moments") -> "Moments":
        """By the formula of Chan, Golub and LeVeque, which loses nothing when the mean is large beside the spread."""
        size, gap = self.size + other.size, other.mean - self.mean
        share = other.size / np.maximum(size, 1)
        squares = self.squares + other.squares + gap * gap * self.size * share
        return Moments(size, self.mean + gap * share, squares, self.ranges.merge(other.ranges))

    @property
    def std(self) -> np.ndarray:
        """Exactly 0 for a constant column, whatever rounding has done to its mean."""
        return np.where(self.ranges.low < self.ranges.high, np.sqrt(self.squares / np.maximum(self.size, 1)), 0)


def find_ranges(column: ColumnReader, engine: Engine) -> Ranges | None:
    """None if there are no values. The stored entries of a sparse attribute count as one column."""
    if not column.entries or not width_of(column):
        return None
    blocks = row_blocks([column], len(column), engine.block_bytes / 2)
    return reduce(
        Ranges.merge, filter(None, map_rows(engine, partial(_block_ranges, column), [column], blocks, _RANGE_COPIES))
    )


def constant_columns(column: ColumnReader, ranges: Ranges) -> np.ndarray:
    """Those with no two finite values that differ. A single row, or a sparse attribute, is not held to that."""
    if len(column) < 2 or column.encoding.kind == "sparse":
        return np.zeros(0, np.int64)
    return np.flatnonzero(ranges.low >= ranges.high)


def find_moments(column: ColumnReader, chosen: Callable[[Span], np.ndarray] | None, engine: Engine) -> Moments:
    """Over the rows that are `chosen`, or all."""
    width = width_of(column)
    blocks = spans(len(column), max(1, _MOMENT_VALUES // max(width, 1)))

    def task(span: Span) -> Moments:
        rows = numbers_of(column.read(*span)).reshape(span[1] - span[0], width)
        return _moments(rows if chosen is None else rows[chosen(span)])

    return reduce(
        Moments.merge,
        map_rows(engine, task, [column], blocks, _MOMENT_COPIES, local=True),
        _moments(np.zeros((0, width))),
    )


def _block_ranges(column: ColumnReader, span: Span) -> Ranges | None:
    packed = column.read(*span)
    if column.encoding.kind == "sparse":
        rows = packed.arrays["values"][:, None]
    else:
        rows = numbers_of(packed).reshape(len(packed), -1)
    return _ranges(rows) if len(rows) else None


def _ranges(rows: np.ndarray) -> Ranges:
    """`rows` is not empty."""
    if rows.dtype == np.float16:
        rows = rows.astype(np.float32)
    low, high = _extreme(np.minimum, rows), _extreme(np.maximum, rows)
    if np.isfinite(low).all() and np.isfinite(high).all():
        return Ranges(low, high, 0)
    finite = np.isfinite(rows)
    low, high = (
        _extreme(np.minimum, np.where(finite, rows, np.inf)),
        _extreme(np.maximum, np.where(finite, rows, -np.inf)),
    )
    return Ranges(low, high, rows.size - int(np.count_nonzero(finite)))


def _extreme(choose: np.ufunc, rows: np.ndarray) -> np.ndarray:
    width = rows.shape[1]
    abreast = _WIDE // width
    if 1 < abreast <= len(rows):
        whole = len(rows) - len(rows) % abreast
        rows = np.vstack([choose.reduce(rows[:whole].reshape(-1, abreast * width)).reshape(-1, width), rows[whole:]])
    return choose.reduce(rows)


def _moments(rows: np.ndarray) -> Moments:
    zeros = np.zeros(rows.shape[1])
    if not rows.size:
        return Moments(zeros, zeros, zeros, Ranges(zeros + np.inf, zeros - np.inf, 0))
    ranges, size, values = _ranges(rows), zeros + len(rows), rows.astype(np.float64)
    missing = ~np.isfinite(values) if ranges.nonfinite else None
    if missing is not None:
        values[missing], size = 0, size - missing.sum(axis=0)
    mean = values.sum(axis=0) / np.maximum(size, 1)
    values -= mean
    if missing is not None:
        values[missing] = 0
    return Moments(size, mean, np.einsum("ij,ij->j", values, values), ranges)
