"""A Parquet file for each sheet. A vector is a list of fixed size; a sparse row is its indices and values."""

import json
import math
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from gprep.export.job import Export
from gprep.export.sheets import Field
from gprep.export.tables import names, tables
from gprep.model.packed import Packed, blank
from gprep.readers.buffers import to_arrow


def write(job: Export) -> None:
    for name, sheet, fields in tables(job, lambda field: None):
        schema = pa.schema(map(_describe, fields))
        # Ids and floats rarely repeat enough within a block to pay for a dictionary.
        repeating = [field.name for field in fields if field.encoding.kind == "string" or field.encoding.categories]
        with pq.ParquetWriter(job.path(name), schema, use_dictionary=repeating) as writer:
            for table in job.blocks(name, sheet.count, fields, partial(_table, fields, schema)):
                writer.write_table(table)


def _describe(field: Field) -> pa.Field:
    metadata = {"shape": json.dumps(field.encoding.shape)} if field.encoding.kind == "sparse" else None
    return pa.field(field.name, _column(blank(field.encoding)).type, metadata=metadata)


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
    column = names(values, rows.encoding.categories) if rows.encoding.categories else pa.array(values)
    for size in reversed(shape):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
