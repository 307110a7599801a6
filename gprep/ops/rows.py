"""Taking, filtering and splitting the rows of stored columns, in blocks that keep to the budget."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Span
from gprep.model.indexing import spans
from gprep.model.packed import Packed, concat
from gprep.ops.budget import map_rows

# A block is read, and its rows are copied, while the block before is written.
COPIES = 3
# What decides whether a row stays, and then its position.
_FILTER_BYTES = 16
# A row's position, and the copies of that which sorting makes.
_SORT_BYTES = 32
# Rows that are taken are held as they were found, joined, and in their new order, beside those taken before.
_TAKE_COPIES = 6


class Filtered(NamedTuple):
    """Of the rows in `span`, those at `kept`, which counts from its start. `rows` has them for each column."""

    span: Span
    kept: np.ndarray
    rows: list[Packed]


def read_blocks(column: ColumnReader, engine: Engine) -> Iterator[Packed]:
    return (column.read(*span) for span in row_blocks([column], len(column), engine.block_bytes))


def repeat_row(row: Packed, times: int, engine: Engine) -> Iterator[Packed]:
    step = engine.block_rows(_SORT_BYTES + sum(array.nbytes for array in row.arrays.values()))
    return (row.take(np.zeros(stop - start, np.int64)) for start, stop in spans(times, step))


def take_rows(column: ColumnReader, ids: np.ndarray, filler: Packed, engine: Engine) -> Iterator[Packed]:
    """`column[ids]`, with the one row of `filler` for -1. Ids may repeat.

    The column is scanned once for each part of the result that fits in memory, since a mapping would hold all of it.
    """
    blocks = list(row_blocks([column], len(column), engine.block_bytes))
    for start, stop in _spans_within(column, ids, engine.budget / _TAKE_COPIES):
        wanted, places = np.unique(ids[start:stop], return_inverse=True)
        found = [filler] if wanted[0] < 0 else []
        for low, high in blocks:
            first, last = np.searchsorted(wanted, (low, high))
            if first < last:
                found.append(column.read(low, high).take(wanted[first:last] - low))
        yield concat(found).take(places)


def filter_rows(
    columns: Sequence[ColumnReader], keep: Callable[[Span], np.ndarray], engine: Engine, local: bool = False
) -> Iterator[Filtered]:
    """The rows of `columns` for which `keep(span)` is true. Unless `local`, that may run on a cluster."""
    blocks = row_blocks(columns, len(columns[0]), engine.block_bytes, _FILTER_BYTES)
    return map_rows(engine, partial(_filter_block, columns, keep), columns, blocks, COPIES, local)


def split_rows(
    columns: Sequence[ColumnReader], parts_of: Callable[[Span], np.ndarray], engine: Engine
) -> Iterator[dict[int, list[Packed]]]:
    """Blocks of `columns`, by the part that `parts_of(span)` gives each row. The rows of part -1 are left out."""

    def split(span: Span) -> dict[int, list[Packed]]:
        parts, blocks = parts_of(span), [column.read(*span) for column in columns]
        order = np.argsort(parts, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(parts[order])) + 1)
        return {int(parts[run[0]]): [block.take(run) for block in blocks] for run in runs if parts[run[0]] >= 0}

    blocks = row_blocks(columns, len(columns[0]), engine.block_bytes, _SORT_BYTES)
    return map_rows(engine, split, columns, blocks, COPIES, local=True)


def _filter_block(columns: Sequence[ColumnReader], keep: Callable[[Span], np.ndarray], span: Span) -> Filtered:
    kept = np.flatnonzero(keep(span))
    return Filtered(span, kept, [column.read(*span).take(kept) for column in columns])


def _spans_within(column: ColumnReader, ids: np.ndarray, limit: float) -> list[Span]:
    """Runs of `ids` whose rows take about `limit` bytes."""
    if column.offsets is None or not len(column) or not len(ids):
        return spans(len(ids), max(1, int(limit / (column.row_bytes + _SORT_BYTES))))
    entry_bytes = sum(array.row_bytes for array in column.arrays.values())
    sizes = np.diff(column.offsets.read())[ids] * entry_bytes + _SORT_BYTES
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // int(limit))) + 1
    return list(pairwise([0, *cuts.tolist(), len(ids)]))
