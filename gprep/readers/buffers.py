"""Arrow arrays from and to their buffers.

`to_numpy`, `pa.array` and `pa.scalar` import pandas, which takes 50 MiB and as long as reading millions of rows.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from gprep.model.indexing import offsets_of


def to_int64(cells: pa.Array) -> np.ndarray:
    return np.frombuffer(cells.buffers()[1] or b"", np.int64, len(cells), 8 * cells.offset)


def from_int64(values: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int64))])


def from_strings(words: Collection[str]) -> pa.Array:
    encoded = [word.encode() for word in words]
    buffers = [None, pa.py_buffer(offsets_of(list(map(len, encoded)))), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)
