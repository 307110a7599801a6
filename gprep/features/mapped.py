"""The slowest tier: rows that stay in the dataset's files."""

import numpy as np

from gprep.engine import recycling
from gprep.format.column import ColumnReader
from gprep.format.gather import Segments
from gprep.format.manifest import Part
from gprep.format.reader import ArrayReader
from gprep.model.indexing import spans
from gprep.model.packed import Packed
from gprep.model.values import Values

# A process may have only so many mappings, so an array in more files than this is read one bank after another.
BANK = 2048


class Mapped:
    """The rows `span` of one stored array. Only their files are mapped, and not before they are needed."""

    def __init__(self, reader: ArrayReader, span: range) -> None:
        self._reader = reader
        self._parts = [part for part in reader.parts if max(part.start, span.start) < min(part.stop, span.stop)]
        self._written: dict[Part, np.ndarray] = {}
        self._open: tuple[tuple[int, int], Segments] | None = None

    def take(self, ids: np.ndarray, out: np.ndarray, threads: int) -> None:
        """Copy the rows at `ids`, which lie in the span, into bytes of shape (len(ids), bytes in a row)."""
        for bank in spans(len(self._parts), BANK):
            self._segments(bank).gather(ids, out, threads)

    def put(self, ids: np.ndarray, rows: np.ndarray) -> None:
        """Change the rows at `ids`, which rise, in private mappings: the pages touched become this process's own."""
        for part in self._parts:
            low, high = np.searchsorted(ids, (part.start, part.stop))
            if low == high:
                continue
            if part not in self._written:
                own = self._reader.view(part.start, part.stop)
                self._written[part], self._open = own.reshape(len(own), -1).view(np.uint8), None
            self._written[part][ids[low:high] - part.start] = rows[low:high]

    def _segments(self, bank: tuple[int, int]) -> Segments:
        opened = self._open
        if opened is None or opened[0] != bank:
            parts = self._parts[slice(*bank)]
            arrays = [self._written[part] if part in self._written else self._reader.mapped(part) for part in parts]
            opened = self._open = bank, Segments(arrays, parts[0].start)
        return opened[1]


class MappedColumn:
    """A whole attribute of any kind, read on the calling thread and without torch."""

    def __init__(self, column: ColumnReader) -> None:
        self._column = column
        self._arrays = {name: Mapped(reader, range(len(reader))) for name, reader in column.arrays.items()}

    def take(self, ids: np.ndarray) -> Values:
        """A copy of the rows at `ids`, which exist."""
        if self._column.encoding.ragged:
            return self._column.rows_at(ids)
        arrays = {}
        for name, reader in self._column.arrays.items():
            arrays[name] = rows = recycling.empty((len(ids), *reader.shape[1:]), reader.dtype)
            if rows.size:
                self._arrays[name].take(ids, rows.reshape(len(ids), -1).view(np.uint8), threads=1)
        return Packed(self._column.encoding, arrays).unpack()
