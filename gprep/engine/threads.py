"""Sharing ranges of rows among threads that outlive the call, since starting them can take longer than it."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise

_lent: ContextVar[ThreadPoolExecutor | None] = ContextVar("lent", default=None)


def run_parts(task: Callable[[int, int], bool], bounds: list[int], threads: int) -> bool:
    """Whether `task(first, last)` is true for each range. The calling thread is one of the `threads`."""
    if len(bounds) == 2:
        return task(*bounds)
    pending = list(pairwise(bounds))
    queue = iter(pending)

    def drain() -> bool:
        return all(task(first, last) for first, last in queue)

    helpers = [(_lent.get() or _pool(threads - 1)).submit(drain) for _ in range(min(threads, len(pending)) - 1)]
    try:
        done = drain()
    finally:
        pending.clear()  # After an interrupt, the others stop at their next part.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    return all([done, *(helper.result() for helper in started)])


@contextmanager
def lending(pool: ThreadPoolExecutor) -> Iterator[None]:
    """Let this thread's calls use `pool`, so that a step starts no threads that outlive it."""
    token = _lent.set(pool)
    try:
        yield
    finally:
        _lent.reset(token)


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "gprep-kernel")


os.register_at_fork(after_in_child=_pool.cache_clear)  # A child, such as a DataLoader's worker, has no threads.
