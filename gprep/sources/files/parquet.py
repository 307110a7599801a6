"""Parquet files, a few pages at a time."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from gprep.sources.files.cells import kind_of_type
from gprep.sources.files.inputs import Input
from gprep.sources.files.table import Batches, Field

_SAMPLE_ROWS = 64


def open_parquet(file: Input) -> Batches:
    with file.open() as stream, file.reading(ValueError):
        parquet = _open(stream)
        fields = [Field(field.name, kind_of_type(field.type)) for field in parquet.schema_arrow]
        row_bytes = _row_bytes(parquet)

    def read(count: int) -> Iterator[list[pa.Array]]:
        with file.open() as stream, file.reading(ValueError):
            parquet = _open(stream)
            for group in range(parquet.num_row_groups):  # One by one, as Arrow holds on to those it has passed.
                for batch in parquet.iter_batches(count, [group], use_threads=False):
                    batch.validate(full=True)
                    yield batch.columns

    return Batches(file.name, fields, read, row_bytes)


def _open(stream: IO[bytes]) -> pq.ParquetFile:
    return pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)


def _row_bytes(parquet: pq.ParquetFile) -> float:
    """Going by the first rows, as a list may hold thousands of values, however small they are once encoded.

    The columns' metadata would tell too, but Arrow aborts the process if it is asked for some that is damaged.
    """
    first = next(parquet.iter_batches(_SAMPLE_ROWS, use_threads=False), None) if parquet.num_row_groups else None
    return 4 * first.nbytes / len(first) if first else 0
