"""Sharing a matrix's rows among threads that outlive the call, since starting them can take longer than it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise

import numpy as np

from gprep.kernels.cpu.jit import jit

# Less work than this, in entries times features, is done by the time that another thread has woken.
MIN_PART = 1 << 20
# Parts with as many entries differ in their cache misses, so each thread takes several, as it becomes free.
PARTS_PER_THREAD = 16
# Starting and writing a row costs about as much as this many entries.
ROW_COST = 2
# An entry of a narrower matrix still reads a whole cache line.
_MIN_WIDTH = 16


def row_parts(indptr: np.ndarray, num_entries: int, width: int, threads: int) -> list[int]:
    """The bounds of ranges of rows that take about equal work."""
    work = (num_entries + ROW_COST * len(indptr)) * max(width, _MIN_WIDTH)
    parts = min(work // MIN_PART, threads * PARTS_PER_THREAD)
    return _balance(indptr, parts, ROW_COST).tolist() if parts > 1 else [0, len(indptr) - 1]


def run_parts(task: Callable[[int, int], bool], bounds: list[int], threads: int) -> bool:
    """Whether `task(first, last)` is true for each range. The calling thread is one of the `threads`."""
    pending = list(pairwise(bounds))
    queue = iter(pending)

    def drain() -> bool:
        return all(task(first, last) for first, last in queue)

    helpers = [_pool(threads - 1).submit(drain) for _ in range(min(threads, len(pending)) - 1)]
    try:
        done = drain()
    finally:
        pending.clear()  # After an interrupt, the others stop at their next part.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    return all([done, *(helper.result() for helper in started)])


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "gprep-spmm")


os.register_at_fork(after_in_child=_pool.cache_clear)  # A child, such as a DataLoader's worker, has no threads.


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
