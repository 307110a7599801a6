"""Which times can be compared with which. Sampling, conditions and fill values all follow this one rule."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader
from gprep.format.manifest import Manifest
from gprep.model.indexing import spans
from gprep.model.meaning import Time
from gprep.model.names import describe
from gprep.model.times import DATES, TIME, as_dates, lacks_time

GIVE_A_UNIT = "If the numbers count from 1970, as Unix seconds do, read them with `--time-unit s`, ms, us or ns."

# As microseconds, these are the years 1970 (from 27 February) to 2286. As milliseconds, the lower one is 2128.
_PLAINLY_MICROSECONDS = (5e12, 1e16)
# From here on, a number stands for "later than everything". As nanoseconds, it is the year 2116.
_ENDLESS = 2.0**62
# Units differ by a factor of 1,000. This leaves a factor of 10 for the dates themselves to differ by.
_OTHER_UNIT = (100, 10_000)
# As seconds, this is 1973. Smaller times count from somewhere else, and may well grow a hundredfold.
_FROM_1970 = 1e8
_SAMPLE = 256
_BLOCK_ROWS = 1 << 20


def parse_date(text: str) -> int | None:
    """An ISO date as microseconds since 1970, or None if the text is no such date."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return int(np.asarray(as_dates(moment), DATES).astype(np.int64))


def check_comparable(
    given: np.ndarray, kind: Time | None, columns: Sequence[ColumnReader], what: str, name: str
) -> None:
    """Refuse to compare the `given` times with `columns`, which are called `name`, if they count different things.

    `kind` is None for numbers that a user wrote. Beside dates they are microseconds, unless they evidently are not.
    """
    dated = [column for column in columns if column.encoding.time == "dates"]
    if kind == "dates" and any(column.encoding.time in (None, "numbers") for column in columns):
        raise UsageError(
            f"{what} is a date, but {name!r} does not hold dates. Give a number. {GIVE_A_UNIT} "
            "In gprep.write, give dates as datetime64."
        )
    if kind == "numbers" and dated:
        raise UsageError(f"{what} holds bare numbers, but {name!r} holds dates. {GIVE_A_UNIT}")
    if kind is None and dated and (odd := _in_other_unit(given, dated)) is not None:
        raise UsageError(
            f"{what} is {odd}, but {name!r} holds dates, which are microseconds since 1970. The number looks like "
            "a year, or a count in another unit. Give a date, such as 2021-01-01; in Python, np.datetime64(number, "
            "'s') makes one of Unix seconds."
        )


def check_one_kind_of_time(manifest: Manifest) -> None:
    """The times of all types are compared with each other, so they are all dates or all bare numbers."""
    holders: dict[bool, str] = {}
    for group, _, columns in manifest.groups():
        time = columns.get(TIME)
        if group is None or time is None or time.time == "unknown":
            continue
        if time.kind == "dense" and not (time.categories or time.scalings):
            holders[time.time == "dates"] = describe(group)
    if len(holders) > 1:
        raise DataError(
            f"The {holders[True]} attribute {TIME!r} holds dates, but the {holders[False]} attribute {TIME!r} holds "
            f"bare numbers. {GIVE_A_UNIT} If they are no times, rename them."
        )


def check_same_unit(old: ColumnReader, new: ColumnReader, where: str) -> None:
    """Refuse new times that count from 1970 in another unit than the old ones, or that do where those are years."""
    sizes = _usual_size([old]), _usual_size([new])
    if max(sizes) >= _FROM_1970 and min(sizes) and max(sizes) >= _OTHER_UNIT[0] * min(sizes):
        dated = "dates" in (old.encoding.time, new.encoding.time)
        before, now = (np.int64(size).view(DATES).astype("M8[D]") if dated else f"{size:,.0f}" for size in sizes)
        way_out = "Convert them." if old.encoding.time == "numbers" else "Convert them, or name it with --time-unit."
        raise DataError(
            f"The new rows of {where} are around {now}, and the old ones around {before}, so they seem to count in "
            f"another unit. {way_out}"
        )


def _in_other_unit(given: np.ndarray, columns: Sequence[ColumnReader]) -> int | float | None:
    """The number that shows `given` to be years, seconds, milliseconds or nanoseconds, if there is one.

    They all have one unit, so the one furthest from 1970 decides. It must be far smaller than the columns' usual
    date, or about 1,000 times as large, and not be one of their dates, which may well lie in January 1970.
    """
    given = given.reshape(-1)
    sizes = np.abs(given.astype(np.float64))
    sizes[~(sizes < _ENDLESS)] = 0
    size = sizes.max(initial=0)
    if size == 0 or _PLAINLY_MICROSECONDS[0] <= size <= _PLAINLY_MICROSECONDS[1]:
        return None
    usual, (least, most) = _usual_size(columns), _OTHER_UNIT
    too_small = size < min(usual / least, _PLAINLY_MICROSECONDS[0])
    too_large = usual * least < size < usual * most
    number = given[sizes.argmax()].item()
    if (too_small or too_large) and not any(_has_date(column, number) for column in columns):
        return number
    return None


def _usual_size(columns: Sequence[ColumnReader]) -> float:
    """The median distance from 1970 among some dates of each column. 0 often stands for "unknown", and is left out."""
    sample = [np.empty(0, np.int64)]
    for column in columns:
        rows = np.linspace(0, len(column) - 1, min(len(column), _SAMPLE)).astype(np.int64)
        sample.append(np.asarray(column.rows_at(rows)).reshape(-1))
    dates = np.concatenate(sample)
    dates = dates[(dates != 0) & ~lacks_time(dates)]
    return float(np.median(np.abs(dates))) if len(dates) else 0.0


def _has_date(column: ColumnReader, number: float) -> bool:
    """To within a microsecond, since adding one is how a caller takes in the events at that very time."""
    for span in spans(len(column), _BLOCK_ROWS):
        dates = np.asarray(column.rows(*span))
        if ((dates >= number - 1) & (dates <= number + 1)).any():
            return True
    return False


def timed_rows(column: ColumnReader, block_rows: int) -> np.ndarray:
    """Which rows of a column of one number a row have a time."""
    timed = np.empty(len(column), bool)
    for start, stop in spans(len(column), block_rows):
        timed[start:stop] = ~lacks_time(np.asarray(column.rows(start, stop)).reshape(-1))
    return timed
