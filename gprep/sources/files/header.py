"""Telling titles and a header from the first rows of data."""

import re
from typing import NamedTuple

from gprep.errors import DataError
from gprep.sources.files import roles
from gprep.sources.files.cells import MISSING, is_integer, is_number
from gprep.sources.files.problems import quoted
from gprep.sources.files.records import SPACES, Record

_MAX_TITLES = 20


class Hints(NamedTuple):
    """What the user said about a text file. `columns` are those asked for; `of_nodes` if it is a node table."""

    columns: tuple[str | int | None, ...] = ()
    of_nodes: bool = False
    delimiter: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    comment: str | None = None
    decimal: str | None = None

    @property
    def least_width(self) -> int:
        return 1 if self.of_nodes else 2

    def is_header(self, cells: list[str]) -> bool:
        """Whether a row has the names that were asked for or, if there are none, the usual ones."""
        asked = {name.casefold() for name in self.columns if isinstance(name, str) and not is_integer(name)}
        if asked and asked <= {cell.casefold() for cell in cells}:
            return True
        usual = [roles.NODE_ID | roles.LABEL] if self.of_nodes else [roles.SRC, roles.DST]
        return all(roles.named(cells, words) for words in usual)


class Head(NamedTuple):
    """The names of the columns, if there are any, and the last line that is a title or the header."""

    names: list[str] | None
    skip: int
    warnings: list[str]


def find_head(name: str, rows: list[Record], comment: list[Record], width: int, delimiter: str, hints: Hints) -> Head:
    """`comment` holds the last comment above the rows, if any, which is where SNAP and NumPy put a header."""
    top = _Top(name, rows, width, hints)
    commented = [row for row in comment if len(row[1]) == width and hints.is_header(row[1])]
    index = None if hints.header is False else top.named()
    if index is None and hints.header is not False and not commented:
        index = top.unnamed()
    titles = rows[: top.first_data() if index is None else index]
    if titles and hints.skip_rows is not None:
        titles = []  # The user has said where the table starts, so what does not fit is an error.
    if titles and index is None:
        number, cells = titles[-1]
        if len(cells) != width and (hints.is_header(cells) or (delimiter != SPACES and sum(map(bool, cells)) > 1)):
            raise DataError(
                f"{name}, line {number}: this looks like a header of {len(cells)} names, but the rows have {width} "
                "cells. Name every column, and quote cells that hold the delimiter. If it is a title, use --skip-rows."
            )
    warnings = []
    if titles:
        more = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
        text = quoted(delimiter.join(filter(None, titles[0][1])))
        warnings.append(f"{name}: took line {titles[0][0]}{more} for a title and skipped it: {text}.")
    header = rows[index] if index is not None else commented[0] if commented and hints.header is not False else None
    names = (header[1] + [""] * width)[:width] if header else None
    skip = max(number for number, _ in [(0, []), *titles, *([header] if header else [])])
    return Head(names, skip, warnings)


class _Top:
    """The first rows, beside what the later ones say of each column."""

    def __init__(self, name: str, rows: list[Record], width: int, hints: Hints) -> None:
        self._name, self._width, self._hints = name, width, hints
        self._lines = [number for number, _ in rows]
        self._rows = [cells for _, cells in rows]
        even = [cells for cells in self._rows if len(cells) == width]
        later = [
            [cell for cell in column if cell not in MISSING] for column in zip(*even[len(even) // 2 :], strict=True)
        ]
        self._numeric = [p for p, cells in enumerate(later) if cells and 2 * sum(map(is_number, cells)) >= len(cells)]
        self._used = max((p + 1 for cells in even for p, cell in enumerate(cells) if cell), default=width)
        self._top = self._rows[: 1 if hints.skip_rows is not None else _MAX_TITLES + 1]

    def named(self) -> int | None:
        """The row that is a header by its names."""
        for index, cells in enumerate(self._top):
            if self._fits(cells) and self._hints.is_header(cells) and (self._numeric or not self._like_rest(index)):
                return index
            if self._is_data(cells) if self._numeric else self._fits(cells) and self._like_rest(index):
                break
        return None

    def unnamed(self) -> int | None:
        """The row that is a header because the user says there is one, or because it differs from the rest."""
        fitting = [index for index, cells in enumerate(self._top) if self._fits(cells)]
        if not fitting:
            return None
        first = fitting[0]
        if self._rows[first] == ["", *map(str, range(self._width - 1))]:  # From pandas, for unnamed columns.
            return first
        data = (index for index in fitting if self._is_data(self._rows[index]) or self._has_number(self._rows[index]))
        start = next(data, len(self._top))
        odd = start - 1 in fitting
        if odd and 0 in self._numeric:
            return start - 1
        if self._hints.header:
            return first
        if (self._numeric and not odd) or self._recurs(first):
            return None
        if odd and start - 1 == first:
            return first
        # gene1,gene2 has the pattern of gene77,gene5, but is also how people name two columns.
        if self._like_rest(first) and re.findall("[0-9]+", " ".join(self._rows[first])) != ["1", "2"]:
            return None
        way_out = (
            "Add a header that names the column 'id'." if self._hints.of_nodes else "Pass --header or --no-header."
        )
        raise DataError(
            f"{self._name}, line {self._lines[first]}: {quoted(', '.join(self._rows[first]))} may be a header "
            f"or a row of data. {way_out}"
        )

    def first_data(self) -> int:
        """The first row that is no title. One that starts with a number, or has only numbers, is data, if bad."""
        for index, cells in enumerate(self._top):
            plausible = self._fits(cells) and (
                0 not in self._numeric or self._is_data(cells) or self._has_number(cells)
            )
            first = next(filter(None, cells))
            if plausible or is_number(first) or all(map(is_number, re.split(r"[\s,;|]+", first))):
                return index
        return 0

    def _fits(self, cells: list[str]) -> bool:
        """Whether a row has the table's width. A spreadsheet pads a title to that width, but with empty cells."""
        # pandas gives its index no name, so a table of one value for each node has a single name in its header.
        filled = sum(map(bool, cells)) >= min(2, self._width) or (self._hints.of_nodes and not cells[0])
        return filled and len(cells) >= self._used and not any(cells[self._width :])

    def _is_data(self, cells: list[str]) -> bool:
        return self._fits(cells) and all(is_number(cells[p]) or cells[p] in MISSING for p in self._numeric)

    def _has_number(self, cells: list[str]) -> bool:
        return any(is_number(cells[p]) for p in self._numeric)

    def _others(self, index: int) -> list[list[str]]:
        return [cells for cells in self._rows[index + 1 :] if cells != self._rows[index]]

    def _recurs(self, index: int) -> bool:
        """Whether a later row has one of this row's values, as it would not have a column's name."""
        return not set(filter(None, self._rows[index])).isdisjoint(c for cells in self._others(index) for c in cells)

    def _like_rest(self, index: int) -> bool:
        """Whether a row of text has the values of later rows, or their pattern: P123 is like P7."""
        patterns = {re.sub("[0-9]+", "0", cell) for cells in self._others(index) for cell in cells}
        return any(re.sub("[0-9]+", "0", cell) in patterns for cell in self._rows[index] if cell)
