"""Telling titles and a header from the first rows of data."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from gprep.errors import DataError
from gprep.readers.cells import are_plain_numbers, is_integer, is_number
from gprep.readers.declared import declarations_of
from gprep.readers.problems import quoted
from gprep.readers.table import MAX_COLUMNS
from gprep.readers.text.options import TextOptions
from gprep.readers.text.records import SPACES, Cells

_MAX_TITLES = 20
_MANY_CODES = 20
_JODIE_NAMES, _JODIE_FEATURES = 5, "comma_separated_list_of_features"
_WORD = re.compile(r"[^\W\d_]+|\d+")
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")


@lru_cache(MAX_COLUMNS)
def word(name: str | None) -> str:
    """A name without case, punctuation or a suffix such as "_id": FromNodeId is "from"."""
    return re.sub(r"(?<=.)(nodeid|node|id)$", "", re.sub(r"[\W_]", "", (name or "").casefold()))


def words(name: str | None) -> list[str]:
    """The words and numbers of a name, in lower case: userId2 is "user", "id" and "2"."""
    return _WORD.findall(_HUMP.sub(" ", name or "").casefold())


def named(names: Iterable[str | None], words: Collection[str]) -> list[int]:
    """The positions of the names that are among `words`."""
    return [position for position, name in enumerate(names) if word(name) in words]


class Hints(TextOptions, kw_only=True):
    """What is known of a text file before it is read.

    `columns` are those that were asked for. A row that has a word from each set in `usual` is a header. A `keyed`
    table has a row for each id, so one column is enough; its `delimiter` is used only if it fits. Rows of `molecules`
    may start as JSON does, and may end in a name with spaces. After a file whose header has `declared` its columns,
    only another such row is a header.
    """

    columns: tuple[str | int | None, ...] = ()
    usual: tuple[Collection[str], ...] = ()
    keyed: bool = False
    molecules: bool = False
    declared: bool = False

    def is_header(self, cells: list[str]) -> bool:
        """Whether a row has the names that were asked for, or the usual ones."""
        if declarations_of(cells) is not None:
            return True
        asked = {name.casefold() for name in self.columns if isinstance(name, str) and not is_integer(name)}
        if asked and asked <= {cell.casefold() for cell in cells}:
            return True
        return bool(self.usual) and all(named(cells, words) for words in self.usual)


class Head(NamedTuple):
    """The names of the columns, if there are any, and the last line that is a title or the header.

    `features` are the positions that the header's last name stands for, if it stands for all the remaining cells.
    """

    names: list[str] | None
    skip: int
    warnings: list[str]
    features: range = range(0)


def find_head(name: str, rows: list[Cells], comment: list[Cells], width: int, delimiter: str, hints: Hints) -> Head:
    """`comment` holds the last comment above the rows, if any, which is where SNAP and NumPy put a header."""
    if hints.header is not False and not hints.keyed and (short := _head_with_features(rows, width, hints)):
        return short
    top = _Top(name, rows, width, hints)
    index, header = None, None
    if hints.header is not False:
        header = next((row for row in comment if len(row[1]) == width and hints.is_header(row[1])), None)
        index = top.header_by_names()
        if index is None and header is None and not hints.declared:
            index = top.header_by_contrast()
    if index is not None:
        header = rows[index]

    # If the user has said where the table starts, what does not fit is an error rather than a title.
    titles = [] if hints.skip_rows is not None else rows[: top.first_data() if index is None else index]
    if titles and index is None:
        _check_not_a_short_header(name, titles[-1], width, delimiter, hints)
    skip, warnings = 0, []
    if titles:
        more = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
        text = quoted(delimiter.join(filter(None, titles[0][1])))
        warnings.append(f"{name}: took line {titles[0][0]}{more} for a title and skipped it: {text}.")
        skip = titles[-1][0]
    if header is None:
        return Head(None, skip, warnings)
    number, names = header
    last_line = number + sum(name.count("\n") for name in names)
    return Head([names[p] if p < len(names) else "" for p in range(width)], max(skip, last_line), warnings)


def _head_with_features(rows: list[Cells], width: int, hints: Hints) -> Head | None:
    """JODIE's layout, whose last name stands for the rest of each row.

    A row that is only a little wider than its header more likely has a delimiter within a cell, so the name must tell.
    """
    if not rows or any(map(is_number, rows[0][1])):
        return None
    filled = max(len(_without_padding(cells)) for _, cells in rows[: 2 * _MAX_TITLES])
    for (number, cells), (_, below) in pairwise(rows[: _MAX_TITLES + 2]):
        names = _without_padding(cells)
        if any(map(is_number, names)):
            break
        first = len(names) - 1
        is_named = first >= 2 and len(names) < filled and "feat" in names[-1].casefold()
        is_jodie = len(names) == _JODIE_NAMES and (filled > len(names) + 2 or names[-1] == _JODIE_FEATURES)
        are_numbers = all(is_number(cell) or cell in ("", *hints.missing) for cell in below[first:])
        if (is_named or is_jodie) and all(names) and len(below) == width >= filled > first and are_numbers:
            features = [f"feat_{k}" for k in range(filled - first)]
            return Head([*names[:-1], *features, *[""] * (width - filled)], number, [], range(first, filled))
    return None


def _without_padding(cells: list[str]) -> list[str]:
    return cells[: max((position + 1 for position, cell in enumerate(cells) if cell), default=0)]


def _check_not_a_short_header(name: str, title: Cells, width: int, delimiter: str, hints: Hints) -> None:
    number, cells = title
    several = delimiter != SPACES and sum(map(bool, cells)) > 1
    if len(cells) != width and (several or hints.is_header(cells)):
        raise DataError(
            f"{name}, line {number}: this looks like a header of {len(cells)} names, but the rows have {width} "
            "cells. Name every column, and quote cells that hold the delimiter. If it is a title, use --skip-rows."
        )


class _Top:
    """The first rows, beside what the later ones say of each column."""

    def __init__(self, name: str, rows: list[Cells], width: int, hints: Hints) -> None:
        self._name, self._width, self._hints = name, width, hints
        self._missing = {"", *hints.missing}
        self._lines = [number for number, _ in rows]
        self._rows = [cells for _, cells in rows]
        self._top = self._rows[: 1 if hints.skip_rows is not None else _MAX_TITLES + 1]
        even = [cells for cells in self._rows if len(cells) == width]
        later = zip(*even[len(even) // 2 :], strict=True)
        self._numeric = [position for position, column in enumerate(later) if self._mostly_numbers(column)]
        self._used = max((p + 1 for cells in even for p, cell in enumerate(cells) if cell), default=width)

    def header_by_names(self) -> int | None:
        """The first row that has a header's names, unless data comes before it."""
        for index, cells in enumerate(self._top):
            if not self._fits(cells):
                continue
            # Without numbers to go by, data is what looks like the later rows.
            like_rest = not self._numeric and self._like_rest(index)
            if self._hints.is_header(cells) and not like_rest:
                return index
            if like_rest or (self._numeric and self._has_all_numbers(cells)):
                break
        return None

    def header_by_contrast(self) -> int | None:
        """The row that is a header because the user says there is one, or because it differs from the rest."""
        fitting = [index for index, cells in enumerate(self._top) if self._fits(cells)]
        if not fitting:
            return None
        first = fitting[0]
        if self._rows[first] == ["", *map(str, range(self._width - 1))]:  # From pandas, for unnamed columns.
            return first
        above_data = next((index for index in fitting if self._may_be_data(self._rows[index])), len(self._top)) - 1
        words_above_numbers = above_data in fitting
        if words_above_numbers and 0 in self._numeric:
            return above_data
        if self._hints.header:
            return first
        numbers_from_the_start = bool(self._numeric) and not words_above_numbers
        if numbers_from_the_start or self._recurs(first):
            return None
        if above_data == first:
            return first
        # gene1,gene2 has the pattern of gene77,gene5, but is also how people name two columns.
        numbered_names = re.findall("[0-9]+", " ".join(self._rows[first])) == ["1", "2"]
        if self._like_rest(first) and not numbered_names:
            return None
        if self._is_above_codes(first):
            return first
        of_ids = self._hints.keyed and self._hints.usual
        way_out = "Add a header that names the column 'id'." if of_ids else "Pass --header or --no-header."
        raise DataError(
            f"{self._name}, line {self._lines[first]}: {quoted(', '.join(self._rows[first]))} may be a header "
            f"or a row of data. {way_out}"
        )

    def first_data(self) -> int:
        """The first row that is no title. One that starts with a number, or has only numbers, is data, if bad."""
        for index, cells in enumerate(self._top):
            if self._fits(cells) and (0 not in self._numeric or self._may_be_data(cells)):
                return index
            first = next(filter(None, cells))
            if is_number(first) or all(map(is_number, re.split(r"[\s,;|]+", first))):
                return index
        return 0

    def _mostly_numbers(self, column: Iterable[str]) -> bool:
        present = [cell for cell in column if cell not in self._missing]
        return are_plain_numbers(present) or (bool(present) and 2 * sum(map(is_number, present)) >= len(present))

    def _fits(self, cells: list[str]) -> bool:
        """Whether a row has the table's width. A spreadsheet pads a title to that width, but with empty cells."""
        # pandas gives its index no name, so a table of one value for each id has a single name in its header.
        filled = sum(map(bool, cells)) >= min(2, self._width) or (self._hints.keyed and not cells[0])
        return filled and len(cells) >= self._used and not any(cells[self._width :])

    def _has_all_numbers(self, cells: list[str]) -> bool:
        return all(is_number(cells[p]) or cells[p] in self._missing for p in self._numeric)

    def _may_be_data(self, cells: list[str]) -> bool:
        return self._has_all_numbers(cells) or any(is_number(cells[p]) for p in self._numeric)

    def _is_above_codes(self, index: int) -> bool:
        """Whether a row without digits stands above many whose first cells all have one pattern, as c007 does."""
        patterns = {re.sub("[0-9]+", "0", cells[0]) for cells in self._rows[index + 1 :]}
        has_codes = len(self._rows) > index + _MANY_CODES and len(patterns) == 1 and "0" in patterns.pop()
        return has_codes and not re.search("[0-9]", "".join(self._rows[index]))

    def _later_cells(self, index: int) -> set[str]:
        return {cell for cells in self._rows[index + 1 :] if cells != self._rows[index] for cell in cells}

    def _recurs(self, index: int) -> bool:
        """Whether a later row has one of this row's values, as it would not have a column's name."""
        return not self._later_cells(index).isdisjoint(filter(None, self._rows[index]))

    def _like_rest(self, index: int) -> bool:
        """Whether a row of text has the values of later rows, or their pattern: P123 is like P7."""
        patterns = {re.sub("[0-9]+", "0", cell) for cell in self._later_cells(index)}
        return any(re.sub("[0-9]+", "0", cell) in patterns for cell in self._rows[index] if cell)
