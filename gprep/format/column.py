"""Reading a stored attribute of any kind, as packed rows or as values."""

from collections.abc import Collection, Iterator

import numpy as np

from gprep.errors import OutOfRangeError
from gprep.format.folder import Folder
from gprep.format.manifest import Column
from gprep.format.reader import ArrayReader, read_offsets, take_ranges
from gprep.model.indexing import expand_ranges, spans
from gprep.model.packed import Packed, blank
from gprep.model.values import Values


class ColumnReader:
    """It pickles as paths, so tasks can carry it."""

    def __init__(self, folder: Folder, column: Column) -> None:
        self.shape = column.shape
        self.dtype = np.dtype(column.dtype)
        self.encoding = column.encoding
        self.row_bytes = column.nbytes / max(column.shape[0], 1)
        self.arrays = {name: ArrayReader(folder, array) for name, array in column.arrays.items()}
        self.offsets = self.arrays.pop("offsets", None)
        self.entries = len(next(iter(self.arrays.values())))

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def is_one_number(self) -> bool:
        """In each row, as a time or a weight must be."""
        return not (self.encoding.ragged or self.encoding.categories or set(self.shape[1:]) - {1})

    def nbytes(self, start: int, stop: int) -> int:
        """What the rows [start, stop) take when packed."""
        entry_bytes = sum(array.row_bytes for array in self.arrays.values())
        if self.offsets is None:
            return (stop - start) * entry_bytes
        first, last = (self.offsets.read(row, row + 1).item() for row in (start, stop))
        return (last - first) * entry_bytes + (stop - start) * self.offsets.row_bytes

    def read(self, start: int, stop: int) -> Packed:
        """The rows [start, stop), without mapping anything."""
        if not 0 <= start <= stop <= len(self):
            raise OutOfRangeError(f"There are no rows {start} to {stop}; there are {len(self):,}.")
        if start == stop:
            return blank(self.encoding)
        offsets = None
        if self.offsets is not None:
            offsets = read_offsets(self.offsets, start, stop, self.entries)
            start, stop, offsets = offsets[0], offsets[-1], offsets - offsets[0]
        return Packed(self.encoding, {name: a.read(start, stop) for name, a in self.arrays.items()}, offsets)

    def take(self, ids: np.ndarray) -> Packed:
        """The rows at `ids`, which are one-dimensional and in range."""
        offsets = None
        if self.offsets is not None:
            ids, offsets = expand_ranges(*take_ranges(self.offsets, ids, self.entries))
        return Packed(self.encoding, {name: a.take(ids) for name, a in self.arrays.items()}, offsets)

    def __getitem__(self, rows: slice | np.ndarray) -> Values:
        return self.rows(*rows.indices(len(self))[:2]) if isinstance(rows, slice) else self.rows_at(rows)

    def rows(self, start: int, stop: int) -> Values:
        return self.unpack(self.read(start, stop))

    def rows_at(self, ids: np.ndarray) -> Values:
        return self.unpack(self.take(ids))

    def unpack(self, rows: Packed) -> Values:
        """`rows.unpack()`, with the file named if its text is not UTF-8 or a sparse index is out of range."""
        try:
            return rows.unpack()
        except ValueError as error:
            raise next(iter(self.arrays.values())).damaged(str(error)) from error


def row_blocks(
    columns: Collection[ColumnReader], stop: int, limit: float, overhead: float = 0, start: int = 0
) -> Iterator[tuple[int, int]]:
    """[start, stop) in blocks of at most `limit` bytes, or of one row, however much the rows differ in size.

    A row takes its bytes in each of `columns`, and `overhead` more.
    """
    mean = overhead + sum(column.row_bytes for column in columns)
    waiting = spans(stop, max(1, int(limit / max(mean, 1))), start)[::-1]
    if all(column.offsets is None for column in columns):
        yield from reversed(waiting)
        return
    while waiting:
        low, high = waiting.pop()
        if high - low > 1 and (high - low) * overhead + sum(c.nbytes(low, high) for c in columns) > limit:
            middle = (low + high) // 2
            waiting += [(middle, high), (low, middle)]
        else:
            yield low, high
