"""Parquet files, a few pages at a time."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from gprep.sources.files.cells import kind_of_type
from gprep.sources.files.inputs import Input
from gprep.sources.files.table import Batches, Field


def open_parquet(file: Input) -> Batches:
    with file.open() as stream, file.reading(ValueError):
        parquet = pq.ParquetFile(stream)
        fields = [Field(field.name, kind_of_type(field.type)) for field in parquet.schema_arrow]
        # A list column may hold thousands of values in a row, however small they are once encoded.
        groups = map(parquet.metadata.row_group, range(min(parquet.num_row_groups, 1)))
        chunks = [(group.column(c), group.num_rows) for group in groups for c in range(group.num_columns)]
        row_bytes = sum(max(16 * chunk.num_values, chunk.total_uncompressed_size) / max(n, 1) for chunk, n in chunks)

    def read(count: int) -> Iterator[list[pa.Array]]:
        with file.open() as stream, file.reading(ValueError):
            parquet = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
            for group in range(parquet.num_row_groups):  # One by one, as Arrow holds on to those it has passed.
                for batch in parquet.iter_batches(count, [group], use_threads=False):
                    batch.validate(full=True)
                    yield batch.columns

    return Batches(file.name, fields, read, row_bytes)
