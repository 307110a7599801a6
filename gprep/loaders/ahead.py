"""Preparing the next steps while this one is used."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def ahead(prepare: Callable[[int], T], steps: range, threads: int) -> Generator[T, None, None]:
    """`prepare(step)` for each step, in order. As many lie ahead of the current one as there are threads.

    The threads have ended when it returns or raises. If it is closed early, they end after the steps that they are on.
    """
    pool, remaining, closed = ThreadPoolExecutor(threads, "gprep-loader"), iter(steps), False
    try:
        pending = deque(pool.submit(prepare, step) for step in islice(remaining, threads))
        while pending:
            pending.extend(pool.submit(prepare, step) for step in islice(remaining, 1))
            yield pending.popleft().result()
    except GeneratorExit:
        # The garbage collector may be closing it, on any thread and under any lock, where a join can deadlock.
        closed = True
        raise
    finally:
        pool.shutdown(wait=not closed, cancel_futures=True)
