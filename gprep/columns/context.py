"""Columns in a stage's scratch folder, and the few things that are done to them before they are published."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.categories import Categories
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.folder import Folder
from gprep.format.manifest import Column, Span
from gprep.format.paths import split_path, task_path
from gprep.format.writer import ColumnWriter
from gprep.model.indexing import spans
from gprep.model.meaning import NO_TIME
from gprep.model.names import ORIGINAL_ID, Group
from gprep.model.packed import Encoding, Packed, blank, pack
from gprep.model.times import TIME
from gprep.ops.labels import has_negative_labels
from gprep.ops.rows import filter_rows, read_blocks, repeat_row, split_rows, take_rows
from gprep.progress import log
from gprep.readers.cells import FLOAT64_EXACT
from gprep.readers.table import Table

R = TypeVar("R")

NO_CODE = -1
NANOSECONDS = "_nanoseconds"
"""Ends the name of the attribute with what a time has below a microsecond. Without one, that is 0."""


def dense(dtype: Any) -> Encoding:
    return Encoding("dense", np.dtype(dtype).name)


class Misread(Exception):
    """A column has turned out not to be what its first rows suggested, so the tables must be read again."""

    def __init__(self, table: Table, position: int) -> None:
        super().__init__(table.name, table.title(position))


class Context:
    """`inputs` keeps the files that have been opened, since a pipe can be read only once."""

    def __init__(self, draft: Draft, engine: Engine) -> None:
        self.draft, self.engine = draft, engine
        self.temporary, self._names = (
            draft.temporary(Path(tempfile.mkdtemp("-columns", dir=draft.scratch)).name),
            count(),
        )
        self.inputs: dict[tuple[str, str | None], Any] = {}
        self._misread: set[tuple[str, ...]] = set()
        self._said: set[str] = set()

    def warn(self, message: str) -> None:
        self.draft.warnings.append(message)

    def say(self, message: str) -> None:
        """Log it once, however often the tables are read."""
        if message not in self._said:
            self._said.add(message)
            log.info("%s", message)

    def reading(self, read: Callable[[], R]) -> R:
        """What `read` gives once it no longer raises `Misread`. It asks `was_misread` what the last tries found."""
        while True:
            try:
                return read()
            except Misread as found:
                self._misread.add(found.args)
                self.draft.warnings.clear()
                self.draft.report.clear()

    def was_misread(self, table: Table, position: int) -> bool:
        return Misread(table, position).args in self._misread

    def writer(self, encoding: Encoding) -> ColumnWriter:
        return self.temporary.column(None, str(next(self._names)), encoding)

    def store(self, blocks: Iterable[Packed], encoding: Encoding) -> Column:
        writer = self.writer(encoding)
        for rows in blocks:
            writer.append(rows)
        return writer.close()

    def put(self, values: np.ndarray) -> Column:
        rows = pack(values)
        return self.store([rows], rows.encoding)

    def reader(self, column: Column) -> ColumnReader:
        return self.temporary.attribute(column)

    def categories(self, names: Column) -> Sequence[str]:
        """A column of distinct text as the names of codes."""
        return Categories(Folder(self.temporary.folder), names) if names.shape[0] else ()

    def values(self, column: Column, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Rows of a dense column: all, by default."""
        return self.reader(column).read(start, column.shape[0] if stop is None else stop).arrays["values"]

    def blocks(self, reader: ColumnReader) -> Iterator[Packed]:
        return read_blocks(reader, self.engine)

    def copy(self, column: Column) -> Column:
        return self.store(self.blocks(self.reader(column)), column.encoding)

    def map_values(self, column: Column, change: Callable[[np.ndarray], np.ndarray], encoding: Encoding) -> Column:
        """A column of integers with `change` applied to each block. The old one is gone."""
        blocks = spans(column.shape[0], self.engine.block_rows(np.int64().itemsize))
        results = self.engine.map(
            lambda span: pack(change(self.values(column, *span)).astype(encoding.dtype, copy=False)), blocks, local=True
        )
        result = self.store(results, encoding)
        self.discard(column)
        return result

    def take_rows(self, column: Column, ids: np.ndarray | None, length: int, filler: Packed) -> Column:
        """`length` rows: `column[ids]`, or the column itself if `ids` is None. -1 and the rest get `filler`."""
        if ids is None and length == column.shape[0]:
            return column
        reader = self.reader(column)
        if ids is None:
            taken, lacking = self.blocks(reader), length - len(reader)
        else:
            taken, lacking = take_rows(reader, ids[:length], filler, self.engine), length - len(ids)
        result = self.store(chain(taken, repeat_row(filler, lacking, self.engine)), column.encoding)
        self.discard(column)
        return result

    def filter_rows(self, columns: Sequence[Column], keep: Callable[[Span], np.ndarray]) -> list[Column]:
        """The rows for which `keep(span)` is true. The old columns are gone."""
        writers = [self.writer(column.encoding) for column in columns]
        for block in filter_rows(list(map(self.reader, columns)), keep, self.engine, local=True):
            for writer, rows in zip(writers, block.rows, strict=True):
                writer.append(rows)
        for column in columns:
            self.discard(column)
        return [writer.close() for writer in writers]

    def split_rows(self, columns: Sequence[Column], parts_of: Callable[[Span], np.ndarray]) -> dict[int, list[Column]]:
        """The columns of each part but -1 that `parts_of(span)` gives a row. The old ones are gone."""
        writers: dict[int, list[ColumnWriter]] = {}
        for block in split_rows(list(map(self.reader, columns)), parts_of, self.engine):
            for part, pieces in block.items():
                if part not in writers:
                    writers[part] = [self.writer(column.encoding) for column in columns]
                for writer, rows in zip(writers[part], pieces, strict=True):
                    writer.append(rows)
        for column in columns:
            self.discard(column)
        return {part: [writer.close() for writer in writers[part]] for part in sorted(writers)}

    def discard(self, column: Column) -> None:
        self.temporary.remove(column)

    def publish(self, group: Group, columns: dict[str, Column]) -> dict[str, Column]:
        """Move attributes into the dataset."""
        return {
            name: self.draft.move_column(column, self.temporary, self.draft.path_of(group, name))
            for name, column in columns.items()
        }

    def publish_split(self, scheme: str, name: str, field: str | None, column: Column) -> Column:
        return self.draft.move_column(column, self.temporary, split_path(scheme, name, field))

    def publish_task(self, task: str, split: str, columns: dict[str, Column]) -> dict[str, Column]:
        return {
            name: self.draft.move_column(column, self.temporary, f"{task_path(task, split)}.{name}")
            for name, column in columns.items()
        }


