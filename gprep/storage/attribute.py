"""A stored attribute, read on demand."""

from typing import Any

import numpy as np

from gprep.errors import OutOfRangeError
from gprep.model.indexing import expand_ranges, row_ids
from gprep.model.packed import Packed, blank
from gprep.model.values import Values
from gprep.storage.folder import Folder
from gprep.storage.manifest import Column
from gprep.storage.reader import ArrayReader, read_offsets, take_ranges


class Attribute:
    """Has `.shape` and `.dtype`; `attribute[ids]` copies rows, and `np.asarray(attribute)` gives them all.

    It shows the rows [start, stop) of a column, all by default, and counts from the first of them.
    """

    def __init__(self, folder: Folder, column: Column, span: tuple[int, int] | None = None) -> None:
        self._start, stop = span or (0, column.shape[0])
        self.shape = (stop - self._start, *column.shape[1:])
        self.dtype = np.dtype(column.dtype)
        self.encoding = column.encoding
        self.row_bytes = column.nbytes / max(column.shape[0], 1)
        self.arrays = {name: ArrayReader(folder, array) for name, array in column.arrays.items()}
        self.offsets = self.arrays.pop("offsets", None)
        self._entries = len(next(iter(self.arrays.values())))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Attribute({len(self)} rows of {self.encoding})"

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            rows = self[index[0]]
            return rows[(*[slice(None)] * (rows.ndim - len(self.shape) + 1), *index[1:])]
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(len(self))
            return self.unpack(self.read(start, max(start, stop)))
        if isinstance(index, int) and -len(self) <= index < 0:
            index += len(self)
        ids = row_ids(index, len(self))
        rows = self.unpack(self.take(ids.reshape(-1)))
        if ids.ndim > 1 and isinstance(rows, np.ndarray):
            return rows.reshape(ids.shape + self.shape[1:])
        return rows if ids.ndim else rows[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.load(), dtype)

    def load(self) -> Values:
        """Every row. Dense rows in one file are mapped, privately: changing them changes nothing stored."""
        if self.encoding.kind == "dense":
            return self.arrays["values"].view(self._start, self._start + len(self))
        return self.unpack(self.read(0, len(self)))

    def read(self, start: int, stop: int) -> Packed:
        """The rows [start, stop), without mapping anything."""
        if not 0 <= start <= stop <= len(self):
            raise OutOfRangeError(f"There are no rows {start} to {stop}; there are {len(self):,}.")
        if start == stop:
            return blank(self.encoding)
        start, stop, offsets = start + self._start, stop + self._start, None
        if self.offsets is not None:
            offsets = read_offsets(self.offsets, start, stop, self._entries)
            start, stop, offsets = offsets[0], offsets[-1], offsets - offsets[0]
        return Packed(self.encoding, {name: a.read(start, stop) for name, a in self.arrays.items()}, offsets)

    def take(self, ids: np.ndarray) -> Packed:
        """The rows at `ids`, which are one-dimensional and in range."""
        ids, offsets = ids + self._start if self._start else ids, None
        if self.offsets is not None:
            ids, offsets = expand_ranges(*take_ranges(self.offsets, ids, self._entries))
        return Packed(self.encoding, {name: a.take(ids) for name, a in self.arrays.items()}, offsets)

    def unpack(self, rows: Packed) -> Values:
        """`rows.unpack()`, with the file named if its text is not UTF-8 or a sparse index is out of range."""
        try:
            return rows.unpack()
        except ValueError as error:
            raise next(iter(self.arrays.values())).damaged(str(error)) from error
