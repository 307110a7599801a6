"""A file of rows and columns, whatever its format."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from gprep.engine.engine import Engine
from gprep.errors import UsageError, unknown
from gprep.sources.files import cells
from gprep.sources.files.problems import Problems, quoted

R = TypeVar("R")


class Field(NamedTuple):
    """A column. `name` is None without a header; `decimal` is None unless its numbers are written as text.

    `padded` is one of its first integers that has leading zeros, if any has.
    """

    name: str | None
    kind: cells.Kind
    decimal: str | None = None
    padded: str | None = None


class Rows(NamedTuple):
    """A block of one or more rows: a column for each field, and the ascending line or row number of each row."""

    columns: list[pa.Array]
    places: range | np.ndarray

    def at(self, indices: np.ndarray) -> Any:
        return indices + self.places.start if isinstance(self.places, range) else self.places[indices]


class Table:
    """`warnings` tells what was skipped or is in doubt. `problems` gathers the bad rows while it is read."""

    def __init__(self, name: str, unit: str, fields: list[Field]) -> None:
        self.name, self.unit, self.fields = name, unit, fields
        self.problems = Problems(name, unit)
        self.warnings: list[str] = []

    def map(self, task: Callable[[Rows], R], engine: Engine, text: Collection[int] = ()) -> Iterator[R]:
        """`task` of each block, in order, on threads. The columns in `text` keep their spelling, if they have one."""
        raise NotImplementedError

    def position(self, column: str | int, flag: str) -> int:
        """Where the column is that `flag` gave by position or, in any letter case, by name."""
        if isinstance(column, int) or (cells.is_integer(column) and len(column) < 20):
            if not 0 <= int(column) < len(self.fields):
                raise UsageError(f"{flag} is {column}, but {self.name} has columns 0 to {len(self.fields) - 1}.")
            return int(column)
        names = [field.name for field in self.fields if field.name is not None]
        if not names:
            raise UsageError(f"{flag} is {column!r}, but {self.name} has no header that names it. Give a position.")
        exact = [position for position, name in enumerate(names) if name == column]
        found = exact or [position for position, name in enumerate(names) if name.casefold() == column.casefold()]
        if not found:
            raise unknown("column", column, names)
        if len(found) > 1:
            raise UsageError(f"{self.name} has {len(found)} columns named {column!r}. Give {flag} a position.")
        return found[0]

    def title(self, position: int) -> str:
        """A column as messages name it."""
        return f"column {quoted(self.fields[position].name or position)}"

    def numbers(self, rows: Rows, position: int) -> np.ndarray | str:
        """A column's numbers, or else the reason why it has none."""
        try:
            return cells.numbers(rows.columns[position], self.fields[position].decimal)
        except cells.NotNumericError as error:
            value = rows.columns[position][error.index]
            cell = value.as_py() if cells.kind_of_type(value.type) != "other" else None
            shown = "the value" if cell is None else quoted(cell)
            return f"{shown} in {self.unit} {rows.places[error.index]} {error}.{cells.grouping_advice(cell)}"[:-1]


class Batches(Table):
    """A table of typed columns. `read(count)` gives them anew, about `count` rows at a time."""

    def __init__(
        self, name: str, fields: list[Field], read: Callable[[int], Iterator[list[pa.Array]]], row_bytes: float = 0
    ) -> None:
        super().__init__(name, "row", fields)
        self._read, self._row_bytes = read, max(row_bytes, 16 * len(fields))

    def map(self, task: Callable[[Rows], R], engine: Engine, text: Collection[int] = ()) -> Iterator[R]:
        return engine.map(task, self._blocks(engine.block_rows(self._row_bytes)), local=True)

    def _blocks(self, count: int) -> Iterator[Rows]:
        start = 0
        for columns in self._read(count):
            if length := len(columns[0]):
                yield Rows(list(map(_plain, columns)), range(start, start + length))
                start += length


def _plain(column: pa.Array) -> pa.Array:
    """The column in a type that all of Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    return column.cast(pa.string()) if column.type == pa.string_view() else column
