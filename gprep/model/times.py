"""Times in memory: users' dates as the microseconds that are stored, and the rows that have no time."""

import math
from datetime import UTC, date
from typing import Any

import numpy as np

from gprep.errors import DataError
from gprep.model.meaning import NO_TIME

TIME = "time"
"""The attribute that says when a node appeared or an edge happened."""

DATES = np.dtype("datetime64[us]")


def lacks_time(times: np.ndarray) -> np.ndarray:
    """Which of these times are missing: NaN among floats, and `NO_TIME` among integers."""
    return np.isnan(times) if times.dtype.kind == "f" else times == NO_TIME


def is_late(times: np.ndarray, since: float) -> np.ndarray:
    """Which times are `since` or later, exactly, whatever their dtype. A missing one is not."""
    if times.dtype.kind == "f":
        return times >= np.float64(since)
    return (times >= math.ceil(since)) & ~lacks_time(times)


def as_dates(value: Any) -> np.ndarray | None:
    """datetime64 of any unit, in UTC, if `value` holds dates of Python, NumPy, pandas, Polars or Arrow."""
    if getattr(getattr(value, "dtype", None), "kind", None) == "M":
        return np.asarray(value, value.dtype if isinstance(value.dtype, np.dtype) else DATES)
    if isinstance(value, date | list | tuple):
        value = np.array(value, object)
    elif hasattr(value, "to_numpy"):
        value = np.asarray(value)
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.kind == "M":
        return value
    if value.dtype != object or not all(item is None or isinstance(item, date | np.datetime64) for item in value.flat):
        return None
    if all(item is None for item in value.flat):
        return None
    return np.array([_in_utc(item) for item in value.flat], DATES).reshape(value.shape)


def in_microseconds(dates: np.ndarray, what: str) -> np.ndarray:
    """datetime64 of any unit as `DATES`, exactly."""
    if dates.dtype == DATES:
        return dates
    converted = dates.astype(DATES)
    changed = (converted.astype(dates.dtype) != dates) & ~np.isnat(dates)
    if changed.any():
        raise DataError(
            f"{what} has the date {dates[changed][0]}, but dates are stored as 64-bit microseconds since 1970. "
            f"Round it with astype({DATES.name!r})."
        )
    return converted


def iso_dates(microseconds: np.ndarray) -> np.ndarray:
    """Stored dates as text in UTC, all to the day, the second or the microsecond: the first that loses nothing."""
    dates = microseconds.view(DATES)
    known = dates[~np.isnat(dates)]
    exact = (unit for unit in ("D", "s", "us") if (known.astype(f"datetime64[{unit}]") == known).all())
    return dates.astype(f"datetime64[{next(exact)}]").astype(str)


def _in_utc(moment: Any) -> Any:
    """A date without a zone is taken as UTC, as `import` takes it."""
    if moment != moment:  # NaT
        return None
    return moment.astimezone(UTC).replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment
