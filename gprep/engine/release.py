"""Closing the files of a call that has failed."""

import sys
import traceback
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def releasing(function: Callable[P, R]) -> Callable[P, R]:
    """When `function` raises, drop the local variables that the traceback would keep, as `assertRaises` does.

    Among them are half-read files, locks on datasets and blocks of data. A caller may hold an error for long: a
    notebook keeps the last one, and one in a reference cycle waits for the garbage collector.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        callers = sys.exception()
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            _clear_frames(error, callers)
            raise

    return call


def _clear_frames(error: BaseException, callers: BaseException | None) -> None:
    """Those of the errors behind it too, but not of the one that the caller was handling."""
    waiting: list[BaseException | None] = [error]
    seen = {id(None), id(callers)}
    while waiting:
        if id(link := waiting.pop()) not in seen:
            assert link is not None
            seen.add(id(link))
            traceback.clear_frames(link.__traceback__)
            waiting += [link.__cause__, link.__context__]
