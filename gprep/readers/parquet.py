"""Parquet files, and tables that are in memory already."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.readers import cells
from gprep.readers.inputs import Input
from gprep.readers.table import Heading, Reading, RowBlock, Table, TypedTable, Wanted

_SAMPLE_ROWS = 64
# What a task makes of a row is a few times its size.
_EXPANSION = 4
# A row group of up to this many blocks is decoded whole by one task, so that all threads decode.
_BLOCKS_AT_ONCE = 16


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
            if isinstance(like, ParquetTable) and like.count and like.schema.equals(self.schema):
                headings, self._row_bytes = like.headings, like.row_bytes
            else:
                first = next(parquet.iter_batches(_SAMPLE_ROWS, use_threads=False), None) if self._groups else None
                headings, self._row_bytes = _describe(first or self.schema.empty_table())
        super().__init__(file.name, "row", headings)

    @property
    def row_bytes(self) -> float:
        return self._row_bytes

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        names = self.schema.names
        # Arrow selects by name, and takes a point for the way into a struct.
        by_name = len(set(names)) == len(names) and not any("." in name for name in names)
        positions = sorted(wanted.columns) if by_name else list(range(len(names)))
        chosen = [names[position] for position in positions] if by_name else None
        start = 0
        for group, (count, size) in enumerate(self._groups):
            row_bytes = max(self._row_bytes, _EXPANSION * size / max(count, 1))
            if count <= _BLOCKS_AT_ONCE * engine.block_rows(row_bytes):
                yield partial(self._read_group, group, chosen, positions, start)
                start += count
                continue
            with self._open() as parquet:
                for batch in parquet.iter_batches(engine.block_rows(row_bytes), [group], chosen, use_threads=False):
                    yield partial(self._block, batch, positions, start)
                    start += len(batch)

    def _read_group(self, group: int, chosen: list[str] | None, positions: list[int], start: int) -> RowBlock:
        with self._open() as parquet:
            return self._block(parquet.read_row_group(group, chosen, use_threads=False), positions, start)

    def _block(self, rows: Any, positions: list[int], start: int) -> RowBlock:
        columns = [None] * len(self.headings)
        with self._file.reading(ValueError):
            rows.validate(full=True)
            for position, column in zip(positions, rows.columns, strict=True):
                columns[position] = cells.plain(column)
        return RowBlock(self, self.headings, columns, range(start, start + len(rows)))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        # Arrow's own file, since it reads that without the interpreter's lock.
        with self._file.reading(ValueError), pa.OSFile(bytes(self._file.path)) as stream:
            yield pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)


def table_in_memory(name: str, frame: Any) -> Table:
    """A pandas, Polars or Arrow table."""
    try:
        table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(f"{name} cannot be read: {'; '.join(map(str, error.args))}.") from error
    headings, row_bytes = _describe(table.slice(0, _SAMPLE_ROWS))
    return TypedTable(name, headings, lambda count: (batch.columns for batch in table.to_batches(count)), row_bytes)


def _describe(sample: Any) -> tuple[list[Heading], float]:
    """The headings and the bytes of a row, going by the first rows: a list may hold thousands of values."""
    sample.validate(full=True)
    headings, size = [], 0
    for field, encoded in zip(sample.schema, sample.columns, strict=True):
        column, kind = cells.plain(encoded), cells.kind_of_type(field.type)
        lengths = column.value_lengths().drop_null() if kind == "vector" else []
        width = lengths[0].as_py() if len(lengths) else 0
        headings.append(Heading(field.name, kind, None, width, kind == "text" and pa.types.is_dictionary(field.type)))
        size += column.nbytes
    return headings, max(_EXPANSION * size / max(len(sample), 1), 16 * len(headings))
