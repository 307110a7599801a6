"""Rows and columns, whatever format they come in."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError, unknown
from gprep.readers import cells
from gprep.readers.buffers import from_int64
from gprep.readers.problems import Problems, quoted

R = TypeVar("R")

MAX_COLUMNS = 100_000
WIDE = 256
"""From this many columns on, a block has so few rows that a call for each column costs more than its cells do."""
_NAMES_SHOWN = 30
_RANGE = re.compile("([0-9]{1,9})-([0-9]{1,9})?")

Role = Literal["src", "dst", "id", "type", "category", "feat"]


class Heading(NamedTuple):
    """A column. `name` is None without a header; `decimal` is None unless its numbers are written as text.

    `width` is the length of its first vector. `coded` says that the file itself declares it a category. A
    `row_key` is a pandas index of one level whose first values all differ.

    A header such as Neo4j's may declare the column's `role`, and the `node_type` of its ids. `spelling` is then what
    the header says in full.
    """

    name: str | None
    kind: cells.Kind
    decimal: str | None = None
    width: int = 0
    coded: bool = False
    row_key: bool = False
    role: Role | None = None
    node_type: str | None = None
    spelling: str | None = None

    @property
    def is_text(self) -> bool:
        """Whether it can be read as names, as a vector that is written as text can."""
        return self.kind == "text" or (self.kind == "vector" and self.decimal is not None)


class Wanted(NamedTuple):
    """The positions of the columns to read, and of those among them that must keep their spelling."""

    columns: Collection[int]
    spelled: Collection[int] = ()


class CellGrid(Sequence[pa.Array]):
    """The columns of a block of text, which is kept as one array of `cells`, row after row."""

    def __init__(self, cells: pa.Array, width: int) -> None:
        self.cells, self._width = cells, width

    def __len__(self) -> int:
        return self._width

    def __getitem__(self, position: Any) -> pa.Array:
        return self.stacked([range(self._width)[position]])

    def stacked(self, positions: Sequence[int]) -> pa.Array:
        """These columns, one after another."""
        places = np.add.outer(positions, np.arange(0, len(self.cells), self._width))
        return self.cells.take(from_int64(places.reshape(-1)))


@dataclass
class RowBlock:
    """Rows of the file `origin`, with the ascending line or row number of each. An unwanted column may be None."""

    origin: "Table"
    headings: list[Heading]
    columns: Sequence[pa.Array]
    places: range | np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def at(self, indices: np.ndarray) -> np.ndarray:
        return indices + self.places.start if isinstance(self.places, range) else self.places[indices]

    def title(self, position: int) -> str:
        return _title(self.headings, position)

    def report(self, kind: str, indices: np.ndarray, message: str) -> None:
        """Count these rows as bad. `message` is about the first."""
        self.origin.problems.add(kind, self.at(indices), message)


Reading = Callable[[], RowBlock]
"""Decodes one block. It may be called on any thread."""


class Table:
    """`warnings` tells what was skipped or is in doubt. `problems` gathers the bad rows while it is read.

    A table that `is_empty` has no rows, so the kinds of its columns mean nothing: pandas calls them floats.
    """

    is_empty = False

    def __init__(self, name: str, unit: str, headings: list[Heading]) -> None:
        check_width(name, len(headings))
        self.name, self.unit, self.headings = name, unit, headings
        self.problems = Problems(name, unit)
        self.warnings: list[str] = []

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        raise NotImplementedError

    def lone_sources(self) -> list["Table"]:
        """Once its rows have been read: tables whose first column has the nodes that it names without an edge."""
        return []

    def check(self) -> None:
        """After all rows have been read, raise one error for all that were bad."""
        self.problems.check()

    def map(self, task: Callable[[RowBlock], R], engine: Engine, wanted: Wanted) -> Iterator[R]:
        """`task` of each block that has rows, in order, on threads."""

        def work(read: Reading) -> list[R]:
            rows = read()
            return [task(rows)] if len(rows) else []

        for results in engine.map(work, self.readings(engine, wanted), local=True):
            yield from results
        self.check()

    def look_up(self, row: int, position: int, engine: Engine) -> tuple["Table", int, Any]:
        """The file and the place of a row, and one of its cells. It reads the table again, so it is for errors."""
        for rows in self.map(lambda rows: rows, engine, Wanted([position], [position])):
            if row < len(rows):
                return rows.origin, int(rows.places[row]), rows.columns[position][row].as_py()
            row -= len(rows)
        raise DataError(f"{self.name} changed while it was being read.")

    def named(self, name: str) -> list[int]:
        """The columns of this name or, if there is none, of this name in another letter case."""
        alike = self._by_name.get(name.casefold(), [])
        return [position for position in alike if (self.headings[position].name or "") == name] or list(alike)

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for position, heading in enumerate(self.headings):
            for name in {heading.name, heading.spelling or heading.name}:
                found.setdefault((name or "").casefold(), []).append(position)
        return found

    def rename(self, position: int, name: str) -> None:
        """Spell a column's name in another letter case."""
        self.headings[position] = self.headings[position]._replace(name=name)

    def position(self, column: str | int, flag: str) -> int:
        """Where the column is that `flag` gave by position or, in any letter case, by name."""
        if is_position(column):
            if not 0 <= int(column) < len(self.headings):
                raise UsageError(f"{flag} is {column}, but {self.name} has columns 0 to {len(self.headings) - 1}.")
            return int(column)
        if self.headings and self.headings[0].name is None and not self.named(str(column)):
            raise UsageError(f"{flag} is {column!r}, but {self.name} has no header that names it. Give a position.")
        found = self.named(str(column))
        if not found:
            raise unknown_column(str(column), [self])
        if len(found) > 1:
            raise UsageError(f"{self.name} has {len(found)} columns named {column!r}. Give {flag} a position.")
        return found[0]

    def positions(self, columns: Iterable[str | int] | None, flag: str) -> list[int]:
        """As `position` for each, except that a struct's name stands for all its fields, and 4-9 for a range."""
        found = []
        for column in columns or ():
            several = []
            if not is_position(column) and not self.named(str(column)):
                several = self.fields_of(str(column)) or self._range(str(column), flag)
            found += several or [self.position(column, flag)]
        return found

    def _range(self, text: str, flag: str) -> list[int]:
        """Both ends count. Without a second one, it runs to the last column."""
        if not (ends := _RANGE.fullmatch(text)):
            return []
        first, last = self.position(ends[1], flag), self.position(ends[2] or len(self.headings) - 1, flag)
        if last < first:
            raise UsageError(f"{flag} is {text}, which runs backwards. Write {last}-{first}.")
        return list(range(first, last + 1))

    def with_role(self, role: Role) -> list[int]:
        return [position for position, heading in enumerate(self.headings) if heading.role == role]

    def fields_of(self, name: str) -> list[int]:
        return [p for p, h in enumerate(self.headings) if not h.decimal and (h.name or "").startswith(f"{name}.")]

    def has(self, name: str) -> bool:
        return bool(self.named(name) or self.fields_of(name) or _RANGE.fullmatch(name))

    def key_of(self, position: int) -> str | int:
        """What chooses this column and no other: its name if that does, or else its position."""
        name = self.headings[position].name
        return name if name and not is_position(name) and self.named(name) == [position] else position

    def title(self, position: int) -> str:
        """A column as messages name it."""
        return _title(self.headings, position)


