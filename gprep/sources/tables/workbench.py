"""Columns in a stage's scratch folder, and the few things that are done to them before they are published."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, pairwise
from typing import Any, TypeVar

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import Array, Column, Ids, Split
from gprep.format.paths import group_path, split_path
from gprep.format.writer import ColumnWriter
from gprep.model.indexing import spans
from gprep.model.names import ORIGINAL_ID, Group
from gprep.model.packed import Encoding, Packed, blank, concat, pack
from gprep.progress import log
from gprep.readers.cells import FLOAT64_EXACT
from gprep.readers.table import Table

R = TypeVar("R")

NO_CODE = -1
# Moving a ragged row takes an index for every byte of it.
_RAGGED_COST = 16
_INDEX_BYTES = 32


def dense(dtype: Any) -> Encoding:
    return Encoding("dense", np.dtype(dtype).name)


class Misread(Exception):
    """A column has turned out not to be what its first rows suggested, so the tables must be read again."""

    def __init__(self, table: Table, position: int) -> None:
        super().__init__(table.name, table.title(position))


class Workbench:
    """`inputs` keeps the files that have been opened, since a pipe can be read only once."""

    def __init__(self, draft: Draft, engine: Engine) -> None:
        self.draft, self.engine = draft, engine
        self._aside, self._names = draft.aside("columns"), count()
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
        return self._aside.column(None, str(next(self._names)), encoding)

    def store(self, blocks: Iterable[Packed], encoding: Encoding) -> Column:
        writer = self.writer(encoding)
        for rows in blocks:
            writer.append(rows)
        return writer.close()

    def put(self, values: np.ndarray) -> Column:
        rows = pack(values)
        return self.store([rows], rows.encoding)

    def reader(self, column: Column) -> ColumnReader:
        return self._aside.attribute(column)

    def values(self, column: Column, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Rows of a dense column: all, by default."""
        return self.reader(column).read(start, column.shape[0] if stop is None else stop).arrays["values"]

    def blocks(self, reader: ColumnReader) -> Iterator[Packed]:
        return (reader.read(*span) for span in row_blocks([reader], len(reader), self.engine.block_bytes))

    def copy(self, column: Column) -> Column:
        return self.store(self.blocks(self.reader(column)), column.encoding)

    def changed(self, column: Column, change: Callable[[np.ndarray], np.ndarray], encoding: Encoding) -> Column:
        """A column of integers with `change` applied to each block. The old one is gone."""
        blocks = spans(column.shape[0], self.engine.block_rows(np.int64().itemsize))
        results = self.engine.map(
            lambda span: pack(change(self.values(column, *span)).astype(encoding.dtype, copy=False)), blocks, local=True
        )
        result = self.store(results, encoding)
        self.discard(column)
        return result

    def gather(self, column: Column, rows: np.ndarray | None, length: int, filler: Packed) -> Column:
        """`length` rows: `column[rows]`, or the column itself if `rows` is None. -1 and the rest get `filler`."""
        if rows is None and length == column.shape[0]:
            return column
        source = self.reader(column)
        picked = self.blocks(source) if rows is None else self._picked(source, rows[:length], filler)
        writer = self.writer(column.encoding)
        for block in picked:
            writer.append(block)
        for block in self.repeated(filler, length - writer.rows):
            writer.append(block)
        self.discard(column)
        return writer.close()

    def repeated(self, row: Packed, times: int) -> Iterator[Packed]:
        size = _INDEX_BYTES + _RAGGED_COST * sum(array.nbytes for array in row.arrays.values())
        return (
            row.take(np.zeros(stop - start, np.int64)) for start, stop in spans(times, self.engine.block_rows(size))
        )

    def deal(self, columns: Sequence[Column], piles_of: Callable[[int, int], np.ndarray]) -> dict[int, list[Column]]:
        """The rows of `columns` in piles, by the numbers that `piles_of(start, stop)` gives. Pile -1 is thrown away."""
        readers = list(map(self.reader, columns))
        limit = self.engine.block_bytes / (_RAGGED_COST if any(r.encoding.ragged for r in readers) else 1)

        def sort(span: tuple[int, int]) -> dict[int, list[Packed]]:
            piles, blocks = piles_of(*span), [reader.read(*span) for reader in readers]
            order = np.argsort(piles, kind="stable")
            runs = np.split(order, np.flatnonzero(np.diff(piles[order])) + 1)
            return {int(piles[run[0]]): [block.take(run) for block in blocks] for run in runs if piles[run[0]] >= 0}

        writers: dict[int, list[ColumnWriter]] = {}
        for dealt in self.engine.map(sort, row_blocks(readers, len(readers[0]), limit, _INDEX_BYTES), local=True):
            for pile, blocks in dealt.items():
                if pile not in writers:
                    writers[pile] = [self.writer(column.encoding) for column in columns]
                for writer, block in zip(writers[pile], blocks, strict=True):
                    writer.append(block)
        for column in columns:
            self.discard(column)
        return {pile: [writer.close() for writer in writers[pile]] for pile in sorted(writers)}

    def discard(self, column: Column) -> None:
        for array in column.arrays.values():
            (self._aside.folder / array.parts[0].path).unlink()

    def publish(self, group: Group, columns: dict[str, Column]) -> dict[str, Column]:
        """Move attributes into the dataset."""
        return {name: self._moved(column, group_path(group, name)) for name, column in columns.items()}

    def publish_ends(self, group: Group, src: Column, dst: Column) -> dict[str, Array]:
        ends = {"src": src, "dst": dst}
        return {side: self._move(end.arrays["values"], f"{group_path(group, side)}.npy") for side, end in ends.items()}

    def publish_split(self, scheme: str, name: str, field: str | None, ids: Ids | None, column: Column) -> Split:
        moved = self._moved(column, split_path(scheme, name, field))
        return Split(scheme=scheme, name=name, field=field, ids=ids, column=moved)

    def _moved(self, column: Column, stem: str) -> Column:
        arrays = {name: self._move(array, f"{stem}.{name}.npy") for name, array in column.arrays.items()}
        return structs.replace(column, arrays=arrays)

    def _move(self, array: Array, path: str) -> Array:
        (part,), target = array.parts, self.draft.folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        (self._aside.folder / part.path).rename(target)
        return structs.replace(array, parts=(structs.replace(part, path=path),))

    def _picked(self, source: ColumnReader, rows: np.ndarray, filler: Packed) -> Iterator[Packed]:
        """`source[rows]`, with one scan of the source for each part that fits in memory."""
        cost = _RAGGED_COST if source.encoding.ragged else 1
        blocks = list(row_blocks([source], len(source), self.engine.block_bytes / cost))
        for start, stop in self._parts(source, rows, self.engine.budget / 6 / cost):
            wanted, places = np.unique(rows[start:stop], return_inverse=True)
            found = [filler] if wanted[0] < 0 else []
            for low, high in blocks:
                if (ids := wanted[slice(*np.searchsorted(wanted, (low, high)))]).size:
                    found.append(source.read(low, high).take(ids - low))
            yield concat(found).take(places)

    def _parts(self, source: ColumnReader, rows: np.ndarray, limit: float) -> list[tuple[int, int]]:
        """Runs of `rows` that take about `limit` bytes each."""
        if source.offsets is None or not len(source) or not len(rows):
            return spans(len(rows), max(1, int(limit / (source.row_bytes + _INDEX_BYTES))))
        entry_bytes = sum(array.row_bytes for array in source.arrays.values())
        sizes = np.diff(source.offsets.read(0, len(source) + 1))[rows] * entry_bytes + _INDEX_BYTES
        cuts = [0, *(np.flatnonzero(np.diff(np.cumsum(sizes) // int(limit))) + 1).tolist(), len(rows)]
        return list(pairwise(cuts))


def with_gaps(name: str, column: ColumnReader, bench: Workbench) -> Encoding:
    """What holds these rows beside missing ones. Since 0 would pass for a value, integers become floats if they fit."""
    encoding = column.encoding
    coded = encoding.categories or name in ("label", "time", "feat", ORIGINAL_ID)
    if encoding.kind != "dense" or np.dtype(encoding.dtype).kind == "f" or coded:
        return encoding
    fits = not any((np.abs(rows.arrays["values"]) > FLOAT64_EXACT).any() for rows in bench.blocks(column))
    return encoding._replace(dtype="float64") if fits else encoding


def filler(name: str, encoding: Encoding, number: float = 0) -> Packed:
    """The row of a node that has none: `number` for floats, but never a label or category that could be a real one."""
    row = blank(encoding, 1)
    if encoding.kind == "dense":
        values = row.arrays["values"]
        if values.dtype.kind == "f":
            values[:] = np.nan if name == "label" else number
        elif values.dtype.kind == "i" and (name == "label" or encoding.categories):
            values[:] = NO_CODE
    return row
