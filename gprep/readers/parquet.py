"""Parquet files, and tables that are in memory already."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gprep.engine.engine import Engine, Work
from gprep.errors import DataError
from gprep.model.indexing import spans
from gprep.readers import cells
from gprep.readers.arrow_columns import ArrowColumn, columns_of
from gprep.readers.inputs import Input
from gprep.readers.table import WIDE, Heading, Reading, RowBlock, Table, TypedTable, Wanted

_SAMPLE_ROWS = 64
# What a task makes of a row is a few times its size.
_EXPANSION = 4
_NUMBER_BYTES = 8
# A row group of up to this many blocks is decoded whole by one task, so that all threads decode.
_BLOCKS_AT_ONCE = 16
# Each column of a block takes some calls, so a wide file's blocks have this many rows if the budget allows.
_LEAST_ROWS = 256


class ParquetTable(Table):
    """If the file has the schema of `like`, its first rows are not looked at."""

    def __init__(self, file: Input, like: Table | None = None) -> None:
        self._file = file
        with self._open() as parquet:
            self.schema: pa.Schema = parquet.schema_arrow
            self.count: int = parquet.metadata.num_rows
            # The columns' metadata would tell more, but Arrow aborts the process if asked for some that is damaged.
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            self._groups = [(group.num_rows, group.total_byte_size) for group in groups]
            names = self.schema.names
            # Arrow selects by name, and takes a point for the way into a struct.
            self._selects_by_name = len(set(names)) == len(names) and not any("." in name for name in names)
            self._columns = columns_of(self.schema, self.count)
            if isinstance(like, ParquetTable) and self._has_columns_of(like):
                headings, self._row_bytes = like.headings, like.row_bytes
            else:
                headings, self._row_bytes = _describe(self._columns, self._sample(parquet))
        super().__init__(file.name, "row", headings)
        self.is_empty = not self.count

    def _sample(self, parquet: pq.ParquetFile) -> Any:
        """The first rows."""
        if not self.count:
            return self.schema.empty_table()
        pieces = [next(parquet.iter_batches(_SAMPLE_ROWS, None, names, False), None) for names in self._pieces()]
        if any(piece is None for piece in pieces):
            raise DataError(f"{self._file.name} cannot be read: it declares {self.count:,} rows, but has none.")
        return _joined(pieces)

    def _pieces(self, chosen: list[str] | None = None) -> list[list[str] | None]:
        """The chosen columns, a few at a time if they can be named, since Arrow takes buffers for each."""
        names = self.schema.names if chosen is None else chosen
        return (
            [names[start:stop] for start, stop in spans(len(names), WIDE)]
            if self._selects_by_name and names
            else [chosen]
        )

    def _has_columns_of(self, other: "ParquetTable") -> bool:
        same_names = [column.name for column in self._columns] == [heading.name for heading in other.headings]
        return same_names and not other.is_empty and other.schema.equals(self.schema)

    @property
    def row_bytes(self) -> float:
        return self._row_bytes

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        positions = sorted(wanted.columns)
        sources = {self._columns[position].source for position in positions}
        chosen = (
            [name for source, name in enumerate(self.schema.names) if source in sources]
            if self._selects_by_name
            else None
        )
        # Of a few columns of numbers, a whole row group is likely to be small enough for one task.
        are_numbers = chosen and all(pa.types.is_primitive(self.schema.field(name).type) for name in chosen)
        most = _EXPANSION * _NUMBER_BYTES * len(positions) if are_numbers else math.inf
        start = 0
        for group, (count, size) in enumerate(self._groups):
            row_bytes = min(most, max(self._row_bytes, _EXPANSION * size / max(count, 1)))
            step, read_whole = engine.block_rows(row_bytes), partial(self._read_group, group, chosen, positions, start)
            if count <= _BLOCKS_AT_ONCE * step:
                yield read_whole
                start += count
                continue
            if len(positions) >= WIDE and count <= _LEAST_ROWS and size <= engine.budget:
                yield Work(read_whole, min(engine.budget, _EXPANSION * size), "A row group")
                start += count
                continue
            if len(positions) >= WIDE:
                step = max(step, min(_LEAST_ROWS, int(engine.budget / (2 * engine.threads * row_bytes))))
            with self._open() as parquet:
                for batch in parquet.iter_batches(step, [group], chosen, use_threads=False):
                    yield partial(self._block, batch, positions, start)
                    start += len(batch)

    def _read_group(self, group: int, chosen: list[str] | None, positions: list[int], start: int) -> RowBlock:
        with self._open() as parquet:
            pieces = (parquet.read_row_group(group, names, use_threads=False) for names in self._pieces(chosen))
            return self._block(_joined(pieces), positions, start)

    def _block(self, rows: Any, positions: list[int], start: int) -> RowBlock:
        columns, places = [None] * len(self.headings), range(start, start + len(rows))
        whole = rows.num_columns == len(self.schema)

        def stored(source: int) -> Any:
            return rows.column(source if whole else self.schema.field(source).name)

        with self._file.reading(ValueError):
            rows.validate(full=True)
            for position in positions:
                columns[position] = self._columns[position].read(stored, places)
        return RowBlock(self, self.headings, columns, places)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        # Arrow's own file, since it reads that without the interpreter's lock.
        with self._file.reading(ValueError), pa.OSFile(bytes(self._file.path)) as stream:
            # Spark's INT96 would otherwise become nanoseconds, which wrap around after the year 2262.
            yield pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us")


def _joined(pieces: Iterable[Any]) -> Any:
    """The same rows' columns, side by side."""
    first, *others = pieces
    if not others:
        return first
    schema = pa.schema([field for piece in (first, *others) for field in piece.schema])
    return pa.table([column for piece in (first, *others) for column in piece.columns], schema=schema)


