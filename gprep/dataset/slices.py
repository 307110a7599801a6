"""Copying many slices of consecutive rows, such as the nodes of some graphs, out of mapped files."""

from bisect import bisect_right
from operator import getitem
from typing import Any

import numpy as np

from gprep.format.reader import ArrayReader, check_ranges, checked_offsets
from gprep.model.indexing import offsets_of

Places = tuple[list[int], list[int], list[int]]


class Slices:
    """The rows `starts[i]:stops[i]` for each `i`, known to be in range. `ptr` has their offsets once joined."""

    def __init__(self, starts: np.ndarray, stops: np.ndarray) -> None:
        self.starts, self.stops, self.lengths = starts, stops, stops - starts
        self.ptr = offsets_of(self.lengths)
        self.filled = np.flatnonzero(self.lengths)
        """The slices that have rows."""
        self._places: dict[bytes, Places | None] = {}

    def places(self, parts: np.ndarray) -> Places | None:
        """For each filled slice, its one of `parts` and its start and stop in that; None if a slice lies in two.

        The arrays of a group are cut at the same rows, so the answer is kept for the next.
        """
        key = parts.tobytes()
        if key not in self._places:
            starts, stops = self.starts[self.filled], self.stops[self.filled]
            homes = parts[:, 0].searchsorted(starts, "right") - 1
            firsts, lasts = parts[homes].T
            places = homes.tolist(), (starts - firsts).tolist(), (stops - firsts).tolist()
            self._places[key] = None if np.count_nonzero(stops > lasts) else places
        return self._places[key]


class SliceReader:
    """Copies a slice with one memcpy, where an index array would need an id and a bounds check for every row.

    With `skip=1`, `join` takes from an array of offsets the one at which each row ends.
    """

    def __init__(self, reader: ArrayReader, skip: int = 0) -> None:
        self.reader, self._skip = reader, skip
        self._starts = [part.start for part in reader.parts]
        self._bounds = np.array([(part.start, part.stop - skip) for part in reader.parts])

    def one(self, start: int, stop: int) -> np.ndarray:
        """The rows [start, stop), which are in range. They may be read-only and mapped: copy them to keep them."""
        part = self.reader.parts[bisect_right(self._starts, start) - 1]
        if start == stop or stop > part.stop:
            return self.reader.read(start, stop)
        return self.reader.mapped(part)[start - part.start : stop - part.start]

    def join(self, slices: Slices) -> np.ndarray:
        reader = self.reader
        shape = (slices.ptr.item(-1), *reader.shape[1:])
        if not shape[0] or not reader.row_bytes:
            return np.empty(shape, reader.dtype)
        if len(reader.parts) == 1 and shape[0] == len(slices.filled) == len(slices.starts):  # Single rows.
            return reader.take(slices.starts + self._skip)
        return np.frombuffer(bytearray().join(self._pieces(slices)), reader.dtype).reshape(shape)

    def join_offsets(self, slices: Slices, limit: int) -> tuple[np.ndarray, Slices]:
        """From an array of offsets up to `limit`: the length of each row in `slices`, and the entries of each slice."""
        bounds = Slices(slices.starts, slices.stops + 1)
        offsets = self.join(bounds).astype(np.int64, copy=False)
        firsts, lasts = bounds.ptr[:-1], bounds.ptr[1:] - 1
        starts, stops = np.delete(offsets, lasts), np.delete(offsets, firsts)
        check_ranges(self.reader, starts, stops, limit)
        return stops - starts, Slices(offsets[firsts], offsets[lasts])

    def one_offsets(self, start: int, stop: int, limit: int) -> np.ndarray:
        """From an array of offsets up to `limit`: those that bound the rows [start, stop)."""
        return checked_offsets(self.reader, self.one(start, stop + 1).astype(np.int64), limit, start)

    def _pieces(self, slices: Slices) -> list[Any]:
        """Memoryviews, because they are sliced and joined faster than arrays."""
        places, skip = slices.places(self._bounds), self._skip
        if places is None:  # Only the shards of a single graph cut through a slice.
            return [self.one(*span).data for span in np.stack([slices.starts, slices.stops], axis=1) + skip]
        homes, starts, stops = places
        views = {home: self.reader.mapped(self.reader.parts[home]).data[skip:] for home in set(homes)}
        return list(map(getitem, map(views.__getitem__, homes), map(slice, starts, stops)))
