"""Closing the files of a call that has failed.

A caller may hold an error for long: a notebook keeps the last one, and one in a reference cycle waits for the garbage
collector. Its traceback would keep the call's half-read files, its locks on datasets and its blocks of data.
"""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_closers: ContextVar[list[Callable[[], object]] | None] = ContextVar("closers", default=None)


@contextmanager
def releasing() -> Iterator[None]:
    """After an error, drop the local variables in its traceback, as `assertRaises` does, and close what was noted."""
    callers_error, closers = sys.exception(), list[Callable[[], object]]()
    token = _closers.set(closers)
    try:
        yield
    except BaseException as error:
        _clear_frames(error, callers_error)
        for close in closers:
            close()
        raise
    finally:
        _closers.reset(token)


def close_on_failure(close: Callable[[], object]) -> None:
    """For what a closure may hold, which no clearing of frames lets go. Outside `releasing` it does nothing."""
    if (closers := _closers.get()) is not None:
        closers.append(close)


def _clear_frames(error: BaseException, callers_error: BaseException | None) -> None:
    """Those of the errors behind it too, but not of the one that the caller was handling."""
    waiting, seen = [error], {id(callers_error)}
    while waiting:
        link = waiting.pop()
        if id(link) not in seen:
            seen.add(id(link))
            traceback.clear_frames(link.__traceback__)
            waiting += [earlier for earlier in (link.__cause__, link.__context__) if earlier is not None]
