"""A Parquet file for each sheet. A vector is a list of fixed size; a sparse row is its indices and values."""

import json
import math
from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gprep.export.job import Export
from gprep.export.sheets import Field
from gprep.export.tables import names, numbers, tables
from gprep.format.categories import name_blocks, packed_names
from gprep.model.packed import ORIGIN, Packed, blank
from gprep.model.times import TIME
from gprep.readers.buffers import to_arrow

# Each row group has a dictionary of its own. Up to this size it lists all of a category's names, in the order of their
# codes. Beyond, it has only those that it uses, and the order is in a file of names.
_MAX_DICTIONARY_BYTES = 1 << 20


def write(job: Export) -> None:
    name_files: dict[Sequence[str], str] = {}
    for name, sheet, fields in tables(job, lambda field: None):
        schema = pa.schema(_describe(field, name_files) for field in fields)
        # Ids and floats rarely repeat enough within a block to pay for a dictionary.
        repeating = [field.name for field in fields if field.encoding.kind == "string" or field.encoding.categories]
        with pq.ParquetWriter(job.path(name), schema, use_dictionary=repeating) as writer:
            for table in job.blocks(name, sheet.count, fields, partial(_table, fields, schema)):
                writer.write_table(table)
    for categories, name in name_files.items():
        schema = pa.schema({"name": pa.large_string()})
        with pq.ParquetWriter(job.path(name), schema, use_dictionary=False) as writer:
            for rows in name_blocks(categories):
                writer.write_table(pa.table([to_arrow(rows)], schema=schema))


def _describe(field: Field, name_files: dict[Sequence[str], str]) -> pa.Field:
    """With what Arrow's type does not say. A file of names that it needs is added to `name_files`."""
    encoding, metadata = field.encoding, {}
    if encoding.kind == "sparse":
        metadata["shape"] = json.dumps(encoding.shape)
    if encoding.time or field.name == TIME:
        metadata["time"] = json.dumps(encoding.time)
    for name in ORIGIN:
        if value := getattr(encoding, name):
            metadata[name] = msgspec.json.encode(value).decode()
    if _are_many(encoding.categories):
        metadata["names"] = name_files.setdefault(encoding.categories, f"categories.{len(name_files)}.parquet")
    return pa.field(field.name, _column(blank(encoding)).type, metadata=metadata or None)


def _are_many(categories: Sequence[str]) -> bool:
    return bool(categories) and packed_names(categories).arrays["bytes"].size > _MAX_DICTIONARY_BYTES


def _dictionary(codes: np.ndarray, categories: Sequence[str]) -> pa.DictionaryArray:
    column = names(codes, categories)
    if _are_many(categories):
        column = column.dictionary_decode().dictionary_encode()
    return pa.DictionaryArray.from_arrays(column.indices, column.dictionary.cast(pa.string()))


def _table(fields: list[Field], schema: pa.Schema, start: int, stop: int) -> pa.Table:
    return pa.Table.from_arrays([_column(field.read(start, stop)) for field in fields], schema=schema)


def _column(rows: Packed) -> pa.Array:
    kind, shape = rows.encoding.kind, rows.encoding.shape
    if kind == "string":
        return to_arrow(rows)
    if kind == "string_list":
        return pa.array(list(rows.unpack()), pa.list_(pa.string()))  # type: ignore[arg-type]
    if kind == "sparse":
        lists = [pa.LargeListArray.from_arrays(rows.offsets, rows.arrays[name]) for name in ("indices", "values")]
        return pa.StructArray.from_arrays(lists, ["indices", "values"])
    values = rows.arrays["values"].reshape(len(rows) * math.prod(shape))
    categories = rows.encoding.categories
    column = _dictionary(values, categories) if categories else numbers(values, rows.encoding)
    for size in reversed(shape):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
