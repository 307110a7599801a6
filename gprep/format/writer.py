"""Writing arrays and attributes block by block."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from gprep.errors import DataError
from gprep.format import npy
from gprep.format.folder import Folder
from gprep.format.manifest import Array, Column, Part
from gprep.format.mapping import HUGE_PAGE
from gprep.format.paths import shard_path
from gprep.format.reader import ArrayReader
from gprep.model.indexing import spans
from gprep.model.packed import Encoding, Packed

_RETYPE_BYTES = 8 << 20
# Smaller blocks are written at once, so that many narrow arrays do not each hold a page.
_LEAST_HELD = HUGE_PAGE // 8


class ArrayWriter:
    """Appends rows to one `.npy` file. It holds no descriptor between calls, so any number can be open.

    If `paged`, it holds back the bytes that follow the last whole huge page, since Linux can cache as one page
    only what a single write covers.
    """

    def __init__(
        self, folder: Path, path: str, dtype: Any, row_shape: tuple[int, ...] = (), paged: bool = False
    ) -> None:
        self.dtype, self.row_shape = np.dtype(np.dtype(dtype).name), tuple(map(int, row_shape))
        self._folder, self._path, self._paged = folder, path, paged
        self._file = folder / path
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._held = bytearray()
        self._begin()

    def append(self, rows: np.ndarray) -> None:
        """Add rows, cast to the array's dtype."""
        if rows.shape[1:] != self.row_shape:
            raise DataError(f"{self._path} has rows of shape {self.row_shape}, not {rows.shape[1:]}.")
        data = npy.raw(np.ascontiguousarray(rows, self.dtype))
        self._digest.update(data)
        self.rows += len(rows)
        if not self._paged or len(data) < _LEAST_HELD:
            self.flush(data)
            return
        end = npy.file_bytes(self.dtype.name, (self.rows, *self.row_shape))
        last = len(data) - end % HUGE_PAGE  # `first` and `last` are the places in `data` at which a page ends.
        if last >= 0:
            first = last % HUGE_PAGE
            self._held += data[:first]
            self.flush(data[first:last])
        self._held += data[max(last, 0) :]

    def flush(self, data: memoryview | bytes = b"") -> None:
        """Write what is held, and then `data`."""
        if self._held or data:
            with self._file.open("ab") as stream:
                stream.writelines([self._held, data])
            self._held = bytearray()

    def retype(self, dtype: Any) -> None:
        """Convert the rows written so far to `dtype`, and go on in that."""
        written = ArrayReader(Folder(self._folder), self.close())
        self._file = self._file.with_suffix(".retyped")
        self.dtype = np.dtype(dtype)
        self._begin()
        for start, stop in spans(len(written), _RETYPE_BYTES // max(written.row_bytes, 1) + 1):
            self.append(written.read(start, stop))
        self._file = self._file.replace(self._folder / self._path)

    def close(self, start: int = 0) -> Array:
        """Finish the file. `start` is its first row's place in a larger array, of which it is then one part."""
        self.flush()
        shape = (self.rows, *self.row_shape)
        with self._file.open("r+b") as stream:
            stream.write(npy.header(self.dtype.name, shape))
        size, digest = npy.file_bytes(self.dtype.name, shape), self._digest.hexdigest()
        part = Part(path=self._path, bytes=size, digest=digest, start=start, stop=start + self.rows)
        return Array(dtype=self.dtype.name, shape=shape, parts=(part,))

    def _begin(self) -> None:
        self.rows = 0
        self._digest = xxhash.xxh3_128()
        self._file.write_bytes(npy.header(self.dtype.name, (0, *self.row_shape)))


class ShardWriter:
    """Appends rows to an array that has a file in each shard's folder.

    `cuts` has the row at which each shard but the first starts. It may grow, as long as no cut is behind the rows.
    """

    def __init__(self, folder: Path, path: str, dtype: Any, row_shape: tuple[int, ...], cuts: list[int]) -> None:
        self._open = lambda shard: ArrayWriter(folder, shard_path(shard, path), dtype, row_shape, paged=True)
        self._cuts, self._writers, self.rows = cuts, [self._open(0)], 0

    def append(self, rows: np.ndarray) -> None:
        for cut in self._cuts[len(self._writers) - 1 :]:
            if (room := cut - self.rows) >= len(rows):
                break
            self._writers[-1].append(rows[:room])
            self._writers[-1].flush()
            self._writers.append(self._open(len(self._writers)))
            self.rows, rows = cut, rows[room:]
        self._writers[-1].append(rows)
        self.rows += len(rows)

    def close(self) -> Array:
        arrays = [writer.close(start) for writer, start in zip(self._writers, [0, *self._cuts], strict=False)]
        parts = tuple(array.parts[0] for array in arrays if array.shape[0]) or arrays[0].parts
        return Array(dtype=arrays[0].dtype, shape=(self.rows, *arrays[0].shape[1:]), parts=parts)


class ColumnWriter:
    """Appends rows to an attribute, whose component arrays are named `<path>.<component>.npy`.

    With `cuts`, rows of one size go to shards, as by `ShardWriter`.
    """

    def __init__(self, folder: Path, path: str, encoding: Encoding, cuts: list[int] | None = None) -> None:
        self.encoding, self.rows = encoding, 0
        self._entries = 0
        kind = ArrayWriter if cuts is None or encoding.ragged else partial(ShardWriter, cuts=cuts)
        self._arrays: dict[str, Any] = {
            name: kind(folder, f"{path}.{name}.npy", dtype, shape)
            for name, (dtype, shape) in encoding.components().items()
        }
        if encoding.ragged:
            self._arrays["offsets"] = ArrayWriter(folder, f"{path}.offsets.npy", np.int64)
            self._arrays["offsets"].append(np.zeros(1, np.int64))

    def append(self, rows: Packed) -> None:
        for name, array in rows.arrays.items():
            self._arrays[name].append(array)
        if rows.offsets is not None:
            self._arrays["offsets"].append(rows.offsets[1:] + self._entries)
            self._entries += int(rows.offsets[-1])
        self.rows += len(rows)

    def retype(self, dtype: Any) -> None:
        """Convert a dense attribute's rows so far to `dtype`, and go on in that."""
        self._arrays["values"].retype(dtype)
        self.encoding = self.encoding._replace(dtype=np.dtype(dtype).name)

    def close(self) -> Column:
        fields: dict[str, Any] = self.encoding._asdict() | {"shape": (self.rows, *map(int, self.encoding.shape))}
        return Column(**fields, arrays={name: writer.close() for name, writer in self._arrays.items()})
