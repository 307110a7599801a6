"""Reading a stored array, however many files it lies in."""

import math
import os
from bisect import bisect_right
from functools import cached_property
from typing import Any

import numpy as np

from gprep.errors import DamagedError
from gprep.format import npy
from gprep.format.folder import Folder
from gprep.format.manifest import Array, Part
from gprep.format.slices import Slices, join_with_kernel, join_with_python


class ArrayReader:
    """Touches only the parts that hold the rows asked for. Pickles as paths, so tasks can carry it."""

    def __init__(self, folder: Folder, array: Array) -> None:
        self.folder = folder
        self.parts = array.parts
        self.shape = array.shape
        self.dtype = np.dtype(array.dtype)
        self.row_bytes = self.dtype.itemsize * math.prod(array.shape[1:])
        self._headers: dict[int, bytes] = {}

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def _starts(self) -> list[int]:
        return [part.start for part in self.parts]

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.array([(part.start, part.stop) for part in self.parts])

    @cached_property
    def _row_bounds(self) -> np.ndarray:
        """For an array of offsets, the rows that each part describes: one fewer than its own."""
        return self._bounds - (0, 1)

    def read(self, start: int = 0, stop: int | None = None, out: np.ndarray | None = None) -> np.ndarray:
        """Copy the rows [start, stop), into `out` if given. Nothing is mapped, so only the copy is resident."""
        start, stop = self._checked(start, stop)
        rows = np.empty((stop - start, *self.shape[1:]), self.dtype) if out is None else out[: stop - start]
        target = npy.raw(rows)
        while target:
            part = self.parts[bisect_right(self._starts, start) - 1]
            end = min(stop, part.stop)
            piece, target = target[: (end - start) * self.row_bytes], target[(end - start) * self.row_bytes :]
            with self.folder.open(part, self._header(part)) as stream:
                stream.seek((start - part.start) * self.row_bytes, 1)
                while piece:
                    if not (count := stream.readinto(piece)):
                        raise DamagedError(f"{self.folder.path / part.path} was truncated while being read.")
                    piece = piece[count:]
            start = end
        return rows

    def view(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The rows [start, stop) for a user to keep or change: a private mapping if one file holds them."""
        start, stop = self._checked(start, stop)
        part = self.parts[bisect_right(self._starts, start) - 1]
        if stop > part.stop or (stop - start) * self.row_bytes < 1 << 16:
            return self.read(start, stop)
        rows = self.folder.map(part, self._header(part)).view(self.dtype).reshape(self._shape(part))
        return rows[start - part.start : stop - part.start]

    def mapped(self, part: Part) -> np.ndarray:
        """One part, read-only, in the dataset's shared mapping. Never hand it to a user."""
        return self.folder.shared_map(part, self._header(part), self.dtype, self._shape(part))

    def borrow(self, start: int, stop: int) -> np.ndarray:
        """The rows [start, stop), which are in range. They may be read-only and mapped: copy them to keep them."""
        part = self.parts[bisect_right(self._starts, start) - 1]
        if start == stop or stop > part.stop:
            return self.read(start, stop)
        return self.mapped(part)[start - part.start : stop - part.start]

    def take(self, ids: np.ndarray, ends: bool = False) -> np.ndarray:
        """Copy the rows at `ids`, which are one-dimensional and in range.

        Two parts of an array of offsets share a row. As the end of a range it comes from the earlier, since the
        later may be another rank's.
        """
        if len(self.parts) == 1 and len(ids):
            return self.mapped(self.parts[0]).take(ids, axis=0)
        rows = np.empty((len(ids), *self.shape[1:]), self.dtype)
        if ends:
            homes = np.searchsorted(self._bounds[:, 1], ids, side="right")
        else:
            homes = np.searchsorted(self._bounds[:, 0], ids, side="right") - 1
        order = np.argsort(homes, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(homes[order])) + 1) if len(ids) else ():
            part = self.parts[homes[places[0]]]
            rows[places] = self.mapped(part).take(ids[places] - part.start, axis=0)
        return rows

    def take_slices(self, slices: Slices, ends: bool = False) -> np.ndarray:
        """Copy each slice with one memcpy, where `take` would need an id and a bounds check for every row.

        With `ends`, it takes from an array of offsets the one at which each row ends.
        """
        shape, skip = (slices.ptr.item(-1), *self.shape[1:]), int(ends)
        if not shape[0] or not self.row_bytes:
            return np.empty(shape, self.dtype)
        if len(self.parts) == 1 and shape[0] == len(slices.filled) == len(slices.starts):  # Single rows.
            return self.take(slices.starts + skip)
        places = slices.places(self._row_bounds if ends else self._bounds)
        if places is None:  # Only the shards of a single graph cut through a slice.
            spans = np.stack([slices.starts, slices.stops], axis=1) + skip
            return np.concatenate([self.borrow(*span) for span in spans])
        homes = {0} if len(self.parts) == 1 else set(places[0].tolist())
        parts = {home: self.mapped(self.parts[home])[skip:] for home in homes}
        if slices.compiled:
            return join_with_kernel(parts, places, np.empty(shape, self.dtype))
        return np.frombuffer(join_with_python(parts, places), self.dtype).reshape(shape)

    def search(self, value: int) -> int:
        """How many of its values, which rise, are at most `value`. The bisection opens one file for most steps."""
        at = bisect_right(self.parts, value, lo=1, key=lambda part: self.read(part.start, part.start + 1).item())
        part, size = self.parts[at - 1], self.row_bytes
        with self.folder.open(part, header := self._header(part)) as stream:

            def value_at(row: int) -> int:
                return int.from_bytes(os.pread(stream.fileno(), size, len(header) + row * size), "little", signed=True)

            return part.start + bisect_right(range(part.stop - part.start), value, key=value_at)

    def verify(self, part: Part) -> None:
        self.folder.verify(part, self._header(part))

    def damaged(self, problem: str, row: int = 0) -> DamagedError:
        """The error for wrong content near `row`."""
        path = self.folder.path / self.parts[max(bisect_right(self._starts, row) - 1, 0)].path
        return DamagedError(f"{path} is damaged: {problem}. Run gprep validate for details.")

    def _checked(self, start: Any, stop: Any) -> tuple[int, int]:
        """Ranges often come from stored offsets, which may be damaged."""
        start, stop = int(start), len(self) if stop is None else int(stop)
        if not 0 <= start <= stop <= len(self):
            raise self.damaged(f"offsets point to rows {start} to {stop} of its {len(self):,}")
        return start, stop

    def _shape(self, part: Part) -> tuple[int, ...]:
        return (part.stop - part.start, *self.shape[1:])

    def _header(self, part: Part) -> bytes:
        if part.start not in self._headers:
            self._headers[part.start] = npy.header(self.dtype.name, self._shape(part))
        return self._headers[part.start]


