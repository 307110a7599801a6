"""Working out from its first lines how a text file is laid out: delimiter, titles, header and decimal marks."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from msgspec import structs

from gprep.errors import DataError
from gprep.readers.cells import (
    BLANKS,
    are_plain_numbers,
    is_integer,
    is_number,
    kind_of_cells,
    may_group_thousands,
    vector_width,
)
from gprep.readers.declared import Declaration, declarations_of
from gprep.readers.problems import quoted
from gprep.readers.table import Heading, check_width, is_position
from gprep.readers.text.colons import ONE_BYTE, has_double_colons, with_one_byte
from gprep.readers.text.header import Head, Hints, find_head
from gprep.readers.text.options import DOUBLE_COLON
from gprep.readers.text.records import SPACES, Cells, Line, is_comment, records

COMMENT_MARKS = "#%"
ADJACENCY_ADVICE = " If each line is a source and then its destinations, pass --adjacency."
# In order of preference, where several fit equally well.
_DELIMITERS = ("\t", ";", SPACES, ",", "|")
_SAMPLE_LINES = 1000
_SAMPLE_BYTES = 1 << 20
# Enough to tell what a column holds, in a table of thousands of columns.
_SAMPLE_CELLS = 50_000
_LEAST_LINES = 30
_is_name = re.compile(r"[^\W\d][^\t;,|]*").fullmatch
_is_smiles = re.compile(
    r"(\[[^\]]+\]|Br|Cl|[BCNOPSFIbcnops])(\[[^\]]+\]|Br|Cl|[-BCNOPSFIbcnops0-9()=#$:/\\.%*])*"
).fullmatch
_OTHER_FORMAT = re.compile(
    r"[\[{(]|<[?!]|<(graphml|gexf|html)|(strict )?(di)?graph\b.*[\[{]$|Creator \"|\*(vertices|network)", re.IGNORECASE
)


class Dialect(NamedTuple):
    """`separator` is the character that usually stands between cells. The rows begin after line `skip`.

    `first` is the first row, unless there is a header. With `open_ended`, the last cell takes the rest of the line.
    `row_count` is a lone integer above the rows, which must be their number.
    """

    delimiter: str
    separator: str
    marks: str
    skip: int
    headings: list[Heading]
    warnings: list[str]
    first: Cells | None = None
    quotes: bool = True
    open_ended: bool = False
    is_empty: bool = False
    row_count: Cells | None = None

    def joined(self, cells: list[str]) -> str:
        """A row as its file has it."""
        return (DOUBLE_COLON if self.separator == ONE_BYTE else self.separator).join(cells)


def detect(name: str, lines: Iterable[Line], hints: Hints) -> Dialect:
    marks = COMMENT_MARKS if hints.comment is None else hints.comment
    sample = _sample(name, lines, marks)
    content = [(number, line) for number, line in sample if not is_comment(line, marks)]
    if not content:
        what = f"only comments, which start with one of {marks!r} (see --comment)" if sample else "no rows"
        raise DataError(f"{name} has {what}.")
    if hints.delimiter is None and not hints.molecules and _OTHER_FORMAT.match(content[0][1].strip(BLANKS)):
        raise DataError(
            f"{name}, line {content[0][0]}: {quoted(content[0][1].strip())} looks like JSON, XML or a graph language, "
            "but is not GraphML, GML, GEXF or Pajek. Write a table instead or, if it is one, pass --delimiter."
        )
    given_colons = hints.delimiter == DOUBLE_COLON
    if (given_colons and not hints.keyed) or (not hints.molecules and _has_colons(content, hints)):
        sample = [(number, with_one_byte(line.encode()).decode()) for number, line in sample]
        hints = structs.replace(hints, delimiter=ONE_BYTE, quotes=bool(hints.quotes))
    elif given_colons:
        hints = structs.replace(hints, delimiter=None)
    quotes = not _has_bare_quotes(content, hints.delimiter) if hints.quotes is None else hints.quotes

    @cache
    def split(delimiter: str) -> list[Cells]:
        return list(records(sample, delimiter, marks, quotes=quotes))

    delimiter = hints.delimiter
    if delimiter is None or (hints.keyed and not _splits_first_row(split(delimiter))):
        delimiter = _choose_delimiter(split, hints)
    if hints.molecules and hints.delimiter is None and _are_smiles_with_names(content, split(delimiter)):
        delimiter = SPACES
    comments: list[Line] = []
    rows = list(records(sample, delimiter, marks, comments.append, quotes=quotes))
    open_ended = hints.molecules and delimiter == SPACES
    if open_ended and len({len(cells) for _, cells in rows}) > 1:
        named_columns = hints.header or hints.is_header(rows[0][1])
        rows = [(number, fitted(cells, len(rows[0][1]) if named_columns else 2)) for number, cells in rows]
    count = None
    if len(rows) > 1 and len(rows[0][1]) == 1 < len(rows[1][1]) and is_integer(rows[0][1][0]):
        count, *rows = rows
    if hints.molecules and hints.header is None and rows and _has_smiles(rows[0][1], hints.columns[0]):
        hints = structs.replace(hints, header=False)
    check_width(name, width := _width(rows))
    if width == 1 and not hints.keyed:
        raise DataError(
            f"{name}, line {content[-1][0]}: {quoted(content[-1][1].strip())} does not split into cells. "
            f"Each row needs two or more; name what separates them with --delimiter.{ADJACENCY_ADVICE}"
        )
    bare = [(number, line.lstrip(BLANKS + marks)) for number, line in comments if number < rows[0][0]] if rows else []
    head = find_head(name, rows, list(records(bare[-1:], delimiter, "")), width, delimiter, hints)
    body = [(number, cells) for number, cells in rows if number > head.skip and len(cells) >= width]
    tabs = 2 * sum("\t" in line for _, line in content) > len(content)
    separator = "\t" if delimiter == SPACES and tabs else delimiter
    headings = _headings(name, body, head, width, delimiter, hints)
    first = body[0] if body and head.names is None else None
    skip = max(head.skip, hints.skip_rows or 0, count[0] if count else 0)
    is_empty = head.names is not None and content[-1][0] <= skip and len(sample) < _LEAST_LINES
    return Dialect(
        delimiter, separator, marks, skip, headings, head.warnings, first, quotes, open_ended, is_empty, count
    )


def _has_colons(lines: list[Line], hints: Hints) -> bool:
    return hints.delimiter in (None, DOUBLE_COLON) and has_double_colons([line for _, line in lines])


def fitted(cells: list[str], width: int) -> list[str]:
    """The words of a line as `width` cells, of which the last has any number of words."""
    return [*cells[: width - 1], " ".join(cells[width - 1 :])]


def _has_bare_quotes(lines: list[Line], delimiter: str | None) -> bool:
    """Whether cells between tabs start with quotes that enclose none of them. Many programs write tabs so."""
    if delimiter not in (None, "\t"):
        return False
    cells = [cell.strip(BLANKS) for _, line in lines if '"' in line for cell in line.split("\t")]
    if any(cell.startswith('"') and cell.endswith('"') for cell in cells):
        return False
    errors: list[int] = []
    list(records(lines, "\t", "", on_error=lambda number, error: errors.append(number)))
    counts = {line.count("\t") for _, line in lines}
    return bool(errors) and len(counts) == 1 and counts != {0}


def _has_smiles(cells: list[str], column: str | int | None) -> bool:
    return is_position(column or 0) and any(map(_is_smiles, cells[int(column or 0) :][:1]))


def _are_smiles_with_names(lines: list[Line], rows: list[Cells]) -> bool:
    """Whether spaces separate the cells, as in a .smi file, where a name may hold any other delimiter."""
    ends = {found[0] for _, line in lines if (found := re.search("[ \t,;|]", line.strip(BLANKS)))}
    widths = {len(cells) for _, cells in rows}
    return ends == {" "} and (len(widths) > 1 or widths == {1})


def _sample(name: str, lines: Iterable[Line], marks: str) -> list[Line]:
    """The first lines. Of those above the first row, only the last is kept, as it may be a header."""
    sample: list[Line] = []
    size = cells = 0
    for number, line in lines:
        if "\0" in line:
            raise DataError(f"{name}, line {number}: there is a NUL byte, so this is not UTF-8 text. See --encoding.")
        if len(sample) == 1 and is_comment(line, marks) and is_comment(sample[0][1], marks):
            sample = []
        if line.strip(BLANKS):
            sample.append((number, line))
            if len(sample) > 1:
                size += len(line)
                cells += max(map(line.count, _DELIMITERS))
        enough = cells >= _SAMPLE_CELLS and len(sample) >= _LEAST_LINES
        if enough or len(sample) >= _SAMPLE_LINES or size >= _SAMPLE_BYTES:
            break
    return sample


def _width(rows: list[Cells]) -> int:
    """The commonest number of cells. Titles come first, so a tie goes to the later rows."""
    widths = Counter(len(cells) for _, cells in reversed(rows))
    several = [(width, count) for width, count in widths.most_common() if width > 1 and 4 * count >= len(rows)]
    return several[0][0] if several else 1


def _splits_first_row(rows: list[Cells]) -> bool:
    """Whether the first row has several cells, and as many as most others."""
    return bool(rows) and len(rows[0][1]) > 1 and 2 * sum(len(c) == len(rows[0][1]) for _, c in rows) > len(rows)


def _choose_delimiter(split: Callable[[str], list[Cells]], hints: Hints) -> str:
    """In order of weight: it fits a header too, gives integers, leaves no delimiter in a cell, and gives even rows."""
    scores, tabbed = {}, split("\t")
    for delimiter in _DELIMITERS:
        rows = split(delimiter)
        width = _width(rows)
        even = [cells for _, cells in rows if len(cells) == width]
        # Where there are tabs, spaces that would give more cells lie inside of cells, unless they part numbers.
        inside = delimiter == SPACES and 1 < _width(tabbed) != width and (_numeric(tabbed) or not _numeric(rows))
        if delimiter == SPACES and len(even) < len(rows) and {len(cells) for _, cells in tabbed} == {width}:
            inside = True
        if width > 1 and not inside:
            integers = sum(all(map(is_integer, cells[:2])) for cells in even)
            clean = sum(not any(re.search("[\t;,|]", c) and not is_number(c) for c in cells[:8]) for cells in even)
            header = _splits_first_row(rows) and all(map(_is_name, rows[0][1]))
            header = header or (_splits_first_row(rows) and declarations_of(rows[0][1]) is not None)
            if delimiter == SPACES:  # Any title splits at spaces.
                header = header and hints.is_header(rows[0][1])
            scores[delimiter] = (header, 2 * integers >= len(even), 2 * clean >= len(even), len(even))
    return max(scores, key=scores.__getitem__, default=",")


def _numeric(rows: list[Cells]) -> bool:
    """Whether the later rows, which are neither titles nor a header, have nothing but numbers."""
    return all(is_number(cell) for _, cells in rows[len(rows) // 2 :] for cell in cells)


def _numbers_among(cells: Sequence[str]) -> Sequence[str]:
    return cells if are_plain_numbers(cells) else [cell for cell in cells if is_number(cell)]


def _headings(name: str, body: list[Cells], head: Head, width: int, delimiter: str, hints: Hints) -> list[Heading]:
    columns = list(zip(*(cells[:width] for _, cells in body), strict=True)) or [()] * width
    kinds = [kind_of_cells(cells, hints.missing) for cells in columns]
    fractions = [_numbers_among(cells) if kind == "number" else () for cells, kind in zip(columns, kinds, strict=True)]
    marks = [set(".,").intersection("".join(cells)) for cells in fractions]
    sure = {
        mark
        for cells, seen in zip(fractions, marks, strict=True)
        for mark in seen
        if any(mark in cell and not may_group_thousands(cell) for cell in cells)
    }
    # A point is in doubt only beside semicolons, which are used where the comma is the decimal mark.
    doubtful = {",", "."} - sure if delimiter == ";" else {","} - sure
    headings, declarations = [], declarations_of(head.names or ())
    for position, seen in enumerate(marks):
        declared = declarations[position] if declarations else Declaration("")
        if declared.values in ("text", "ignored"):
            seen = set()
        if hints.decimal is None and len(seen) == 1 and seen <= doubtful:
            (mark,) = seen
            number, cell = next((n, row[position]) for n, row in body if mark in row[position])
            raise DataError(
                f"{name}, line {number}: in {quoted(cell)}, {mark!r} may mark decimals or thousands. "
                f"If decimals, pass `--decimal {mark}` and otherwise save the file without thousands separators."
            )
        mark = hints.decimal or ("," if (seen or sure) == {","} else ".")
        length = max(map(vector_width, columns[position])) if kinds[position] == "vector" else 0
        if declared.between:
            length = next((cell.count(declared.between) + 1 for cell in columns[position] if cell), 0)
        heading = Heading(head.names[position] if head.names else None, kinds[position], mark, length)
        headings.append(heading._replace(role="feat") if position in head.features else heading)
    return headings
