"""How the library tells of its work without printing. The command line listens; by default nobody does."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], object]
Tracker = Callable[[str, int | None, str], AbstractContextManager[Advance]]

log = logging.getLogger("gprep")


@contextmanager
def _silent(label: str, total: int | None, unit: str) -> Iterator[Advance]:
    yield lambda amount: None


_tracker: Tracker = _silent


def track(label: str, total: int | None, unit: str = "B") -> AbstractContextManager[Advance]:
    """Follow one piece of work; call the value of the `with` statement with each amount done."""
    return _tracker(label, total, unit)


def listen(tracker: Tracker = _silent) -> None:
    global _tracker
    _tracker = tracker
