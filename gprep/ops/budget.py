"""Work on blocks of rows, which may be larger than a block should be, since a very wide row cannot be cut."""

import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import TypeVar

from gprep.engine.engine import Engine, Work
from gprep.format.column import ColumnReader
from gprep.format.manifest import Span

R = TypeVar("R")

_FLOAT_BYTES = 4


def row_work(task: Callable[[Span], R], columns: Collection[ColumnReader], span: Span, copies: float) -> Work[R]:
    """`task(span)`, which holds so many `copies` of those rows. A dense value counts as a float32 at least."""
    rows, nbytes = span[1] - span[0], 0
    for column in columns:
        unpacked = 0 if column.encoding.ragged else rows * math.prod(column.shape[1:]) * _FLOAT_BYTES
        nbytes += max(column.nbytes(*span), unpacked)
    return Work(partial(task, span), copies * nbytes, "A row of attributes")


def map_rows(
    engine: Engine,
    task: Callable[[Span], R],
    columns: Collection[ColumnReader],
    blocks: Iterable[Span],
    copies: float,
    local: bool = False,
) -> Iterator[R]:
    """`engine.map(task, blocks)`, with no more blocks at once than the budget has room for."""
    return engine.map(operator.call, (row_work(task, columns, span, copies) for span in blocks), local=local)
