"""Cutting a matrix's rows into parts of equal work."""

import numpy as np

from gprep.engine.jit import jit

# Less work than this, in entries times features, is done by the time that another thread has woken.
MIN_PART = 1 << 20
# OpenMP's threads are awake, and pay for themselves with parts this many times smaller.
_OPENMP_DIVISOR = 8
# Parts with as many entries differ in their cache misses, so each thread takes several, as it becomes free.
PARTS_PER_THREAD = 16
# Starting and writing a row costs about as much as this many entries.
ROW_COST = 2
# An entry of a narrower matrix still reads a whole cache line.
_MIN_WIDTH = 16


def row_parts(indptr: np.ndarray, num_entries: int, width: int, threads: int, openmp: bool = False) -> np.ndarray:
    """The bounds of ranges of rows that take about equal work."""
    work = (num_entries + ROW_COST * len(indptr)) * max(width, _MIN_WIDTH)
    parts = min(work * (_OPENMP_DIVISOR if openmp else 1) // MIN_PART, threads * PARTS_PER_THREAD)
    return _balance(indptr, parts, ROW_COST) if parts > 1 else np.array([0, len(indptr) - 1])


@jit
def _balance(indptr: np.ndarray, parts: int, row_cost: int) -> np.ndarray:
    num_rows = len(indptr) - 1
    bounds = np.full(parts + 1, num_rows)
    bounds[0] = 0
    for part in range(1, parts):
        target = (indptr[num_rows] + row_cost * num_rows) * part // parts
        low, high = bounds[part - 1], num_rows
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if indptr[middle] + row_cost * middle < target else (low, middle)
        bounds[part] = low
    return bounds
