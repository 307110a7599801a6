"""Preparing the next steps while this one is used."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def ahead(prepare: Callable[[int], T], count: int, threads: int) -> Iterator[T]:
    """`prepare(step)` for each step, in order. As many lie ahead of the current one as there are threads."""
    pool, steps = ThreadPoolExecutor(threads, "gprep-loader"), iter(range(count))
    try:
        pending = deque(pool.submit(prepare, step) for step in islice(steps, threads))
        while pending:
            pending.extend(pool.submit(prepare, step) for step in islice(steps, 1))
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
