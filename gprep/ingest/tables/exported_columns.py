"""The columns of a Parquet file that gprep exported, exactly as they were stored."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gprep.columns.categories import Vocabulary
from gprep.columns.context import NO_CODE, Context
from gprep.format.manifest import Column
from gprep.model.indexing import offsets_of
from gprep.model.meaning import NO_TIME, Time
from gprep.model.packed import ORIGIN, TEXT, Encoding, Packed, pack
from gprep.model.times import TIME
from gprep.readers.buffers import to_packed
from gprep.readers.cells import kind_of_type
from gprep.readers.inputs import Input


def read_columns(folder: Path, name: str, context: Context) -> dict[str, Column]:
    """The columns of the file `name` of the export in `folder`."""
    file = Input(str(folder / name), context.draft.scratch)
    with file.reading(ValueError, NotImplementedError), pq.ParquetFile(file.path) as parquet:
        readers = [_FieldReader(field, folder, context) for field in parquet.schema_arrow]
        for group in range(parquet.num_row_groups):  # The export wrote them a block at a time.
            table = parquet.read_row_group(group, use_threads=False)
            for reader, column in zip(readers, table.columns, strict=True):
                for chunk in column.chunks:
                    reader.append(chunk)
    return {reader.field.name: reader.close() for reader in readers}


class _FieldReader:
    def __init__(self, field: pa.Field, folder: Path, context: Context) -> None:
        self.field, self._context, self._vocabulary = field, context, Vocabulary(context)
        if name := (field.metadata or {}).get(b"names"):
            self._vocabulary.enlist(_names_in(folder / Path(name.decode()).name, context))
        encoding = _packed(pa.array([], field.type), field, self._vocabulary).encoding
        self._writer = context.writer(encoding._replace(**_origin_of(field)))

    def append(self, cells: pa.Array) -> None:
        self._writer.append(_packed(cells, self.field, self._vocabulary))

    def close(self) -> Column:
        column, categories = self._writer.close(), self._context.categories(self._vocabulary.finish())
        if not categories:
            return column
        return self._context.map_values(column, self._vocabulary.codes, column.encoding._replace(categories=categories))


def _origin_of(field: pa.Field) -> dict[str, Any]:
    metadata, types = field.metadata or {}, get_type_hints(Encoding)
    found = {name: metadata[name.encode()] for name in ORIGIN if name.encode() in metadata}
    return {name: msgspec.json.decode(text, type=types[name]) for name, text in found.items()}


def _names_in(path: Path, context: Context) -> Iterator[pa.Array]:
    file = Input(str(path), context.draft.scratch)
    with file.reading(ValueError, NotImplementedError), pq.ParquetFile(file.path) as parquet:
        for group in range(parquet.num_row_groups):
            yield from parquet.read_row_group(group, use_threads=False).column(0).chunks


def _packed(cells: pa.Array, field: pa.Field, vocabulary: Vocabulary) -> Packed:
    """The inverse of what the export does to a column. A category gets the provisional codes of `vocabulary`."""
    count, shape = len(cells), []
    if pa.types.is_struct(cells.type):
        indices, values = (cells.field(name).flatten().to_numpy(zero_copy_only=False) for name in ("indices", "values"))
        encoding = Encoding("sparse", values.dtype.name, tuple(json.loads(field.metadata[b"shape"])), "coo")
        offsets = offsets_of(cells.field("indices").value_lengths().to_numpy())
        return Packed(encoding, {"indices": indices, "values": values}, offsets)
    while pa.types.is_fixed_size_list(cells.type):
        shape.append(cells.type.list_size)
        cells = cells.flatten()
    if pa.types.is_dictionary(cells.type):
        if not vocabulary.enlisted:  # Without a file of names, each dictionary has them all, in order.
            vocabulary.enlist([cells.dictionary])
        codes = np.append(vocabulary.add(cells.dictionary), NO_CODE)
        return pack(codes[cells.indices.fill_null(NO_CODE).to_numpy()].reshape(count, *shape))
    if kind_of_type(cells.type) == "words":
        rows = pack(np.fromiter(cells.to_pylist(), object, count))
        return Packed(TEXT._replace(kind="string_list"), rows.arrays, rows.offsets)
    if kind_of_type(cells.type) == "text":
        return to_packed(cells)
    time = _time_of(field)
    if time and not pa.types.is_floating(cells.type):
        cells = cells.cast(pa.int64()).fill_null(NO_TIME)
    rows = pack(cells.to_numpy(zero_copy_only=False).reshape(count, *shape))
    return Packed(rows.encoding._replace(time=time), rows.arrays)


def _time_of(field: pa.Field) -> Time | None:
    """Exports of format versions 1 and 2 wrote dates as integers, and did not say so."""
    if field.metadata and b"time" in field.metadata:
        return msgspec.json.decode(field.metadata[b"time"], type=Time | None)
    return "unknown" if field.name == TIME and field.type == pa.int64() else None
