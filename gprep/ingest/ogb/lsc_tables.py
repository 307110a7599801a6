"""The arrays of the large-scale challenge that are not simply a list of edges or an attribute."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gprep.errors import DataError
from gprep.ingest.ogb.npz_table import NpzTable
from gprep.model.indexing import id_span
from gprep.model.names import Side
from gprep.readers.npy_stream import MAX_ROW_BYTES

_HEAD, _RELATION, _TAIL = range(3)


class Counted:
    """The one graph's number of nodes or edges, which the file `name` gave."""

    def __init__(self, name: str, count: int) -> None:
        self.name, self._count = name, count

    def place(self, row: int) -> str:
        return self.name

    def ids(self) -> Iterator[np.ndarray]:
        yield np.array([self._count])


class Triples(NpzTable):
    """Rows of a head, a relation and, if `width` is 3, a tail."""

    def __init__(self, *arguments: Any, width: int = 3) -> None:
        super().__init__(*arguments)
        self._width = width

    def num_edges(self) -> int:
        with self._open() as array:
            if array.shape[1:] != (self._width,):
                raise DataError(f"{self.name} has shape {array.shape}; expected {self._width} columns.")
            return array.shape[0]

    def ends(self) -> Iterator[dict[Side, np.ndarray]]:
        sides: dict[int, Side] = {_HEAD: "src", _TAIL: "dst"}
        for _, columns in self._columns():
            if ends := {side: columns[position] for position, side in sides.items() if position in columns}:
                yield ends

    def whole_column(self, position: int) -> np.ndarray:
        return np.concatenate(list(self._column(position)))

    def _column(self, position: int) -> Iterator[np.ndarray]:
        yield np.empty(0, np.int64)
        yield from (columns[position] for _, columns in self._columns() if position in columns)

    def _columns(self) -> Iterator[tuple[int, dict[int, np.ndarray]]]:
        """A first row, and blocks from there on: of all columns at once, or of each in turn if the file has them so."""
        count = self.num_edges()
        with self._open() as array:
            if not array.fortran_order:
                for start, block in self._numbered(self._blocks(array)):
                    yield start, dict(enumerate(block.T))
                return
            for position in range(self._width):
                for start, block in self._numbered(self._tracked(array.next_values(count, self._engine.block_bytes))):
                    yield start, {position: block}

    def _numbered(self, blocks: Iterator[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        start = 0
        for block in self._whole(blocks):
            yield start, block
            start += len(block)


class Relations(Triples):
    """The relations of triples as an attribute. There are `count` of them."""

    def __init__(self, count: int, *arguments: Any, width: int = 3) -> None:
        super().__init__(*arguments, width=width)
        self._count = count

    def least_row_bytes(self) -> int:
        return np.int64().itemsize

    def values(self, rows: int, floats: bool) -> Iterator[np.ndarray]:
        return self._column(_RELATION)

    def _columns(self) -> Iterator[tuple[int, dict[int, np.ndarray]]]:
        for start, columns in super()._columns():
            ids = columns.get(_RELATION, np.empty(0))
            for row in np.flatnonzero((ids < 0) | (ids >= self._count))[:1]:
                raise DataError(
                    f"{self.place(start + int(row))}: relation {ids[row]} does not exist; "
                    f"there are {self._count:,} ({id_span(self._count)})."
                )
            yield start, columns


class WholeArray(NpzTable):
    """An array of `count` rows as an attribute of the one graph."""

    def __init__(self, count: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._count = count

    def values(self, rows: int, floats: bool) -> Iterator[np.ndarray]:
        with self._open() as array:
            if array.shape[:1] != (self._count,) or self._count * self.least_row_bytes() > MAX_ROW_BYTES:
                raise DataError(f"{self.name} has shape {array.shape}; expected a short row for each of {self._count}.")
        yield np.concatenate(list(super().values(rows, floats)))[None]