def read_offsets(reader: ArrayReader, start: int, stop: int, limit: int) -> np.ndarray:
    """The int64 offsets that bound the rows [start, stop), checked to rise and to stay within `limit`."""
    return checked_offsets(reader, reader.read(start, stop + 1).astype(np.int64, copy=False), limit, start)


def borrow_offsets(reader: ArrayReader, start: int, stop: int, limit: int) -> np.ndarray:
    """The same, through the shared mapping, which is faster for a few rows."""
    return checked_offsets(reader, reader.borrow(start, stop + 1).astype(np.int64), limit, start)


def take_ranges(reader: ArrayReader, rows: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The int64 starts and stops that an array of offsets gives for `rows`, checked likewise."""
    starts = reader.take(rows).astype(np.int64, copy=False)
    stops = reader.take(rows + 1, ends=True).astype(np.int64, copy=False)
    check_ranges(reader, starts, stops, limit)
    return starts, stops


def take_lengths(reader: ArrayReader, slices: Slices, limit: int) -> tuple[np.ndarray, Slices]:
    """From an array of offsets, checked likewise: the length of each row in `slices`, and the entries of each slice."""
    bounds = Slices(slices.starts, slices.stops + 1, slices.compiled)
    offsets = reader.take_slices(bounds).astype(np.int64, copy=False)
    firsts, lasts = bounds.ptr[:-1], bounds.ptr[1:] - 1
    starts, stops = np.delete(offsets, lasts), np.delete(offsets, firsts)
    check_ranges(reader, starts, stops, limit)
    return stops - starts, Slices(offsets[firsts], offsets[lasts], slices.compiled)


def checked_offsets(reader: ArrayReader, offsets: np.ndarray, limit: int, row: int) -> np.ndarray:
    """`offsets`, which `reader` has from `row` on, if they rise within [0, limit]. Every graph read comes this way."""
    if offsets.item(0) < 0 or offsets.item(-1) > limit or np.count_nonzero(offsets[1:] < offsets[:-1]):
        raise bad_offsets(reader, limit, row)
    return offsets


def check_ranges(reader: ArrayReader, starts: np.ndarray, stops: np.ndarray, limit: int) -> None:
    """The same for rows that are not consecutive."""
    if len(starts) and (starts.min() < 0 or stops.max() > limit or np.count_nonzero(stops < starts)):
        raise bad_offsets(reader, limit)


def bad_offsets(reader: ArrayReader, limit: int, row: int = 0) -> DamagedError:
    return reader.damaged(f"its offsets do not rise from 0 to {limit:,}", row)


def take_rising(reader: ArrayReader, ids: np.ndarray, step: int) -> np.ndarray:
    """The rows at `ids`, which never fall, read at most `step` at a time and without mapping anything."""
    rows = np.empty((len(ids), *reader.shape[1:]), reader.dtype)
    done = 0
    while done < len(ids):
        first = int(ids[done])
        upto = max(done + 1, int(np.searchsorted(ids, first + step)))
        rows[done:upto] = reader.read(first, ids[upto - 1] + 1)[ids[done:upto] - first]
        done = upto
    return rows
