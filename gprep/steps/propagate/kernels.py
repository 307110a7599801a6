"""The work on single rows that comes before and after each SpMM of a propagation."""

from typing import Any

import numpy as np

from gprep.engine.jit import jit

_LARGEST = np.finfo(np.float32).max


@jit
def weigh_rows(first: int, indptr: np.ndarray, indices: np.ndarray, weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's total weight, and what its diagonal lacks of having one self-loop: its last, or a new one of 1."""
    totals, lacking = np.empty(len(indptr) - 1), np.empty(len(indptr) - 1)
    for row in range(len(totals)):
        start, stop = indptr[row], indptr[row + 1]
        if weight is None:
            loops = 0
            for column in indices[start:stop]:
                loops += column == first + row
            totals[row], lacking[row] = stop - start, 1 - loops
        else:
            total, diagonal, last = 0.0, 0.0, 1.0
            for entry in range(start, stop):
                total += weight[entry]
                if indices[entry] == first + row:
                    diagonal += weight[entry]
                    last = weight[entry]
            totals[row], lacking[row] = total, last - diagonal
    return totals, lacking


@jit
def scale_rows(rows: np.ndarray, first_column: int, factors: np.ndarray, out: np.ndarray) -> int:
    """Fill `out` with a strip of `rows`, each times its factor. Returns how many values are NaN or infinite."""
    nonfinite = 0
    for row in range(len(out)):
        source, target, factor = rows[row, first_column:], out[row], factors[row]
        for column in range(len(target)):
            nonfinite += not abs(source[column]) <= _LARGEST
            target[column] = source[column] * factor
    return nonfinite


@jit
def finish_rows(sums: np.ndarray, own: np.ndarray, loops: np.ndarray, factors: np.ndarray) -> None:
    """Add to each row of `sums` its `own` features times the weight of its loop, then multiply it by its factor."""
    for row in range(len(sums)):
        target, source, loop, factor = sums[row], own[row], loops[row], factors[row]
        if loop:
            for column in range(len(target)):
                target[column] = (target[column] + loop * source[column]) * factor
        else:
            for column in range(len(target)):
                target[column] *= factor
