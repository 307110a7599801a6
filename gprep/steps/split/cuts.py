"""Cuts in time: as users write them, as an attribute's values, and as the keys that sort like those."""

import math
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from gprep.errors import UsageError
from gprep.format.column import ColumnReader
from gprep.model.times import DATES, as_dates, iso_dates
from gprep.ops.times import check_comparable, parse_date

_SIGN = 1 << 63
_LAST_KEY = 2**64 - 1


def as_texts(at: Any) -> tuple[str, ...]:
    """One or two numbers or dates of any kind, as the command line has them."""
    if isinstance(at, str):
        at = at.split(",")
    texts = tuple(map(_text, at if isinstance(at, Sequence) or np.ndim(at) else [at]))
    if not 1 <= len(texts) <= 2:
        raise UsageError(f"--at has {len(texts)} times; give where valid and test start, or where test does.")
    return texts


def times_at(at: Sequence[str], column: ColumnReader, name: str) -> list[float]:
    """Where valid and test start, as values of the attribute `name`."""
    times = []
    for text in at:
        number, date = _number(text), parse_date(text)
        time = date if number is None else number
        assert time is not None
        check_comparable(np.array(time), "dates" if number is None else None, [column], "The cut", name)
        times.append(time)
    if times[0] > times[-1]:
        raise UsageError(f"--at has {at[0]} before {at[1]}; give the earlier time first.")
    return [times[0], times[-1]]


def key_of(time: float, dtype: np.dtype) -> np.uint64:
    """The least key of the values of this dtype that are `time` or later."""
    if dtype.kind == "f":
        bits = int(np.float64(time + 0.0).view(np.uint64))
        return np.uint64(_LAST_KEY - bits if bits >= _SIGN else bits + _SIGN)
    return np.uint64(min(max(math.ceil(time) + (0 if dtype == np.uint64 else _SIGN), 0), _LAST_KEY))


def time_of(key: np.uint64, dtype: np.dtype) -> float:
    """The inverse. It is finite, since JSON has no other numbers."""
    if dtype.kind != "f":
        return int(key) - (0 if dtype == np.uint64 else _SIGN)
    largest = sys.float_info.max
    bits = int(np.clip(key, key_of(-largest, dtype), key_of(largest, dtype)))
    return float(np.uint64(bits - _SIGN if bits >= _SIGN else _LAST_KEY - bits).view(np.float64))


def shown(time: float, column: ColumnReader) -> str:
    is_date = column.encoding.time == "dates" and abs(time) < _SIGN
    return str(iso_dates(np.array([math.ceil(time)]))[0] if is_date else time)


def _text(time: Any) -> str:
    if isinstance(time, str) and (_number(time) is not None or parse_date(time.strip()) is not None):
        return time.strip()
    if isinstance(time, Real) and _number(str(time)) is not None:
        return str(time)
    dates = None if isinstance(time, str) else as_dates(np.array(time) if isinstance(time, np.datetime64) else time)
    if dates is None or dates.size != 1 or np.isnat(dates).any():
        raise UsageError(f"--at has {time!r}, which is neither a finite number nor a date such as 2023-01-01.")
    return str(iso_dates(dates.astype(DATES).reshape(1).view(np.int64))[0])


def _number(text: str) -> float | None:
    for kind in (int, float):
        try:
            number = kind(text)
        except ValueError:
            continue
        return number if abs(number) <= _LAST_KEY or (kind is float and math.isfinite(number)) else None
    return None
