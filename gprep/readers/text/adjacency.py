"""Adjacency lists: each line has a source and then its destinations."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep import progress
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.readers.buffers import from_int64
from gprep.readers.cells import is_integer
from gprep.readers.inputs import Input
from gprep.readers.problems import quoted
from gprep.readers.table import Heading, Reading, RowBlock, Table, Wanted
from gprep.readers.text.delimited import BLOCK_BYTES, Lines, blocks_of
from gprep.readers.text.dialect import COMMENT_MARKS
from gprep.readers.text.header import Hints
from gprep.readers.text.records import SPACES, Line, decode, is_comment

# Between integers, any of these separates, as in "1: 2, 3".
_AROUND_INTEGERS = " \t,;:|"
_LINE_FEED = ord("\n")


class Adjacency(Table):
    """A row for each edge or, if `lone`, for each line that lists none."""

    def __init__(self, file: Input, hints: Hints, lone: bool = False) -> None:
        if hints.delimiter and len(hints.delimiter) > 1:
            raise UsageError("With --adjacency, --delimiter is one character.")
        self._file, self._hints, self._lone = file, hints, lone
        self._marks = COMMENT_MARKS if hints.comment is None else hints.comment
        self._skip, self._has_lone_sources = hints.skip_rows or 0, False
        with closing(blocks_of(file, self._skip, 1 << 16, quotes=False)) as blocks:
            block = next(blocks, Lines(b"", range(0)))
        lines = [line for line in decode(file.name, block.lines.start, block.data) if self._has_ids(line)]
        if hints.header and lines:
            self._skip = lines.pop(0)[0]
        numeric = [line for line in lines if all(map(is_integer, _integer_cells(line[1])))]
        are_integers = 2 * len(numeric) >= len(lines) and bool(numeric)
        self._separators = _AROUND_INTEGERS if are_integers else _separators_of(lines, hints.delimiter)
        super().__init__(file.name, "line", [Heading(None, "integer" if are_integers else "text", ".")] * 2)
        self.is_empty = not lines
        if are_integers and hints.header is None and (titles := [line for line in lines if line < numeric[0]]):
            self._skip_titles(titles)

    def lone_sources(self) -> list[Table]:
        return [Adjacency(self._file, self._hints, lone=True)] if self._has_lone_sources else []

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        with progress.track(f"Reading {self.name}", self._file.size) as advance:
            for block in blocks_of(self._file, self._skip, BLOCK_BYTES, quotes=False):
                advance(len(block.data))
                yield partial(self._parse, block, bool(wanted.spelled))

    def _has_ids(self, line: Line) -> bool:
        return bool(_integer_cells(line[1])) and not is_comment(line[1], self._marks)

    def _skip_titles(self, titles: list[Line]) -> None:
        """A line that starts with an id is a row, if a bad one."""
        if not any(is_integer(_integer_cells(text)[0]) for _, text in titles):
            self._skip, text = titles[-1][0], quoted(titles[0][1].strip())
            self.warnings.append(f"{self.name}: took line {titles[0][0]} for a title and skipped it: {text}.")

    def _parse(self, block: Lines, spelled: bool) -> RowBlock:
        data = block.data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block.data else block.data
        if not data.isascii() or any(mark.encode() in data for mark in self._marks):
            lines = decode(self.name, block.lines.start, data)
            data = "".join("\n" if is_comment(line, self._marks) else line for _, line in lines).encode()
        text = np.frombuffer(b"\n" + data, np.uint8)
        is_gap = text == _LINE_FEED
        line_ends = np.flatnonzero(is_gap)
        for separator in self._separators.encode():
            is_gap |= text == separator
        starts = np.flatnonzero(is_gap[:-1] & ~is_gap[1:]) + 1
        # The position among the cells of each line's first, and the number of destinations that follow it.
        bounds = np.searchsorted(starts, line_ends)
        firsts, degrees = bounds[:-1], np.diff(bounds) - 1
        numbers = np.arange(len(firsts)) + block.lines.start
        if not degrees.all():
            self._has_lone_sources = True
        elif self._lone:
            return RowBlock(self, self.headings, [], range(0))
        cells = self._cells(text, is_gap, starts, numbers, bounds, spelled)
        if self._lone:
            sources = cells.take(from_int64(firsts[degrees == 0]))
            return RowBlock(self, self.headings, [sources, sources], numbers[degrees == 0])
        counts, is_dst = np.maximum(degrees, 0), np.ones(len(starts), bool)
        is_dst[firsts[degrees >= 0]] = False
        columns = [cells.take(from_int64(places)) for places in (np.repeat(firsts, counts), np.flatnonzero(is_dst))]
        return RowBlock(self, self.headings, columns, np.repeat(numbers, counts))

    def _cells(
        self,
        text: np.ndarray,
        is_gap: np.ndarray,
        starts: np.ndarray,
        numbers: np.ndarray,
        bounds: np.ndarray,
        spelled: bool,
    ) -> pa.Array:
        """All ids of a block: as integers if they are plain ones, and otherwise as text."""
        lengths = np.flatnonzero(~is_gap[:-1] & is_gap[1:]) + 1 - starts
        buffers = [None, pa.py_buffer(np.append(0, np.cumsum(lengths))), pa.py_buffer(text.compress(~is_gap))]
        cells = pa.Array.from_buffers(pa.large_string(), len(starts), buffers)
        if not spelled and not ((text[starts] == ord("0")) & (lengths > 1)).any():
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.int64())
        cells = pc.utf8_trim_whitespace(cells)
        if self._hints.quotes is False or not (opens := pc.starts_with(cells, '"')).true_count:
            return cells
        if (broken := np.flatnonzero(pc.and_not(opens, pc.ends_with(cells, '"')))).size:
            line = numbers[np.searchsorted(bounds, broken[0], side="right") - 1]
            raise DataError(
                f"{self.name}, line {line}: a quoted id holds the delimiter, which adjacency lists cannot have. "
                "Choose another with --delimiter, or pass --no-quotes if quotes are part of the ids."
            )
        return pc.if_else(opens, pc.utf8_slice_codeunits(cells, 1, -1), cells)


def _integer_cells(line: str) -> list[str]:
    return re.findall(f'[^{_AROUND_INTEGERS}"\r\n]+', line)


def _separators_of(lines: list[Line], given: str | None) -> str:
    """Names may hold spaces, so any other delimiter goes first."""
    found = given or next((mark for mark in "\t,;" if 2 * sum(mark in text for _, text in lines) > len(lines)), SPACES)
    return " \t" if found == SPACES else found
