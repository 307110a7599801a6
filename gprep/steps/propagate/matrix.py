"""Edges as a matrix that is read by rows, and the factors that normalise it.

The normalised matrix is `outer * (A + loops) * inner`, where all but A are diagonal. So the features are scaled before
and after a plain SpMM, and no weight is made for each edge.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.edges import EdgeReader
from gprep.format.manifest import Span
from gprep.format.reader import ArrayReader, read_offsets
from gprep.model.indexing import spans
from gprep.steps.propagate.kernels import weigh_rows

FLOAT_BYTES = 4
# A row's offset, degree and factors, while they are worked out.
_ROW_BYTES = 32


@dataclass(frozen=True)
class Matrix:
    """`edges` are sorted by destination and join a node type to itself. In a collection, ids are global."""

    edges: EdgeReader
    weights: ColumnReader | None

    @property
    def num_rows(self) -> int:
        return self.edges.sizes["dst"]

    @property
    def entry_bytes(self) -> int:
        return self.edges.dtype.itemsize + (0 if self.weights is None else FLOAT_BYTES)

    def offsets(self, start: int, stop: int) -> np.ndarray:
        return read_offsets(self.edges.arrays["indptr"], start, stop, self.edges.count)

    def entries(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The columns and float32 weights of the entries [start, stop)."""
        columns = self.edges.read(start, stop, ["src"])["src"]
        if self.weights is None:
            return columns, None
        return columns, np.asarray(self.weights.rows(start, stop), np.float32).reshape(-1)

    def rows(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The rows [start, stop) as a CSR matrix of their own."""
        offsets = self.offsets(start, stop)
        return offsets - offsets[0], *self.entries(offsets.item(0), offsets.item(-1))

    def blocks(self, engine: Engine, row_bytes: int) -> Iterator[Span]:
        """Ranges of rows whose entries fit a block, and whose `row_bytes` fit another. No row is cut."""
        # A collection's entries take their graphs' bounds with them.
        most = engine.block_rows(self.entry_bytes if self.edges.num_graphs == 1 else _ROW_BYTES)
        for start, stop in spans(self.num_rows, engine.block_rows(max(row_bytes, _ROW_BYTES))):
            offsets, row = self.offsets(start, stop), 0
            while row < stop - start:
                end = max(row + 1, int(np.searchsorted(offsets, offsets[row] + most, side="right")) - 1)
                yield start + row, start + end
                row = end


class Factors(NamedTuple):
    """A float32 for each node, on disk."""

    inner: ArrayReader
    loops: ArrayReader
    outer: ArrayReader


def find_factors(matrix: Matrix, norm: str, self_loops: bool, draft: Draft, engine: Engine) -> Factors:
    temporary = draft.temporary("factors")
    writers = [temporary.array(None, name, np.float32) for name in Factors._fields]
    for block in engine.map(partial(_factors, matrix, norm, self_loops), matrix.blocks(engine, 0)):
        for writer, values in zip(writers, block, strict=True):
            writer.append(values)
    return Factors(*(temporary.reader(writer.close()) for writer in writers))


def _factors(matrix: Matrix, norm: str, self_loops: bool, span: Span) -> tuple[np.ndarray, ...]:
    totals, lacking = weigh_rows(span[0], *matrix.rows(*span))
    loops = lacking if self_loops else np.zeros_like(lacking)
    degrees = totals + loops
    if len(wrong := np.flatnonzero(~np.isfinite(degrees) | (degrees < 0))):
        raise DataError(
            f"The weights of the edges into node {span[0] + wrong[0]} add up to {degrees[wrong[0]]:g}, "
            "but a degree must be finite and not negative. Drop such edges with `gprep subgraph --where`."
        )
    inverse = np.divide(1, degrees, out=np.zeros_like(degrees), where=degrees > 0)
    if norm == "sym":
        return np.sqrt(inverse), loops, np.sqrt(inverse)
    return np.ones_like(inverse), loops, inverse
