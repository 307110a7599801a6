"""Copying many runs of consecutive rows, such as the nodes of some graphs, out of mapped files."""

from bisect import bisect_right
from operator import getitem
from typing import Any

import numpy as np

from gprep.model.indexing import offsets_of
from gprep.storage.reader import ArrayReader

Places = tuple[list[int], list[int], list[int]]


class Runs:
    """The rows `starts[i]:stops[i]` for each `i`, known to be in range. `ptr` has their offsets once joined."""

    def __init__(self, starts: np.ndarray, stops: np.ndarray) -> None:
        self.starts, self.stops, self.lengths = starts, stops, stops - starts
        self.ptr = offsets_of(self.lengths)
        self.filled = np.flatnonzero(self.lengths)
        """The runs that have rows."""
        self._places: dict[bytes, Places | None] = {}

    def places(self, parts: np.ndarray) -> Places | None:
        """For each filled run, its one of `parts` and its start and stop in that; None if a run lies in two.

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


class RunReader:
    """Copies a run with one memcpy, where an index array would need an id and a bounds check for every row.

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

    def join(self, runs: Runs) -> np.ndarray:
        reader = self.reader
        shape = (runs.ptr.item(-1), *reader.shape[1:])
        if not shape[0] or not reader.row_bytes:
            return np.empty(shape, reader.dtype)
        if len(reader.parts) == 1 and shape[0] == len(runs.filled) == len(runs.starts):  # Single rows.
            return reader.take(runs.starts + self._skip)
        return np.frombuffer(bytearray().join(self._pieces(runs)), reader.dtype).reshape(shape)

    def join_offsets(self, runs: Runs, limit: int) -> tuple[np.ndarray, Runs]:
        """From an array of offsets up to `limit`: the length of each row in `runs`, and the entries of each run."""
        bounds = Runs(runs.starts, runs.stops + 1)
        offsets = self.join(bounds).astype(np.int64, copy=False)
        starts, stops = offsets[bounds.ptr[:-1]], offsets[bounds.ptr[1:] - 1]
        lengths = np.delete(np.diff(offsets), bounds.ptr[1:-1] - 1)
        if len(offsets) and (offsets.min() < 0 or stops.max() > limit or lengths.min(initial=0) < 0):
            raise self.bad_offsets(limit)
        return lengths, Runs(starts, stops)

    def one_offsets(self, start: int, stop: int, limit: int) -> np.ndarray:
        """From an array of offsets up to `limit`: those that bound the rows [start, stop)."""
        offsets = self.one(start, stop + 1).astype(np.int64)
        if offsets.item(0) < 0 or offsets.item(-1) > limit or np.count_nonzero(offsets[1:] < offsets[:-1]):
            raise self.bad_offsets(limit, start)
        return offsets

    def bad_offsets(self, limit: int, row: int = 0) -> Exception:
        return self.reader.damaged(f"its offsets do not rise from 0 to {limit:,}", row)

    def _pieces(self, runs: Runs) -> list[Any]:
        """Memoryviews, because they are sliced and joined faster than arrays."""
        places, skip = runs.places(self._bounds), self._skip
        if places is None:  # Only the shards of a single graph cut through a run.
            return [self.one(*run).data for run in np.stack([runs.starts, runs.stops], axis=1) + skip]
        homes, starts, stops = places
        views = {home: self.reader.mapped(self.reader.parts[home]).data[skip:] for home in set(homes)}
        return list(map(getitem, map(views.__getitem__, homes), map(slice, starts, stops)))
