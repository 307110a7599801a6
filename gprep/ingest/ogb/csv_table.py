"""A `.csv.gz` file of OGB's: inflated as a stream, and parsed in blocks on all threads."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from typing import IO, Any

import numpy as np
from isal import igzip, igzip_lib

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.ingest.ogb.tables import NotIntegers, whole_numbers
from gprep.ingest.ogb.tree import Tree
from gprep.model.names import Side
from gprep.progress import track
from gprep.readers.blocks import MAX_LINE_BYTES, unjoined_blocks
from gprep.readers.inflate import ParallelGzip, spare_workers
from gprep.readers.sniff import what_instead
from gprep.readers.text.cascade import BadLine, parse_block

# Text of this size, with the numbers in it, stays in a core's cache.
_TEXT_BYTES = 2 << 20
_MAX_HEADER_LINES = 1 << 16

Texts = Iterator[tuple[bytes, bytes]]


class CsvTable:
    """Numbers, as int64 if all are integers and otherwise as `float_dtype`.

    With `column`, the file has a header and only that column counts.
    """

    def __init__(
        self, tree: Tree, name: str, engine: Engine, float_dtype: Any = np.float32, column: int | None = None
    ) -> None:
        self.name = tree.need(name)
        self._tree, self._engine, self._float_dtype, self._column = tree, engine, float_dtype, column
        self._blank_is_row = False

    def place(self, row: int) -> str:
        row += self._column is not None
        lines = 0
        for text in map(b"".join, self._texts()):
            filled = [
                number for number, line in enumerate(text.split(b"\n")[:-1]) if self._blank_is_row or line.strip()
            ]
            if row < len(filled):
                return f"{self.name}, line {lines + filled[row] + 1}"
            row, lines = row - len(filled), lines + text.count(b"\n")
        return f"{self.name}, line {lines + 1}"

    def least_row_bytes(self) -> int:
        return 4 * self._width

    def ids(self) -> Iterator[np.ndarray]:
        return (block[:, self._column or 0] for block in self._integers(1 if self._column is None else self._width))

    def ends(self) -> Iterator[dict[Side, np.ndarray]]:
        return ({"src": block[:, 0], "dst": block[:, 1]} for block in self._integers(2))

    def values(self, rows: int, floats: bool) -> Iterator[np.ndarray]:
        # A missing value in a file of one column is a blank line.
        self._blank_is_row = self._width == 1
        dtype = self._float_dtype if floats or b"." in self._first_line else np.int64
        yield np.empty((0, self._width), dtype)
        texts = _without_surplus_blanks(self._texts(), rows) if self._blank_is_row else self._texts()
        for block in self._parse(texts, self._width, dtype):
            if block.dtype != dtype:
                raise NotIntegers
            yield block

    def rows_of_text(self, limit: int | None = _MAX_HEADER_LINES) -> Iterator[list[str]]:
        """The first rows, all if `limit` is None, as cells of text."""
        with self._open() as stream:
            reader = csv.reader(io.TextIOWrapper(stream, "utf-8-sig", newline=""))
            try:
                yield from islice(reader, limit)
            except (csv.Error, UnicodeDecodeError) as error:
                raise DataError(f"{self.name}, line {reader.line_num + 1}: {error}.") from error

    @cached_property
    def _first_line(self) -> bytes:
        with self._open() as stream:
            lines = islice(iter(partial(stream.readline, MAX_LINE_BYTES), b""), _MAX_HEADER_LINES)
            return next((line.splitlines()[0] for line in lines if line.strip()), b"")

    @property
    def _width(self) -> int:
        return self._first_line.count(b",") + 1

    def _integers(self, width: int) -> Iterator[np.ndarray]:
        rows = 0
        for block in self._parse(self._texts(skip_header=self._column is not None), width, np.int64):
            yield whole_numbers(block, self, rows)
            rows += len(block)

    def _parse(self, texts: Texts, width: int, dtype: Any) -> Iterator[np.ndarray]:
        rows = 0
        try:
            task = partial(parse_block, width=width, dtype=dtype, blank_is_row=self._blank_is_row)
            for block in self._engine.map(task, texts, local=True):
                yield block
                rows += len(block)
        except BadLine as bad:
            raise DataError(f"{self.place(rows + bad.row)}: {bad}") from bad

    def _texts(self, skip_header: bool = False) -> Texts:
        return self._engine.own(self._read_texts(skip_header))

    def _read_texts(self, skip_header: bool) -> Texts:
        size = 0
        with self._open_whole() as stream, track(self.name, None) as advance:
            if skip_header:
                stream.readline(MAX_LINE_BYTES)
            blocks = unjoined_blocks(stream, min(_TEXT_BYTES, self._engine.block_bytes // 4 + 1))
            with self._engine.ahead(blocks) as texts:
                for text in texts:
                    length = sum(map(len, text))
                    if (size := size + length) > self._tree.limit:
                        raise self._tree.too_large(self.name)
                    advance(length)
                    yield text

    @contextmanager
    def _open_whole(self) -> Iterator[IO[bytes]]:
        """For reading all of it: on many cores, if there are some to spare."""
        workers, scratch = spare_workers(self._engine, self._tree.sizes[self.name]), self._engine.scratch
        with self._open() as serial:
            if not workers or scratch is None:
                yield serial
                return
            path = self._tree.on_disk(self.name, scratch, self._engine)
            with io.BufferedReader(ParallelGzip(path, workers, serial)) as stream:
                yield stream

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self._tree.open(self.name) as file:
            start = file.peek(200)  # type: ignore[attr-defined]
            if start and not start.startswith(b"\x1f\x8b"):
                raise DataError(f"{self.name}, line 1: the file is {what_instead(start, 'compressed with gzip')}.")
            try:
                yield igzip.IGzipFile(fileobj=file)
            except (EOFError, igzip.BadGzipFile, igzip_lib.IsalError) as error:
                problem = "truncated" if isinstance(error, EOFError) else f"damaged ({error})"
                raise DataError(f"{self.name}, line {self._readable_lines() + 1}: the file is {problem}.") from error

    def _readable_lines(self) -> int:
        lines = 0
        with self._tree.open(self.name) as file, igzip.IGzipFile(fileobj=file) as stream:
            try:
                while text := stream.read1(1 << 12):
                    lines += text.count(b"\n")
            except (EOFError, igzip.BadGzipFile, igzip_lib.IsalError):
                pass
        return lines


class TokenTable(CsvTable):
    """A list of words on each line, as ogbg-code2's labels are."""

    def values(self, rows: int, floats: bool) -> Iterator[np.ndarray]:
        self._blank_is_row = True
        lines = (cells[0].split(" ") if cells else [] for cells in self.rows_of_text(None))
        while block := list(islice(lines, 1 << 14)):
            yield np.fromiter(block, object, len(block))


def _without_surplus_blanks(texts: Texts, rows: int) -> Texts:
    """Drop the blank lines that follow the `rows` that are expected."""
    for text in map(b"".join, texts):
        lines = text.count(b"\n")
        if lines > rows:
            filled = text.rstrip()
            filled += b"\n" if filled else b""
            text = filled + b"\n" * (rows - filled.count(b"\n"))
        rows = max(rows - lines, 0)
        yield text, b""