class TypedTable(Table):
    """A table of typed columns. `read(count)` gives them anew, about `count` rows at a time."""

    def __init__(
        self, name: str, headings: list[Heading], read: Callable[[int], Iterator[list[pa.Array]]], row_bytes: float = 0
    ) -> None:
        super().__init__(name, "row", headings)
        self._read, self._row_bytes = read, max(row_bytes, 16 * len(headings))

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        start = 0
        for columns in self._read(engine.block_rows(self._row_bytes)):
            yield partial(self._block, columns, range(start, start + len(columns[0])))
            start += len(columns[0])

    def _block(self, columns: list[pa.Array], places: range) -> RowBlock:
        return RowBlock(self, self.headings, columns, places)


def is_position(column: str | int) -> bool:
    return isinstance(column, int) or (cells.is_integer(column) is not None and len(column) <= cells.INT64_DIGITS)


def unknown_column(name: str, tables: list[Table]) -> UsageError:
    names = [heading.name for table in tables for heading in table.headings if heading.name]
    if len(names) > _NAMES_SHOWN:
        names = difflib.get_close_matches(name, names) or [*names[:_NAMES_SHOWN], "..."]
    return type(error := unknown("column", name, names))(f"{' and '.join(t.name for t in tables)}: {error}")


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Save wide rows as .npy.")


def _title(headings: list[Heading], position: int) -> str:
    return f"column {quoted(headings[position].name or position)}"
