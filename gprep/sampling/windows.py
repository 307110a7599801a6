"""The times that a seed may see: a window as a user gives it, and the limits that it makes of a seed's time."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np

from gprep.errors import UsageError
from gprep.model.meaning import NO_TIME, Time
from gprep.ops.times import GIVE_A_UNIT

_LATEST = np.iinfo(np.int64).max
_MICROSECONDS = {
    name: count
    for names, count in (
        ("us microsecond microseconds", 1),
        ("ms millisecond milliseconds", 10**3),
        ("s second seconds", 10**6),
        ("min minute minutes", 60 * 10**6),
        ("h hour hours", 3600 * 10**6),
        ("d D day days", 86400 * 10**6),
        ("w W week weeks", 7 * 86400 * 10**6),
    )
    for name in names.split()
}
_DURATION = re.compile(r"\s*(-?[0-9]{1,30}(?:\.[0-9]{1,30})?)\s*([A-Za-z]+)\s*")


def check_window(window: Any, kinds: set[Time | None], name: str) -> int | float:
    """The window's length, in the unit of the times called `name`, which are of these `kinds`."""
    if isinstance(window, Real) and not isinstance(window, bool | np.timedelta64):
        length = int(window) if isinstance(window, Integral) else float(window)
        if "dates" in kinds:
            raise UsageError(
                f"window is the bare number {window}, but {name!r} holds dates. Give a duration, such as '30d'."
            )
    else:
        length = _microseconds(window)
        if kinds & {"numbers", None}:
            raise UsageError(
                f"window is the duration {window!r}, but {name!r} does not hold dates. Give a number in the unit of "
                f"the times. {GIVE_A_UNIT}"
            )
    if not 0 < length < math.inf:
        raise UsageError(f"window is {window!r}; it must be more than 0, and finite. For no window, leave it out.")
    return length


def _microseconds(window: Any) -> int:
    if isinstance(window, timedelta):
        return window // timedelta(microseconds=1)
    # Months and years differ in length.
    if isinstance(window, np.timedelta64) and np.datetime_data(window.dtype)[0] not in ("Y", "M", "generic"):
        return int(window.astype("timedelta64[us]").astype(np.int64))
    if isinstance(window, str) and (match := _DURATION.fullmatch(window)) and match[2] in _MICROSECONDS:
        return math.floor(Fraction(match[1]) * _MICROSECONDS[match[2]])
    raise UsageError(
        f"window is {window!r}. For dates, give a timedelta, or a duration such as '30d' in us, ms, s, min, h, d or w. "
        "For bare times, give a number."
    )


def time_limits(
    before: np.ndarray, window: float | None, inclusive: bool, dtype: np.dtype
) -> tuple[np.ndarray | None, np.ndarray]:
    """For each seed, the first time of `dtype` that it sees, if there is a window, and the first that it does not."""
    if dtype.kind == "f":
        before = before.astype(dtype)
        return None if window is None else before - window, np.nextafter(before, np.inf) if inclusive else before
    if before.dtype.kind == "f":
        since = None if window is None else _as_integers(np.ceil(before - window))
        until = _as_integers(np.floor(before) if inclusive else np.ceil(before))
    else:
        # Floats could not tell one microsecond from the next, so this stays in integers, and short of overflow.
        length = None if window is None else min(math.floor(window), _LATEST)
        since, until = None if length is None else np.maximum(before, NO_TIME + length) - length, before
    return since, np.minimum(until, _LATEST - 1) + 1 if inclusive else until


def _as_integers(times: np.ndarray) -> np.ndarray:
    """Whole floats, with those past either end of int64 at that end. The lowest stays later than no time at all."""
    inside = np.abs(times) < 2.0**63
    return np.where(inside, np.where(inside, times, 0).astype(np.int64), np.where(times > 0, _LATEST, NO_TIME + 1))
