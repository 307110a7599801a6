"""A kernel in a file of its own, so that Numba is loaded only for it."""

import numpy as np

from gprep.engine.jit import bare


@bare
def sum_in_rows(offsets: np.ndarray, weights: np.ndarray, total: float) -> None:
    """Replace `weights` with their sums within each row. The first row goes on from `total`."""
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            if weights[at] > 0:
                total += max(weights[at], total * 2.0**-52)
            if not (weights[at] >= 0 and total < np.inf):
                total = np.nan
            weights[at] = total
        total = 0.0
