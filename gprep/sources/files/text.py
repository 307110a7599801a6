"""Delimited text. Arrow parses a clean block; any other is read row by row, which finds the lines at fault."""

import codecs
import csv
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gprep import progress
from gprep.engine.engine import MIN_BLOCK, Engine
from gprep.sources.blocks import line_blocks
from gprep.sources.files.cells import BLANKS
from gprep.sources.files.header import Hints
from gprep.sources.files.inputs import Input
from gprep.sources.files.layout import Layout, detect
from gprep.sources.files.problems import quoted
from gprep.sources.files.records import SPACES, Line, decode, records
from gprep.sources.files.table import R, Rows, Table

# Fixed, so that which parser reads a row does not depend on the budget.
BLOCK_BYTES = MIN_BLOCK
# A quote that is still open after this many blocks is taken for a stray one.
_MAX_JOINED = 4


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

    def map(self, task: Callable[[Rows], R], engine: Engine, text: Collection[int] = ()) -> Iterator[R]:
        types = [
            pa.string()
            if position in text or field.kind in ("text", "empty") or field.decimal == ","
            else pa.type_for_alias("int64" if field.kind == "integer" else "float64")
            for position, field in enumerate(self.fields)
        ]

        def work(block: _Block) -> tuple[list[R], int]:
            rows = self._parse_clean(block, types) or self._parse_rows(block)
            return [task(rows)] if len(rows.places) else [], len(block.data)

        with progress.track(f"Reading {self.name}", self._file.size) as advance:
            for results, size in engine.map(work, self._blocks(self._layout.skip, BLOCK_BYTES), local=True):
                advance(size)
                yield from results

    def _find_layout(self, file: Input, lines: Iterator[Line], hints: Hints) -> Layout:
        return detect(file.name, lines, hints)

    def _blocks(self, skip: int, size: int) -> Generator[_Block]:
        """The lines after the first `skip`, in blocks that do not end within a quoted cell."""
        first = 1
        with self._file.open() as stream:
            blocks = line_blocks(stream, size)
            for data in blocks:
                data = data.removeprefix(codecs.BOM_UTF8) if first == 1 else data
                for _ in range(_MAX_JOINED):
                    data += next(blocks, b"") if _quote_is_open(data) else b""
                lines = range(first, first + _count_lines(data))
                if first <= skip:
                    data = b"".join(data.splitlines(keepends=True)[skip - first + 1 :])
                    lines = range(min(skip + 1, lines.stop), lines.stop)
                first = lines.stop
                if data:
                    yield _Block(data, lines)

    def _parse_clean(self, block: _Block, types: list[pa.DataType]) -> Rows | None:
        """The block's rows, if each of its lines is one, and nothing in it needs more care than Arrow takes."""
        data, layout = block.data, self._layout
        awkward = [b"\t" if layout.separator == " " else b" "] if layout.delimiter == SPACES else []
        awkward += [b' "'] if b'"' in data and layout.separator != " " else []
        if any(text in data for text in awkward) or _quote_is_open(data):
            return None
        for attempt in (types, [pa.string()] * len(types)):
            with suppress(pa.ArrowInvalid):
                columns = self._read_csv(data, attempt)
                if len(columns[0]) == len(block.lines) and not self._has_odd_rows(columns):
                    return Rows(columns, block.lines)
                return None
        return None

    def _read_csv(self, data: bytes, types: list[pa.DataType]) -> list[pa.Array]:
        names = list(map(str, range(len(types))))
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=self._layout.separator),
            # Missing cells make the first attempt fail, and are dealt with as text.
            pyarrow.csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), null_values=[]),
        )
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        return [pc.utf8_trim(column, BLANKS) if column.type == pa.string() else column for column in columns]

    def _has_odd_rows(self, columns: list[pa.Array]) -> bool:
        """Whether some row may be a comment or blank, or has more spaces than one between its cells."""
        texts = [pc.equal(column, "") for column in columns if column.type == pa.string()]
        if self._layout.delimiter == SPACES and any(pc.any(empty).as_py() for empty in texts):
            return True
        if len(texts) == len(columns) and np.all([empty.to_numpy(False) for empty in texts], axis=0).any():
            return True
        first = columns[0]
        return first.type == pa.string() and any(pc.any(pc.starts_with(first, m)).as_py() for m in self._layout.marks)

    def _parse_rows(self, block: _Block) -> Rows:
        width, layout = len(self.fields), self._layout
        lines = decode(self.name, block.lines.start, block.data)
        cells: list[str] = []
        places = []
        for number, row in records(lines, layout.delimiter, layout.marks, self._check_comment, self._bad_quotes):
            if len(row) == width or (len(row) > width and not any(row[width:])):
                cells += row[:width]
                places.append(number)
            else:
                shown = quoted(layout.separator.join(row))
                message = f"{shown} has {len(row)} cell{'s' * (len(row) > 1)}; the other rows have {width}."
                self.problems.add("rows of the wrong length", [number], message)
        return Rows([pa.array(cells[position::width], pa.string()) for position in range(width)], np.array(places))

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


def _count(data: bytes, byte: bytes) -> int:
    """Like `data.count(byte)`, which is several times slower and holds the interpreter's lock."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte))) if byte in data else 0


def _count_lines(data: bytes) -> int:
    count = _count(data, b"\n") + (not data.endswith((b"\n", b"\r")))
    if b"\r" in data:
        codes = np.frombuffer(data, np.uint8)
        count += int(np.count_nonzero((codes[:-1] == 13) & (codes[1:] != 10))) + data.endswith(b"\r")
    return count


def _quote_is_open(data: bytes) -> bool:
    return _count(data, b'"') % 2 == 1