def with_gaps(name: str, column: ColumnReader, context: Context) -> Encoding:
    """What holds these rows beside missing ones. Since 0 would pass for a value, integers become floats if they fit."""
    encoding = column.encoding
    if is_time(name, encoding):
        return encoding._replace(dtype="int64", time=encoding.time or "numbers")
    if name == "label" and encoding.kind == "dense" and np.dtype(encoding.dtype).kind in "bu":
        return encoding._replace(dtype="int64")
    is_class = name == "label" and encoding.kind == "dense" and not has_negative_labels(column, context.engine)
    coded = encoding.categories or is_class or name in ("feat", ORIGINAL_ID) or name.endswith(NANOSECONDS)
    if encoding.kind != "dense" or np.dtype(encoding.dtype).kind == "f" or coded:
        return encoding
    fits = not any((np.abs(rows.arrays["values"]) > FLOAT64_EXACT).any() for rows in context.blocks(column))
    return encoding._replace(dtype="float64") if fits else encoding


def is_time(name: str, encoding: Encoding) -> bool:
    """Whether these are integer times, so that `NO_TIME` marks a row with none."""
    if encoding.kind != "dense" or encoding.categories or np.dtype(encoding.dtype).kind not in "iu":
        return False
    return name == TIME or encoding.time in ("dates", "numbers")


def filler(name: str, encoding: Encoding, number: float = 0) -> Packed:
    """The row of a node that has none: `number` for floats, but never a label, category or time that could be real."""
    row = blank(encoding, 1)
    if encoding.kind == "dense":
        values = row.arrays["values"]
        if values.dtype.kind == "f":
            values[:] = np.nan if name in ("label", TIME) else number
        elif values.dtype == np.int64 and is_time(name, encoding):
            values[:] = NO_TIME
        elif values.dtype.kind == "i" and (name == "label" or encoding.categories):
            values[:] = NO_CODE
    return row
