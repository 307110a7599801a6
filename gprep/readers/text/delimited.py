"""Delimited text. A block is parsed whole, tidied first if need be, or else row by row, which finds the faults."""

import codecs
import csv
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from gprep import progress
from gprep.engine.engine import MIN_BLOCK, Engine
from gprep.errors import DataError
from gprep.readers.blocks import line_blocks
from gprep.readers.cells import BLANKS, is_integer, is_number
from gprep.readers.inputs import Input
from gprep.readers.problems import quoted
from gprep.readers.table import WIDE, CellGrid, Reading, RowBlock, Table, Wanted
from gprep.readers.text.colons import ONE_BYTE, with_one_byte
from gprep.readers.text.dialect import ADJACENCY_ADVICE, Dialect, detect, fitted
from gprep.readers.text.header import Hints
from gprep.readers.text.parsers import cell_grid, count_byte, integer_columns, quote_is_open, tidied, typed_columns
from gprep.readers.text.records import Cells, Line, decode, is_comment, records
from gprep.units import counted

# Fixed, so that which parser reads a row does not depend on the budget.
BLOCK_BYTES = MIN_BLOCK
# A quote that is still open after this many bytes is taken for a stray one.
_MAX_CELL_BYTES = 1 << 17
# A smaller file is read before Numba has loaded.
KERNEL_FROM_BYTES = 128 << 20
TIDY_FROM_BYTES = 2 << 20
# In a smaller graph, an id equals the number of edges too often by chance.
_COUNTS_FROM_ROWS = 32
_TYPES = defaultdict(pa.string, integer=pa.int64(), number=pa.float64())


class Lines(NamedTuple):
    data: bytes
    lines: range


