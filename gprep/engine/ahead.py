"""Working ahead of a caller that takes the results in order."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cancel_or_finish(futures: list[Future]) -> None:
    """The caller is about to close or remove the files that these tasks use."""
    wait([future for future in futures if not future.cancel()])


def in_order(
    submit: Callable[[T], Future[R]],
    items: Iterable[T],
    ahead: int,
    *,
    abandon: Callable[[list[Future]], object] = cancel_or_finish,
    nbytes: Callable[[T], float] = lambda item: 0,
    budget: float = math.inf,
) -> Generator[R]:
    """The result of `submit(item)` for each item, with at most `ahead` submitted beyond the one that is waited for.

    An item is submitted only when the `budget` has room for its `nbytes`, or when it would be the only one.
    If the generator raises or is closed, `abandon` gets the futures whose results were not taken.
    """
    pending: deque[tuple[Future[R], float]] = deque()

    def next_result() -> R:
        # The future stays pending until it is done, so that `abandon` gets it after Ctrl-C too.
        result = pending[0][0].result()
        pending.popleft()
        return result

    try:
        for item in items:
            needed = nbytes(item)
            while pending and needed + sum(size for _, size in pending) > budget:
                yield next_result()
            pending.append((submit(item), needed))
            if len(pending) > ahead:
                yield next_result()
        while pending:
            yield next_result()
    finally:
        abandon([future for future, _ in pending])
        pending.clear()


def map_ahead(task: Callable[[T], R], items: Iterable[T], threads: int, name: str) -> Generator[R]:
    """`task(item)` for each item, on threads of its own. It is for a generator that a user holds, and no `Engine` owns.

    The threads have ended when it returns or raises. If it is closed early, they end after the tasks that they are on.
    """
    pool, closed = ThreadPoolExecutor(threads, name), False
    try:
        yield from in_order(lambda item: pool.submit(task, item), items, threads, abandon=lambda futures: None)
    except GeneratorExit:
        # The garbage collector may be closing it, on any thread and under any lock, where a join can deadlock.
        closed = True
        raise
    finally:
        pool.shutdown(wait=not closed, cancel_futures=True)
