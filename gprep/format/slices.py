"""Many slices of consecutive rows, such as the nodes of some graphs, and copying them out of mapped parts."""

from operator import getitem
from typing import Any

import numpy as np

from gprep.model.indexing import offsets_of

Places = tuple[np.ndarray, np.ndarray, np.ndarray]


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


def join_with_python(parts: dict[int, np.ndarray], places: Places) -> bytearray:
    """The bytes of the slices at `places`, end to end. Memoryviews are sliced and joined faster than arrays."""
    homes, starts, stops = places
    views: dict[int, Any] = {home: part.data for home, part in parts.items()}
    pieces: Any = map(getitem, map(views.__getitem__, homes.tolist()), map(slice, starts.tolist(), stops.tolist()))
    return bytearray().join(pieces)


def join_with_kernel(parts: dict[int, np.ndarray], places: Places, out: np.ndarray) -> np.ndarray:
    """The same into `out`, which has as many rows. It is faster once Numba is loaded."""
    from gprep.format.collate import copy_slices

    homes, starts, stops = places
    addresses, row_bytes = np.empty(max(parts) + 1, np.int64), out.nbytes // len(out)
    addresses[list(parts)] = [part.ctypes.data for part in parts.values()]
    copy_slices(addresses[homes] + starts * row_bytes, (stops - starts) * row_bytes, out.ctypes.data)
    return out
