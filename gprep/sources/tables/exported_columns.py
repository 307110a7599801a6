"""The columns of a Parquet file that gprep exported, exactly as they were stored."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import structs

from gprep.format.manifest import Column
from gprep.model.indexing import offsets_of
from gprep.model.packed import TEXT, Encoding, Packed, pack
from gprep.readers.buffers import to_packed
from gprep.readers.cells import kind_of_type
from gprep.readers.inputs import Input
from gprep.sources.tables.relabel.keys import FewKeys
from gprep.sources.tables.workbench import NO_CODE, Workbench


def read_columns(path: Path, bench: Workbench) -> dict[str, Column]:
    file = Input(str(path), bench.draft.scratch)
    with file.reading(ValueError, NotImplementedError), pq.ParquetFile(file.path) as parquet:
        fields = list(parquet.schema_arrow)
        names = [FewKeys(pa.string()) for _ in fields]
        writers = [
            bench.writer(_packed(pa.array([], f.type), f, n).encoding) for f, n in zip(fields, names, strict=True)
        ]
        for group in range(parquet.num_row_groups):  # The export wrote them a block at a time.
            table = parquet.read_row_group(group, use_threads=False)
            for field, known, writer, column in zip(fields, names, writers, table.columns, strict=True):
                for chunk in column.chunks:
                    writer.append(_packed(chunk, field, known))
    return {
        field.name: structs.replace(writer.close(), categories=tuple(known.ids.to_pylist()))
        for field, known, writer in zip(fields, names, writers, strict=True)
    }


def _packed(cells: pa.Array, field: pa.Field, categories: FewKeys) -> Packed:
    """The inverse of what the export does to a column. A category's names are added to `categories`."""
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
        codes = np.append(categories.add(cells.dictionary), NO_CODE)
        return pack(codes[cells.indices.fill_null(NO_CODE).to_numpy()].reshape(count, *shape))
    if kind_of_type(cells.type) == "words":
        rows = pack(np.fromiter(cells.to_pylist(), object, count))
        return Packed(TEXT._replace(kind="string_list"), rows.arrays, rows.offsets)
    if kind_of_type(cells.type) == "text":
        return to_packed(cells)
    return pack(cells.to_numpy(zero_copy_only=False).reshape(count, *shape))