def table_in_memory(name: str, frame: Any) -> Table:
    """A pandas, Polars or Arrow table."""
    table = _as_arrow(name, frame)
    columns = columns_of(table.schema, len(table))

    def read(count: int) -> Iterator[list[pa.Array]]:
        start = 0
        for batch in table.to_batches(count):
            yield [column.read(batch.column, range(start, start + len(batch))) for column in columns]
            start += len(batch)

    headings, row_bytes = _describe(columns, table.slice(0, _SAMPLE_ROWS))
    result = TypedTable(name, headings, read, row_bytes)
    result.is_empty = not len(table)
    return result


def rows_in_memory(name: str, frame: Any) -> RowBlock:
    """The same as one block, for a table so small that describing it would take longer than reading it."""
    table = _as_arrow(name, frame)
    columns, places = columns_of(table.schema, len(table)), range(len(table))
    values = [column.read(table.column, places) for column in columns]
    headings = []
    for column, own in zip(columns, values, strict=True):
        kind = cells.kind_of_type(own.type)
        headings.append(Heading(column.name, kind, None, _first_length(own) if kind == "vector" else 0))
    return RowBlock(Table(name, "row", headings), headings, values, places)


def _as_arrow(name: str, frame: Any) -> pa.Table:
    try:
        return pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(f"{name} cannot be read: {'; '.join(map(str, error.args))}.") from error


def _first_length(lists: pa.Array) -> int:
    lengths = lists.value_lengths().drop_null()
    return lengths[0].as_py() if len(lengths) else 0


def _describe(columns: list[ArrowColumn], sample: Any) -> tuple[list[Heading], float]:
    """The headings and the bytes of a row, going by the first rows: a list may hold thousands of values."""
    sample.validate(full=True)
    headings, size = [], 0
    for column in columns:
        values = column.read(sample.column, range(len(sample)))
        kind = cells.kind_of_type(values.type)
        width = _first_length(values) if kind == "vector" else 0
        row_key = column.is_lone_index and kind in ("integer", "text") and len(values.unique()) == len(values)
        headings.append(Heading(column.name, kind, None, width, kind == "text" and column.coded, row_key))
        size += values.nbytes
    return headings, max(_EXPANSION * size / max(len(sample), 1), 16 * len(headings))
