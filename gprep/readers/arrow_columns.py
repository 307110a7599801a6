"""An Arrow table's columns as users see them: a pandas index first, a struct's fields, rare types as usual ones."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.errors import DataError
from gprep.model.indexing import offsets_of, owners
from gprep.readers import cells
from gprep.readers.buffers import from_int64, from_text

_UUID = pa.binary(16)
_SPARK_VECTOR = ["type", "size", "indices", "values"]
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class ArrowColumn(NamedTuple):
    """`source` is a position in the schema, or the values of a pandas range index, which no column stores.

    `path` has the position of a field in each struct on the way down.
    """

    name: str
    source: int | range
    path: tuple[int, ...] = ()
    coded: bool = False
    is_lone_index: bool = False

    def read(self, stored: Callable[[int], Any], places: range) -> pa.Array:
        """Its cells in the rows `places`, of which `stored` gives each column of the schema."""
        if isinstance(self.source, range):
            values = self.source[places.start : places.stop]
            return from_int64(np.arange(values.start, values.stop, values.step))
        column = _unwrapped(stored(self.source))
        for field in self.path:
            column = _unwrapped(pc.struct_field(column, [field]))
        return _as_usual_type(column)


def columns_of(schema: pa.Schema, count: int) -> list[ArrowColumn]:
    """The columns of a table of `count` rows."""
    named, unnamed, index_fields = _pandas_index(schema, count)
    others = [
        column
        for position, field in enumerate(schema)
        if position not in index_fields
        for column in _fields(field.name, field.type, position, ())
    ]
    # Levels without a name are what `concat` leaves behind, unless there is no more beside them than a value.
    return [*named, *unnamed, *others] if len(unnamed) > 1 >= len(others) else [*named, *others, *unnamed]


def _pandas_index(schema: pa.Schema, count: int) -> tuple[list[ArrowColumn], list[ArrowColumn], set[int]]:
    """The levels of the index with a name and without, as `reset_index` gives them, and their places in the schema.

    A lone level of integers without a name is what is left of row numbers, and is not among them.
    """
    with suppress(ValueError, LookupError, TypeError):  # As pandas does, ignore metadata that does not fit.
        metadata = schema.pandas_metadata
        names = {column["field_name"]: column["name"] for column in metadata["columns"]}
        levels, named, unnamed, fields = metadata["index_columns"], [], [], set()
        lone = len(levels) == 1
        for number, level in enumerate(levels):
            if isinstance(level, dict):
                values = range(level["start"], level["stop"], level["step"])
                if level["name"] is not None and level["name"] not in schema.names and len(values) == count:
                    named.append(ArrowColumn(str(level["name"]), values, is_lone_index=True))
                continue
            position, name = schema.names.index(level), names[level]
            if name is None and lone and pa.types.is_integer(schema.types[position]):
                continue
            fields.add(position)
            column = ArrowColumn(str(name), position, (), pa.types.is_dictionary(schema.types[position]), lone)
            if name is None:
                unnamed.append(column._replace(name="index" if lone else f"level_{number}"))
            elif name == level or name not in schema.names:  # Otherwise it repeats a column.
                named.append(column)
        return named, unnamed, fields
    return [], [], set()


def _fields(name: str, type_: pa.DataType, source: int, path: tuple[int, ...]) -> Iterator[ArrowColumn]:
    type_ = getattr(type_, "storage_type", type_)
    if pa.types.is_struct(type_) and not _is_spark_vector(type_):
        for position, field in enumerate(type_):
            yield from _fields(f"{name}.{field.name}", field.type, source, (*path, position))
    else:
        yield ArrowColumn(name, source, path, pa.types.is_dictionary(type_))


def _is_spark_vector(type_: pa.DataType) -> bool:
    return pa.types.is_struct(type_) and [field.name for field in type_] == _SPARK_VECTOR


def _unwrapped(column: Any) -> pa.Array:
    column = cells.plain(column)
    return cells.plain(column.storage) if isinstance(column, pa.ExtensionArray) else column


def _as_usual_type(column: pa.Array) -> pa.Array:
    if column.type == _UUID:
        return _uuid_text(column)
    if _is_spark_vector(column.type):
        return _dense_lists(column)
    if pa.types.is_time(column.type):
        return column.cast(pa.string())
    if pa.types.is_duration(column.type):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), _PER_SECOND[column.type.unit])
    return column


def _uuid_text(column: pa.Array) -> pa.Array:
    """As in 123e4567-e89b-12d3-a456-426614174000."""
    data = np.frombuffer(column.buffers()[1] or b"", np.uint8, 16 * len(column), 16 * column.offset).reshape(-1, 16)
    digits = _HEX_DIGITS[np.stack([data >> 4, data & 15], axis=2).reshape(-1, 32)]
    text = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    offsets = np.arange(len(column) + 1) * text.shape[1]
    strings = from_text(offsets, text)
    return pc.if_else(column.is_valid(), strings, None) if column.null_count else strings


def _dense_lists(vectors: pa.Array) -> pa.Array:
    """Spark ML's vectors. A sparse one has a size and indices; a dense one has only values."""
    _, size, indices, values = vectors.flatten()
    counts = values.value_lengths().fill_null(0).to_numpy()
    is_sparse = size.is_valid().to_numpy(zero_copy_only=False)
    lengths = np.where(is_sparse, size.fill_null(0).to_numpy(), counts)
    starts, offsets = offsets_of(counts), offsets_of(lengths)
    rows = owners(starts)
    places = np.arange(len(rows)) - starts[rows]
    places[is_sparse[rows]] = indices.filter(is_sparse).flatten().to_numpy()
    if ((places < 0) | (places >= lengths[rows])).any():
        raise DataError("A sparse vector of Spark ML has an index beyond its size.")
    items = np.zeros(offsets[-1])
    items[offsets[rows] + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.LargeListArray.from_arrays(offsets, items, mask=vectors.is_null())
