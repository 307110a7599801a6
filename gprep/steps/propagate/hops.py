"""The hops, one after another, in as few strips of columns as the budget allows.

Only one strip of the features is in memory. A column's sums do not depend on the columns beside it, so the strips
change no bit of the result.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gprep.engine.engine import Engine, Work
from gprep.engine.space import require_space
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import Span
from gprep.format.reader import ArrayReader
from gprep.format.writer import ArrayWriter, ColumnWriter
from gprep.model.indexing import owners, spans
from gprep.model.packed import Packed
from gprep.ops.choosing import width_of
from gprep.progress import log, track
from gprep.spmm.cpu.multiply import aligned_empty
from gprep.steps.propagate.kernels import finish_rows, scale_rows
from gprep.steps.propagate.matrix import FLOAT_BYTES, Factors, Matrix
from gprep.steps.propagate.products import OnDevice, Product, Resident, Streamed

R = TypeVar("R")
Encode = Callable[[np.ndarray, int], Packed]
"""Turns float32 rows, given the number of the first, into what is stored."""

# A task holds entries, sums, the other strips' rows and their rounded copy. Two more results wait to be written.
_TASK_BLOCKS = 6
_WAITING = 2


class Hops:
    """`nonfinite` counts the NaN and infinite values of the features, once the first hop is written."""

    def __init__(
        self, features: ColumnReader, matrix: Matrix, factors: Factors, device: Any, draft: Draft, engine: Engine
    ) -> None:
        self._features, self._factors, self._draft, self._engine = features, factors, draft, engine
        self._count, self._width = len(features), width_of(features)
        self._product, most = _choose(matrix, self._width, device, engine)
        self._strips = spans(self._width, -(-self._width // -(-self._width // most)))
        if len(self._strips) > 1:
            log.info("Taking the %d columns in %d strips", self._width, len(self._strips))
        if not isinstance(self._product, Resident):
            require_space(draft.scratch, self._count * self._width * FLOAT_BYTES, "Propagating in strips")
        self._memory = aligned_empty((self._count, self._strips[0][1]), np.dtype(np.float32)).reshape(-1)
        self._blocks = list(matrix.blocks(engine, self._width * FLOAT_BYTES))
        self._hop, self.nonfinite = 0, 0
        self._spilled: dict[int, ArrayReader] = {}

    def write_next(self, writer: ColumnWriter, encode: Encode, is_last: bool) -> None:
        self._hop += 1
        with track(f"Hop {self._hop}", self._count * len(self._strips), " rows") as advance:
            for number, (low, high) in enumerate(self._strips):
                x = self._memory[: self._count * (high - low)].reshape(self._count, high - low)
                self._load(number, x)
                self._product.start(x)
                joins = number == len(self._strips) - 1
                spills = not joins or not (is_last or isinstance(self._product, Resident))
                # The file of this strip's last hop has been loaded, so it is written over.
                spill = ArrayWriter(self._draft.scratch, f"strip-{number}.npy", np.float32, x.shape[1:])
                task = partial(self._finish, x, encode if joins else None)
                for rows, whole in self._map(task, self._blocks):
                    if spills:
                        spill.append(rows)
                    if whole is not None:
                        writer.append(whole)
                    advance(len(rows))
                self._spilled[number] = self._draft.temporary("").reader(spill.close())

    def _map(self, task: Callable[[Span], R], blocks: list[Span]) -> Iterator[R]:
        needed = _TASK_BLOCKS * self._width * FLOAT_BYTES  # For one row, which is all that can exceed a block.
        works = (Work(partial(task, span), needed, "A row of features") for span in blocks)
        return self._engine.map(operator.call, works, local=True)

    def _load(self, number: int, x: np.ndarray) -> None:
        """Fill `x` with a strip of the last hop, times the inner factors."""

        def load(span: Span) -> int:
            first_column = 0
            if self._hop == 1 and self._features.encoding.ragged:
                rows = _dense_strip(self._features.read(*span), *self._strips[number])
            elif self._hop == 1:
                rows = np.asarray(self._features.rows(*span), np.float32).reshape(-1, self._width)
                first_column = self._strips[number][0]
            elif isinstance(self._product, Resident):
                rows = self._product.rows(*span)
            else:
                rows = self._spilled[number].read(*span)
            return scale_rows(rows, first_column, self._factors.inner.read(*span), x[slice(*span)])

        blocks = list(row_blocks([self._features], self._count, self._engine.block_bytes, FLOAT_BYTES * x.shape[1]))
        nonfinite = sum(self._map(load, blocks))
        if self._hop == 1:
            self.nonfinite += nonfinite

    def _finish(self, x: np.ndarray, encode: Encode | None, span: Span) -> tuple[np.ndarray, Packed | None]:
        """A block of this strip and, in the last strip, the same rows of the whole hop."""
        rows = self._product.rows(*span)
        finish_rows(rows, x[slice(*span)], self._factors.loops.read(*span), self._factors.outer.read(*span))
        if encode is None:
            return rows, None
        earlier = [self._spilled[number].read(*span) for number in range(len(self._strips) - 1)]
        whole = np.hstack([*earlier, rows]) if earlier else rows
        return rows, encode(whole.reshape(-1, *self._features.shape[1:]), span[0])


def _dense_strip(rows: Packed, low: int, high: int) -> np.ndarray:
    """The columns [low, high) of sparse rows."""
    assert rows.offsets is not None
    columns, strip = rows.arrays["indices"], np.zeros((len(rows), high - low), np.float32)
    inside = (columns >= low) & (columns < high)
    strip[owners(rows.offsets)[inside], columns[inside] - low] = rows.arrays["values"][inside]
    return strip


def _choose(matrix: Matrix, width: int, device: Any, engine: Engine) -> tuple[Product, int]:
    """The fastest product that fits, and how many columns a strip may have."""
    for_blocks = min((engine.threads + _WAITING) * _TASK_BLOCKS * engine.block_bytes, engine.budget // 2)
    room, column_bytes = engine.budget - for_blocks, max(matrix.num_rows, 1) * FLOAT_BYTES
    engine.require_memory(for_blocks + column_bytes, f"Propagating over {matrix.num_rows:,} nodes")
    if device is not None:
        product = OnDevice(matrix, device, engine)
        return product, min(room // column_bytes, product.most_columns)
    if Resident.nbytes(matrix, width) + width * column_bytes <= room:
        return Resident(matrix, width, engine), width
    return Streamed(matrix), room // column_bytes