class Text(Table):
    """`volume` is the size of all the files that are read with this one, which decides if Numba pays."""

    def __init__(self, file: Input, hints: Hints, volume: int = 0) -> None:
        self._file, self._hints = file, hints
        self._volume = max(volume, file.path.stat().st_size)
        self._untidy = False
        self._counts: list[int] = []
        with closing(blocks_of(self._file, hints.skip_rows or 0, 1 << 16, hints.quotes is not False)) as blocks:
            lines = (line for block in blocks for line in decode(file.name, block.lines.start, block.data))
            self._dialect = self._find_dialect(file, lines, hints)
        super().__init__(file.name, "line", self._dialect.headings)
        self.warnings, self.is_empty = self._dialect.warnings, self._dialect.is_empty
        if self._dialect.first and not hints.keyed:
            number = self._dialect.first[0]
            self.problems.advice[number] = f" If the line is a title or a header, pass `--skip-rows {number}`."

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        spell_all = any(map(is_number, self._hints.missing))
        types = [
            pa.string() if spell_all or position in wanted.spelled or heading.decimal == "," else _TYPES[heading.kind]
            for position, heading in enumerate(self.headings)
        ]
        self._counts = []
        with progress.track(f"Reading {self.name}", self._file.size) as advance:
            for block in blocks_of(self._file, self._dialect.skip, BLOCK_BYTES, self._dialect.quotes):
                advance(len(block.data))
                yield partial(self._parse, block, types)

    def check(self) -> None:
        count = self._dialect.row_count
        if count and int(count[1][0]) != sum(self._counts):
            message = (
                f"{quoted(count[1][0])} has 1 cell, and is not the number of rows below it. "
                f"If it is no edge, pass `--skip-rows {count[0]}`."
            )
            self.problems.add("rows of the wrong length", [count[0]], message)
        super().check()
        self._check_first_row(sum(self._counts))

    def _parse(self, block: Lines, types: list[pa.DataType]) -> RowBlock:
        block = self._with_separator(block)
        # Once a block has needed tidying, trying the others as they are would waste time.
        rows = None if self._untidy else self._parse_whole(block.data, block.lines, types)
        if rows is None and self._volume >= TIDY_FROM_BYTES:
            tidy = tidied(block.data, block.lines, self._dialect, self._hashtags_possible)
            rows = self._parse_whole(*tidy, types) if tidy else None
            if rows is None and self._untidy:
                rows = self._parse_whole(block.data, block.lines, types)
            self._untidy = rows is not None and tidy is not None and tidy[0] != block.data
        if rows is None:
            rows = self._parse_rows(block)
        self._counts.append(len(rows))
        return rows

    def _with_separator(self, block: Lines) -> Lines:
        return block._replace(data=with_one_byte(block.data)) if self._dialect.separator == ONE_BYTE else block

    def _parse_whole(self, data: bytes, lines: range | np.ndarray, types: list[pa.DataType]) -> RowBlock | None:
        if len(types) >= WIDE and (grid := cell_grid(data, len(lines), self._dialect)):
            return RowBlock(self, self.headings, grid, lines)
        columns = None
        if self._volume >= KERNEL_FROM_BYTES and set(types) == {pa.int64()}:
            columns = integer_columns(data, len(lines), self._dialect)
        columns = columns or typed_columns(data, len(lines), self._dialect, types)
        return RowBlock(self, self.headings, columns, lines) if columns else None

    @property
    def _hashtags_possible(self) -> bool:
        """Where rows start with text, one that starts with a hashtag looks just like a comment."""
        return self._hints.comment is None and self.headings[0].kind == "text"

    def _find_dialect(self, file: Input, lines: Iterator[Line], hints: Hints) -> Dialect:
        return detect(file.name, lines, hints)

    def _parse_rows(self, block: Lines) -> RowBlock:
        width, dialect = len(self.headings), self._dialect
        lines = decode(self.name, block.lines.start, block.data)
        cells: list[str] = []
        places = []
        checks = self._check_comment, self._bad_quotes, self._check_line_breaks
        for number, row in records(lines, dialect.delimiter, dialect.marks, *checks, quotes=dialect.quotes):
            if dialect.open_ended and self.headings[-1].kind in ("text", "empty"):
                row = fitted(row, width)
            if len(row) == width or (len(row) > width and not any(row[width:])):
                cells += row[:width]
                places.append(number)
            elif len(row) > 1 or not is_comment(row[0], dialect.marks):  # Spreadsheets put comments in quotes.
                shown = quoted(dialect.joined(row))
                message = f"{shown} has {counted(len(row), 'cell')}; the other rows have {width}."
                if not self._hints.keyed and self._may_list_neighbors(row):
                    message += ADJACENCY_ADVICE
                self.problems.add("rows of the wrong length", [number], message)
        return RowBlock(self, self.headings, CellGrid(pa.array(cells, pa.string()), width), np.array(places))

    def _may_list_neighbors(self, row: list[str]) -> bool:
        kinds = {heading.kind for heading in self.headings}
        return all(map(is_integer, row)) or (kinds == {"text"} and self.headings[0].name is None)

    def _check_first_row(self, rows: int) -> None:
        """Some formats begin with the numbers of nodes and edges, which look just like an edge."""
        if self._dialect.first and not self._hints.keyed and self._hints.header is None and rows >= _COUNTS_FROM_ROWS:
            number, cells = self._dialect.first
            if cells[-1] == str(rows - 1) and self._may_count_nodes(self._dialect.first):
                raise DataError(
                    f"{self.name}, line {number}: this may be an edge or the graph's size, since {rows - 1} is the "
                    f"number of rows below it. If it is the size, pass `--skip-rows {number}`; if an edge, --no-header."
                )

    def _may_count_nodes(self, first: Cells) -> bool:
        """Whether no id in the next rows is larger than the numbers that this one starts with."""
        counts = [int(cell) for cell in first[1][:-1] if is_integer(cell)]
        with closing(blocks_of(self._file, first[0], 1 << 16, self._dialect.quotes)) as blocks:
            block = self._with_separator(next(blocks))
        rows = records(decode(self.name, block.lines.start, block.data), self._dialect.delimiter, self._dialect.marks)
        ids = [int(cell) for _, cells in rows for cell in cells[:2] if is_integer(cell)]
        return bool(counts and ids) and max(ids) <= max(counts)

    def _check_line_breaks(self, lines: list[Line]) -> None:
        """In a file written without quoting, a stray quote would swallow the rows up to the next one."""
        numeric = [position for position, heading in enumerate(self.headings) if heading.kind == "integer"]

        def is_row(cells: list[str]) -> bool:
            fits = len(cells) == len(self.headings)
            return fits and all(is_number(cells[p]) or cells[p] in ("", *self._hints.missing) for p in numeric)

        rows = list(records(lines, self._dialect.delimiter, "", quotes=False))
        if self._hints.quotes is None and len(rows) > 1 and all(is_row(cells) for _, cells in rows):
            message = (
                f"a quoted cell runs on to line {lines[-1][0]}, but each of those lines may be a row. "
                "Pass --no-quotes if they are rows, or --quotes if they are one cell."
            )
            self.problems.add("such cells", [lines[0][0]], message)

    def _check_comment(self, line: Line) -> None:
        number, text = line[0], line[1].strip(BLANKS)
        doubtful = self._hashtags_possible and text[1:2].isalnum()
        if doubtful and any(len(row) == len(self.headings) for _, row in records([line], self._dialect.delimiter, "")):
            message = (
                f"{quoted(text)} may be a comment or a row. "
                f"Pass `--comment '{text[0]}'` to skip such lines, or `--comment ''` to read them."
            )
            self.problems.add("such lines", [number], message)

    def _bad_quotes(self, number: int, error: csv.Error) -> None:
        message = (
            f'a cell is too long or badly quoted ({error}). Within a quoted cell, write a quote as "". '
            "If quotes are part of the text, pass --no-quotes."
        )
        self.problems.add("badly quoted rows", [number], message)


def blocks_of(file: Input, skip: int, size: int, quotes: bool) -> Generator[Lines]:
    """The lines after the first `skip`, in blocks that do not end within a quoted cell."""
    first = 1
    with file.open() as stream:
        for data in line_blocks(stream, size):
            data = data.removeprefix(codecs.BOM_UTF8) if first == 1 else data
            data += _rest_of_row(stream) if quotes and quote_is_open(data) else b""
            lines = range(first, first + _count_lines(data))
            if first <= skip:
                data = b"".join(data.splitlines(keepends=True)[skip - first + 1 :])
                lines = range(min(skip + 1, lines.stop), lines.stop)
            first = lines.stop
            if data:
                yield Lines(data, lines)


def _rest_of_row(stream: IO[bytes]) -> bytes:
    """The lines up to the one that closes an open quote."""
    rest = bytearray()
    for line in line_blocks(stream, 1):
        rest += line
        if line.count(b'"') % 2 or len(rest) > _MAX_CELL_BYTES:
            break
    return bytes(rest)


def _count_lines(data: bytes) -> int:
    count = count_byte(data, b"\n")
    if b"\r" in data:
        codes = np.frombuffer(data, np.uint8)
        count += int(np.count_nonzero((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))))
    return count
