"""Copying many slices of consecutive rows, such as the nodes of some graphs, out of mapped files."""

from bisect import bisect_right
from operator import getitem
from typing import Any

import numpy as np

from gprep.format.reader import ArrayReader, check_ranges, checked_offsets
from gprep.model.indexing import offsets_of

Places = tuple[np.ndarray, np.ndarray, np.ndarray]

# Loading Numba takes as long as its kernels save in a few epochs of this many graphs.
KERNELS_FROM = 1 << 14


class Slices:
    """The rows `starts[i]:stops[i]` for each `i`, known to be in range. `ptr` has their offsets once joined.

    If `compiled`, kernels join them.
    """

    def __init__(self, starts: np.ndarray, stops: np.ndarray, compiled: bool = False) -> None:
        self.starts, self.stops, self.lengths, self.compiled = starts, stops, stops - starts, compiled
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
            places = homes, starts - firsts, stops - firsts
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
        places = slices.places(self._bounds)
        if places is None:  # Only the shards of a single graph cut through a slice.
            spans = np.stack([slices.starts, slices.stops], axis=1) + self._skip
            return np.concatenate([self.one(*span) for span in spans])
        homes, starts, stops = places
        parts = {home: reader.mapped(reader.parts[home])[self._skip :] for home in self._distinct(homes)}
        if slices.compiled:
            from gprep.kernels.cpu.collate import copy_slices

            addresses, rows = np.empty(len(reader.parts), np.int64), np.empty(shape, reader.dtype)
            addresses[list(parts)] = [part.ctypes.data for part in parts.values()]
            copy_slices(
                addresses[homes] + starts * reader.row_bytes, (stops - starts) * reader.row_bytes, rows.ctypes.data
            )
            return rows
        # Memoryviews, because they are sliced and joined faster than arrays.
        views: dict[int, Any] = {home: part.data for home, part in parts.items()}
        pieces: Any = map(getitem, map(views.__getitem__, homes.tolist()), map(slice, starts.tolist(), stops.tolist()))
        return np.frombuffer(bytearray().join(pieces), reader.dtype).reshape(shape)

    def join_offsets(self, slices: Slices, limit: int) -> tuple[np.ndarray, Slices]:
        """From an array of offsets up to `limit`: the length of each row in `slices`, and the entries of each slice."""
        bounds = Slices(slices.starts, slices.stops + 1, slices.compiled)
        offsets = self.join(bounds).astype(np.int64, copy=False)
        firsts, lasts = bounds.ptr[:-1], bounds.ptr[1:] - 1
        starts, stops = np.delete(offsets, lasts), np.delete(offsets, firsts)
        check_ranges(self.reader, starts, stops, limit)
        return stops - starts, Slices(offsets[firsts], offsets[lasts], slices.compiled)

    def one_offsets(self, start: int, stop: int, limit: int) -> np.ndarray:
        """From an array of offsets up to `limit`: those that bound the rows [start, stop)."""
        return checked_offsets(self.reader, self.one(start, stop + 1).astype(np.int64), limit, start)

    def _distinct(self, homes: np.ndarray) -> set[int]:
        return {0} if len(self._starts) == 1 else set(homes.tolist())
