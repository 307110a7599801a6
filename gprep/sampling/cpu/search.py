"""Bisecting many ranges of one array."""

import numpy as np

from gprep.engine.jit import bare
from gprep.engine.prefetch import prefetch

U = np.uint64
# So many searches take their steps in turn, so that their cache misses overlap.
_BLOCK = 64


@bare
def search(table: np.ndarray, places: np.ndarray, sizes: np.ndarray, values: np.ndarray, past: bool) -> None:
    """Move each of `places` over those of its next `sizes` entries that are below its value, or with `past` equal."""
    base = np.int64(table.ctypes.data)
    for low in range(0, len(places), _BLOCK):
        high, left = min(low + _BLOCK, len(places)), 1
        for at in range(low, high):
            prefetch(base + (places[at] + (sizes[at] >> 1)) * table.itemsize)
        while left:
            left = 0
            for at in range(U(low), U(high)):
                size = sizes[at]
                if size > 0:
                    # No branch on the comparison, since that is a coin toss.
                    half = size >> 1
                    entry = table[U(places[at] + half)]
                    below = np.int64((entry < values[at]) | (past & (entry == values[at])))
                    places[at] += below * (half + 1)
                    sizes[at] = size = (size - below) >> 1
                    left |= size
                    prefetch(base + (places[at] + (size >> 1)) * table.itemsize)
