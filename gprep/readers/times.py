"""Dates as microseconds since 1970 in UTC. One that names no zone is taken to be in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.model.meaning import TimeUnit
from gprep.readers.cells import is_integer, is_number

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ISO_LENGTH = len("2024-03-05T12:00:00.123456")
_NANOSECOND_DIGITS = {"s": 9, "ms": 6, "us": 3, "ns": 0}
_FIRST, _LAST = (int(np.datetime64(year, "us").astype(np.int64)) for year in ("0001", "10000"))
# Arrow's decimals wrap around silently after 38 digits, so no longer number is given to them.
_COUNT = r"^[+-]?([0-9]{1,21}(\.[0-9]{0,17})?|\.[0-9]{1,17}|[0-9](\.[0-9]{0,24})?[eE][+-]?[01]?[0-9])$"
_SHORTENED = r"^[0-9](\.[0-9]{1,5})?E\+1[1-9]$"  # As a spreadsheet saves a long integer.
_YEAR_LAST = re.compile(r"[0-9]{1,2}([/.-])[0-9]{1,2}\1([0-9]{4}|[0-9]{2})\b")
_YEAR_FIRST = re.compile(r"^([0-9]{4})[/.-]([0-9]{1,2})[/.-]([0-9]{1,2})(?![0-9])")


def microseconds(cells: pa.Array, pattern: str | None) -> pa.Array:
    """Timestamps, dates or text as int64, with a null for each that is missing or cannot be read.

    Text is ISO 8601, unless `pattern` gives its form as for `strptime`.
    """
    if pa.types.is_temporal(cells.type):
        if is_finer(cells):
            cells = pc.floor_temporal(cells.cast(pa.timestamp("ns")), unit="microsecond")
        return cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None))).cast(pa.int64())
    cells = cells.cast(pa.string())
    if pattern is None:
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.timestamp("us", zone)).cast(pa.int64())
        return _one_by_one(cells, None)
    with suppress(pa.ArrowException):
        parsed = pc.strptime(cells, pattern, "s", error_is_null=True)
        # Arrow reads 30 February as a day in March, so only what it writes back the same is trusted.
        exact = pc.equal(pc.strftime(parsed, pattern), cells).fill_null(False)
        rest = _one_by_one(pc.if_else(exact, None, cells), pattern)
        return pc.if_else(exact, microseconds(parsed, None), rest)
    return _one_by_one(cells, pattern)


def from_counts(cells: pa.Array, unit: TimeUnit, decimal: str | None) -> tuple[pa.Array, np.ndarray]:
    """Numbers of `unit` since 1970, as `microseconds` and `nanoseconds` give dates.

    A float stands for its shortest decimal form. What is no number, or lies outside the years 1 to 9999, is null.
    """
    digits = _NANOSECOND_DIGITS[unit]
    if cells.type == pa.int64() and not cells.null_count and unit != "ns":
        counts, factor = cells.to_numpy(), 10 ** (digits - 3)
        if _FIRST // factor <= counts.min() and counts.max() < _LAST // factor:
            return pa.array(counts * factor), np.zeros(len(cells), np.int16)
    if not pa.types.is_integer(cells.type):
        text = cells.cast(pa.string())
        if decimal == "," and not pa.types.is_floating(cells.type):
            text = pc.replace_substring(pc.if_else(pc.match_substring(text, "."), None, text), ",", ".")
        is_count = pc.and_not(pc.match_substring_regex(text, _COUNT), pc.match_substring_regex(text, _SHORTENED))
        cells = pc.if_else(is_count, text, None)
    # The digits of the decimals count nanoseconds, so a view with three places counts microseconds.
    options = pc.CastOptions(pa.decimal128(37, digits), allow_decimal_truncate=True)
    exact = cells.cast(options=options).view(pa.decimal128(37, 3))
    exact = pc.if_else(pc.and_(pc.greater_equal(exact, _FIRST), pc.less(exact, _LAST)), exact, None)
    whole = pc.floor(exact)
    rest = pc.subtract(exact, whole).view(pa.decimal128(38, 0)).cast(pa.int16())
    return whole.cast(pa.int64()), rest.fill_null(0).to_numpy()


def written_dates(text: pa.Array) -> pa.Array:
    """With a null for each cell that does not start as a date does. ISO 8601 would read some counts as dates."""
    return pc.if_else(pc.match_substring_regex(text, "^[0-9]{4}[/.-][0-9]{1,2}[/.-]"), text, None)


def is_time(cell: object) -> bool:
    """Whether a cell by itself is an integer or an ISO date."""
    return bool(is_integer(str(cell))) or _parse(str(cell), None) is not None


def is_finer(cells: pa.Array) -> bool:
    """Whether some timestamp has a fraction of a microsecond."""
    return getattr(cells.type, "unit", None) == "ns" and pc.not_equal(pc.nanosecond(cells), 0).true_count > 0


def nanoseconds(cells: pa.Array) -> np.ndarray:
    """What `microseconds` leaves out of each timestamp or ISO text: 0 to 999, as int16."""
    if is_finer(cells):
        return pc.nanosecond(cells).fill_null(0).to_numpy().astype(np.int16)
    if cells.type in (pa.string(), pa.large_string()) and (pc.max(pc.binary_length(cells)).as_py() or 0) > _ISO_LENGTH:
        digits = pc.struct_field(pc.extract_regex(cells, r":[0-9]{2}[.,][0-9]{6}(?P<rest>[0-9]{1,3})"), [0])
        return pc.utf8_rpad(digits.fill_null(""), 3, "0").cast(pa.int16()).to_numpy()
    return np.zeros(len(cells), np.int16)


def advice(cell: object, pattern: str | None) -> str:
    """Why a cell is no time, and the way out."""
    if pattern is not None:
        way_out = " If it counts from 1970, pass `--time-unit s`, ms, us or ns." if is_number(str(cell)) else ""
        return f"does not fit `--time-format {pattern!r}`.{way_out}"
    if match := _YEAR_LAST.match(str(cell)):
        mark, year = match[1], "%Y" if len(match[2]) > len("24") else "%y"
        clock = " " + ":".join(["%H", "%M", "%S"][: str(cell).count(":") + 1]) if ":" in str(cell) else ""
        forms = " or ".join(
            f"`--time-format '{mark.join([*order, year])}{clock}'`" for order in (("%d", "%m"), ("%m", "%d"))
        )
        return f"is ambiguous: in such dates, the day or the month may come first. Pass {forms}."
    if is_number(str(cell)):
        return (
            "is a number among dates. If it counts from 1970, as Unix seconds do, pass `--time-unit s`, ms, us or ns."
        )
    return "is neither an integer nor an ISO date. If it is a date, give its form with --time-format."


def _one_by_one(cells: pa.Array, pattern: str | None) -> pa.Array:
    coded = cells.dictionary_encode()
    return pa.array([_parse(text, pattern) for text in coded.dictionary.to_pylist()], pa.int64()).take(coded.indices)


def _parse(text: str, pattern: str | None) -> int | None:
    if pattern is None and is_number(text) and len(text) != len("20240305"):
        return None  # Python would read 1701010100000 as the first of January 1701.
    try:
        if pattern is None:
            text = _YEAR_FIRST.sub(lambda date: f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}", text.removesuffix(" UTC"))
            moment = datetime.fromisoformat(text)
        else:
            moment = datetime.strptime(text, pattern)
    except (ValueError, re.error):
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
