"""Arrow arrays from and to their buffers.

`to_numpy`, `pa.array` and `pa.scalar` import pandas, which takes 50 MiB and as long as reading millions of rows.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from gprep.model.indexing import offsets_of
from gprep.model.packed import TEXT, Packed, blank, pack


def to_int64(cells: pa.Array) -> np.ndarray:
    return np.frombuffer(cells.buffers()[1] or b"", np.int64, len(cells), 8 * cells.offset)


def to_numpy(cells: pa.Array) -> np.ndarray:
    """Booleans, integers or floats. Only floats may have nulls, which become NaN."""
    if pa.types.is_boolean(cells.type):
        return to_numpy(cells.cast(pa.uint8())).view(bool)
    kind = "f" if pa.types.is_floating(cells.type) else "i" if pa.types.is_signed_integer(cells.type) else "u"
    dtype = np.dtype(f"{kind}{cells.type.byte_width}")
    values = np.frombuffer(cells.buffers()[1] or b"", dtype, len(cells), dtype.itemsize * cells.offset)
    return np.where(to_numpy(cells.is_valid()), values, dtype.type("nan")) if cells.null_count else values


def from_int64(values: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int64))])


def from_strings(words: Collection[str]) -> pa.Array:
    encoded = [word.encode() for word in words]
    return from_text(offsets_of(list(map(len, encoded))), b"".join(encoded))


def from_text(offsets: np.ndarray, data: np.ndarray | bytes) -> pa.Array:
    """Large strings that share the UTF-8 in `data`."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def to_arrow(rows: Packed) -> pa.Array:
    """Integers as int64, or text as large strings."""
    if rows.offsets is None:
        return from_int64(rows.arrays["values"])
    return from_text(rows.offsets, rows.arrays["bytes"])


def to_packed(cells: pa.Array) -> Packed:
    """int64, or text with "" for a null. It shares memory where it can."""
    if cells.type == pa.int64():
        return pack(to_int64(cells))
    if not len(cells):
        return blank(TEXT)
    cells = (cells.fill_null("") if cells.null_count else cells).cast(pa.large_string())
    _, offset_buffer, data = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(cells) + 1, 8 * cells.offset)
    text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return Packed(TEXT, {"bytes": text}, offsets - offsets[0])
