"""Bad rows, counted by kind, so that one run tells of all that is wrong with a file."""

import threading

import numpy as np

from gprep.errors import NEXT_LINE, DataError

_SHOWN = 60


class Problems:
    """Threads may add in any order: each kind keeps its earliest place. `unit` is "line" or "row".

    `advice` has a sentence to add to whatever is wrong at a place.
    """

    def __init__(self, name: str, unit: str) -> None:
        self._name, self._unit = name, unit
        self._first: dict[str, tuple[int, str]] = {}
        self._places: dict[str, int] = {}
        self._lock = threading.Lock()
        self.advice: dict[int, str] = {}

    def add(self, kind: str, places: list[int] | np.ndarray, message: str) -> None:
        """Count `places`, which ascend. `message` is about the first of them."""
        found = int(places[0]), message
        with self._lock:
            self._first[kind] = min(self._first.get(kind, found), found)
            self._places[kind] = self._places.get(kind, 0) + len(places)

    def check(self) -> None:
        """Raise an error that lists every kind, if there is any."""
        lines = []
        for kind, (place, message) in sorted(self._first.items(), key=lambda item: item[1]):
            total = f" ({self._places[kind]:,} {kind} in all.)" if self._places[kind] > 1 else ""
            lines.append(f"{self._name}, {self._unit} {place}: {message}{total}{self.advice.get(place, '')}")
        if len(lines) > 1:
            lines.insert(0, f"{self._name} has {len(lines)} kinds of bad rows.")
        if lines:
            raise DataError(NEXT_LINE.join(lines))


def quoted(value: object) -> str:
    """A cell or a line as a message shows it."""
    return repr(f"{value[:_SHOWN]}..." if isinstance(value, str) and len(value) > _SHOWN else value)
