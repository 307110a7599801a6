"""Reading a `.npy` array in blocks from a stream that can only go forward, such as a member of an `.npz`."""

import math
import shutil
import tempfile
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from gprep.errors import DataError
from gprep.format import npy
from gprep.format.manifest import MAX_COUNT
from gprep.model.times import DATES, in_microseconds

MAX_ROW_BYTES = 256 << 20


class NpyStream:
    """A numeric array, of which only the header has been read. `name` is what messages call it.

    With `dates`, it may also hold datetime64, which comes in microseconds.
    """

    def __init__(self, stream: IO[bytes], name: str, dates: bool = False) -> None:
        self._stream, self.name = stream, name
        try:
            version = np.lib.format.read_magic(stream)
            read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
            self.shape, self.fortran_order, self._stored_dtype = read(stream)
        except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise DataError(f"{name} is not a NumPy array: {error}.") from error
        self.dtype = self._stored_dtype.newbyteorder("=")
        if dates and self.dtype.kind == "M":
            self.dtype = DATES
        elif self.dtype.name not in npy.DTYPES:
            raise DataError(f"{name} has dtype {self.dtype}; expected booleans, integers or floats.")
        if min(self.shape, default=0) < 0 or math.prod(max(size, 1) for size in self.shape) > MAX_COUNT:
            raise DataError(f"{name} claims the shape {self.shape}, which no array can have.")

    def blocks(self, block_bytes: int, scratch: Path, transpose: bool = False) -> Iterator[np.ndarray]:
        """Blocks of rows, of the array or of its transpose. RowBlock that lie scattered go through `scratch`."""
        shape = (self.shape[::-1] if transpose else self.shape) or (1,)
        row_size = math.prod(shape[1:])
        if row_size * self.dtype.itemsize > MAX_ROW_BYTES:
            raise DataError(f"{self.name} has shape {self.shape}; a row may take {MAX_ROW_BYTES >> 20} MiB at most.")
        blocks = _spans(shape[0], max(1, block_bytes // max(1, row_size * self.dtype.itemsize)))
        if not row_size:
            yield np.empty(shape, self.dtype)
        elif self.fortran_order == transpose or row_size == 1:
            for start, stop in blocks:
                yield self._read(self._stream, (stop - start) * row_size).reshape(-1, *shape[1:])
        else:
            with tempfile.TemporaryFile(dir=scratch) as copy:
                shutil.copyfileobj(self._stream, copy, 1 << 20)
                for start, stop in blocks:
                    columns = []
                    for column in range(row_size):
                        copy.seek((column * shape[0] + start) * self.dtype.itemsize)
                        columns.append(self._read(copy, stop - start))
                    yield np.stack(columns).reshape(*shape[:0:-1], -1).T
        self._stream.read(1)  # An archive checks its member's CRC on reaching the end.

    def next_values(self, count: int, block_bytes: int) -> Iterator[np.ndarray]:
        """The next `count` values in the order in which they lie, in flat blocks."""
        for start, stop in _spans(count, max(1, block_bytes // self.dtype.itemsize)):
            yield self._read(self._stream, stop - start)

    def _read(self, stream: IO[bytes], count: int) -> np.ndarray:
        data = stream.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise DataError(f"{self.name} is truncated: it ends before the {self.shape} values that it declares.")
        values = np.frombuffer(data, self._stored_dtype)
        return in_microseconds(values, self.name) if self.dtype == DATES else values.astype(self.dtype, copy=False)


def _spans(stop: int, step: int) -> Iterator[tuple[int, int]]:
    """One at a time, since a header may claim far more than its file holds."""
    return ((start, min(start + step, stop)) for start in range(0, stop, step))
