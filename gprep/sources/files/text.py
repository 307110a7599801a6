"""Delimited text. A clean block is parsed whole; any other is read row by row, which finds the lines at fault."""

import codecs
import csv
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from gprep import progress
from gprep.engine.engine import MIN_BLOCK, Engine
from gprep.readers.blocks import line_blocks
from gprep.sources.files.cells import BLANKS
from gprep.sources.files.clean import count_byte, integer_columns, quote_is_open, typed_columns
from gprep.sources.files.header import Hints
from gprep.sources.files.inputs import Input
from gprep.sources.files.layout import Layout, detect
from gprep.sources.files.problems import quoted
from gprep.sources.files.records import Line, decode, is_comment, records
from gprep.sources.files.table import R, Rows, Table

# Fixed, so that which parser reads a row does not depend on the budget.
BLOCK_BYTES = MIN_BLOCK
# A quote that is still open after this many bytes is taken for a stray one.
_MAX_CELL_BYTES = 1 << 17
# A smaller file is read before Numba has loaded.
KERNEL_FROM_BYTES = 128 << 20
# In a smaller graph, an id equals the number of edges too often by chance.
_COUNTS_FROM_ROWS = 32


class _Block(NamedTuple):
    data: bytes
    lines: range


class Text(Table):
    def __init__(self, file: Input, hints: Hints) -> None:
        self._file, self._hints = file, hints
        with closing(self._blocks(hints.skip_rows or 0, 1 << 16)) as blocks:
            lines = (line for block in blocks for line in decode(file.name, block.lines.start, block.data))
            self._layout = self._find_layout(file, lines, hints)
        super().__init__(file.name, "line", self._layout.fields)
        self.warnings = self._layout.warnings
        if self._layout.first and not hints.of_nodes:
            number = self._layout.first[0]
            self.problems.advice[number] = f" If the line is a title or a header, pass --skip-rows {number}."

    def map(self, task: Callable[[Rows], R], engine: Engine, text: Collection[int] = ()) -> Iterator[R]:
        types = [
            pa.string()
            if position in text or field.kind in ("text", "empty") or field.decimal == ","
            else pa.type_for_alias("int64" if field.kind == "integer" else "float64")
            for position, field in enumerate(self.fields)
        ]

        kernel = set(types) == {pa.int64()} and self._file.path.stat().st_size >= KERNEL_FROM_BYTES

        def work(block: _Block) -> tuple[list[R], int, int]:
            whole = block.data, len(block.lines), self._layout
            columns = (integer_columns(*whole) if kernel else None) or typed_columns(*whole, types)
            rows = Rows(columns, block.lines) if columns else self._parse_rows(block)
            return [task(rows)] if len(rows.places) else [], len(rows.places), len(block.data)

        total = 0
        with progress.track(f"Reading {self.name}", self._file.size) as advance:
            for results, count, size in engine.map(work, self._blocks(self._layout.skip, BLOCK_BYTES), local=True):
                advance(size)
                total += count
                yield from results
        self._check_first_row(total)

    def _find_layout(self, file: Input, lines: Iterator[Line], hints: Hints) -> Layout:
        return detect(file.name, lines, hints)

    def _blocks(self, skip: int, size: int) -> Generator[_Block]:
        """The lines after the first `skip`, in blocks that do not end within a quoted cell."""
        first = 1
        with self._file.open() as stream:
            for data in line_blocks(stream, size):
                data = data.removeprefix(codecs.BOM_UTF8) if first == 1 else data
                data += _rest_of_row(stream) if quote_is_open(data) else b""
                lines = range(first, first + _count_lines(data))
                if first <= skip:
                    data = b"".join(data.splitlines(keepends=True)[skip - first + 1 :])
                    lines = range(min(skip + 1, lines.stop), lines.stop)
                first = lines.stop
                if data:
                    yield _Block(data, lines)

    def _parse_rows(self, block: _Block) -> Rows:
        width, layout = len(self.fields), self._layout
        lines = decode(self.name, block.lines.start, block.data)
        cells: list[str] = []
        places = []
        for number, row in records(lines, layout.delimiter, layout.marks, self._check_comment, self._bad_quotes):
            if len(row) == width or (len(row) > width and not any(row[width:])):
                cells += row[:width]
                places.append(number)
            elif len(row) > 1 or not is_comment(row[0], layout.marks):  # Spreadsheets put comments in quotes.
                shown = quoted(layout.separator.join(row))
                message = f"{shown} has {len(row)} cell{'s' * (len(row) > 1)}; the other rows have {width}."
                self.problems.add("rows of the wrong length", [number], message)
        return Rows([pa.array(cells[position::width], pa.string()) for position in range(width)], np.array(places))

    def _check_first_row(self, rows: int) -> None:
        """Some formats begin with the numbers of nodes and edges, which look just like an edge."""
        if self._layout.first and not self._hints.of_nodes and self._hints.header is None and rows >= _COUNTS_FROM_ROWS:
            number, cells = self._layout.first
            if cells[-1] == str(rows - 1):
                self.warnings.append(
                    f"{self.name}: took line {number} for an edge, but {rows - 1} is also the number of rows below it. "
                    f"If it gives the graph's size, pass --skip-rows {number}; if not, --no-header."
                )

    def _check_comment(self, line: Line) -> None:
        """Where rows start with text, one that starts with a hashtag looks just like a comment."""
        number, text = line[0], line[1].strip(BLANKS)
        doubtful = self._hints.comment is None and self.fields[0].kind == "text" and text[1:2].isalnum()
        if doubtful and any(len(row) == len(self.fields) for _, row in records([line], self._layout.delimiter, "")):
            message = (
                f"{quoted(text)} may be a comment or a row. "
                f"Pass --comment '{text[0]}' to skip such lines, or --comment '' to read them."
            )
            self.problems.add("such lines", [number], message)

    def _bad_quotes(self, number: int, error: csv.Error) -> None:
        message = f'a cell is too long or badly quoted ({error}). Within a quoted cell, write a quote as "".'
        self.problems.add("badly quoted rows", [number], message)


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
        count += int(np.count_nonzero((codes[:-1] == 13) & (codes[1:] != 10)))
    return count
