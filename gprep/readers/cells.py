"""Columns of cells, typed by Arrow or still text, as integers and as numbers."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.readers.buffers import to_int64, to_numpy
from gprep.readers.missing import MISSING

Kind = Literal["integer", "number", "text", "time", "vector", "words", "empty", "other"]
"""A "vector" is a list of numbers, and "words" is a list of strings."""

# Beside ASCII blanks: the no-break space of spreadsheets, and the byte-order mark of files joined with cat.
BLANKS = " \t\r\n\xa0\ufeff"
FLOAT64_EXACT = 2**53
# From here on, spreadsheets show an integer as 1.23457E+11, and save what they show.
ROUNDED_FROM = 10**11
INT64_DIGITS = 19
BETWEEN_NUMBERS = r"\s*[;|,]\s*|\s+"

_DIGITS = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?"
NUMBER = rf"(?i)^({_DIGITS}|[+-]?(inf|infinity|nan))$"
_INT64 = range(-(2**63), 2**63)

is_integer = re.compile(r"[+-]?[0-9]+").fullmatch
_is_decimal = re.compile(_DIGITS).fullmatch
_are_plain = re.compile(r"(-?[0-9]{1,18}(\.[0-9]+)?\0)+").fullmatch
_may_group = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch
_is_grouped = re.compile(r"[+-]?[1-9][0-9]{0,2}([., '\xa0\u202f])[0-9]{3}(\1[0-9]{3})*((?!\1)[.,][0-9]+)?").fullmatch


class NotNumericError(Exception):
    """The cell at `index` keeps its column from being read as numbers. The message says why."""

    def __init__(self, index: int, reason: str = "is not a number") -> None:
        super().__init__(reason)
        self.index = index


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number: with either decimal mark, and perhaps with thousands separators."""
    return bool(_is_decimal(cell.replace(",", ".")) or _is_grouped(cell))


def are_plain_numbers(cells: Iterable[str]) -> bool:
    """Whether there are cells, and all are like 7 or -1.5. One match tells, which counts in thousands of columns."""
    return bool(_are_plain("\0".join(cells) + "\0"))


def vector_width(cell: str) -> int:
    """How many numbers a cell such as 1;2;3, [1, 2] or 0.5 1.5 lists, or 0. A telephone number lists none."""
    bracketed = cell.startswith("[") and cell.endswith("]")
    marked = ";" in cell or "|" in cell
    if not bracketed and ((marked and "," in cell) or (not marked and ("." not in cell or is_number(cell)))):
        return 0
    items = re.split(BETWEEN_NUMBERS, cell.strip("[] "))
    return len(items) if all(map(_is_decimal, items)) else 0


def grouping_advice(cell: object) -> str:
    """A sentence to add to the message about a bad number, if thousands separators may be the cause."""
    grouped = isinstance(cell, str) and _is_grouped(cell)
    return " If it has thousands separators, save the file without them." if grouped else ""


def may_group_thousands(cell: str) -> bool:
    """Whether a cell such as 1,234 is a number under both readings of its mark."""
    return bool(_may_group(cell))


def kind_of_cells(cells: Iterable[str], missing: Collection[str] = MISSING) -> Kind:
    """What most cells are. Integers too large for int64 count as text, which keeps them whole."""
    present = [cell for cell in cells if cell and cell not in missing]
    if not present:
        return "empty"
    if are_plain_numbers(present):
        return "number" if "." in "".join(present) else "integer"
    if (width := vector_width(present[0])) and all(vector_width(cell) == width for cell in present):
        return "vector"
    numeric = [cell for cell in present if is_number(cell)]
    whole = [cell for cell in numeric if is_integer(cell)]
    if 2 * len(numeric) < len(present) or any(len(cell) >= INT64_DIGITS and _whole(cell) is None for cell in whole):
        return "text"
    return "integer" if len(whole) == len(numeric) else "number"


def kind_of_type(type_: pa.DataType) -> Kind:
    if pa.types.is_integer(type_):
        return "integer"
    if pa.types.is_floating(type_) or pa.types.is_boolean(type_) or pa.types.is_decimal(type_):
        return "number"
    if pa.types.is_dictionary(type_):
        return kind_of_type(type_.value_type)
    if pa.types.is_timestamp(type_) or pa.types.is_date(type_):
        return "time"
    if pa.types.is_list(type_) or pa.types.is_large_list(type_) or pa.types.is_fixed_size_list(type_):
        items = kind_of_type(type_.value_type)
        if items in ("text", "empty"):
            return "words"
        return "vector" if items in ("integer", "number", "vector") else "other"
    if pa.types.is_null(type_):
        return "empty"
    return "text" if type_ in (pa.string(), pa.large_string(), pa.string_view()) else "other"


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, of a type that all of Arrow's functions take."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def without_missing(cells: pa.Array, words: Collection[str]) -> pa.Array:
    """Text with a null for each cell that is empty or one of `words`."""
    return pc.if_else(pc.is_in(cells, pa.array(["", *words], cells.type)), None, cells)


def first_padded(cells: pa.Array) -> str | None:
    """The first cell that is an integer with a leading zero."""
    if kind_of_type(cells.type) != "text":
        return None
    padded = cells.filter(pc.starts_with(cells, "0"))
    padded = padded.filter(pc.match_substring_regex(padded, "^0[0-9]+$"))
    return padded[0].as_py() if len(padded) else None


def integers(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Cells as int64, with 0 for a null, and the positions of those that hold no exact integer."""
    if cells.null_count:
        cells = _without_nulls(cells)
    if pa.types.is_floating(cells.type):
        floats = cells.to_numpy()
        exact = (np.floor(floats) == floats) & (np.abs(floats) < 2.0 ** (np.finfo(floats.dtype).nmant + 1))
        return np.where(exact, floats, 0).astype(np.int64), np.flatnonzero(~exact)
    with suppress(pa.ArrowInvalid):
        return to_int64(_as_int64(cells)), np.empty(0, np.int64)
    texts = cells.cast(pa.string()).to_pylist()
    # Among floats, 1.000 is one. Among plain integers, it may well be a thousand.
    beside_plain = any(map(is_integer, texts))
    values = [None if beside_plain and _may_group(text) else _whole(text) for text in texts]
    return np.array([value or 0 for value in values], np.int64), np.flatnonzero([value is None for value in values])


def _as_int64(cells: pa.Array) -> pa.Array:
    if kind_of_type(cells.type) == "text" and pc.starts_with(cells, "0x", ignore_case=True).true_count:
        raise pa.ArrowInvalid("Arrow would read hexadecimal, and wrap what is too large around.")
    return cells if cells.type == "int64" else cells.cast(pa.int64())


def _whole(text: str) -> int | None:
    """The int64 that 7, 7.0 or 7e+00 spells, worked out in decimal so that no digit is lost."""
    if len(text) > 64 or not _is_decimal(text):
        return None
    number = Decimal(text)
    if number.adjusted() > INT64_DIGITS or int(number) != number or int(number) not in _INT64:
        return None
    shortened = int(number.as_tuple().exponent) > 0 and abs(number) >= ROUNDED_FROM
    return None if shortened else int(number)


def numbers(cells: pa.Array, decimal: str | None, missing: Collection[str] = MISSING) -> np.ndarray:
    """Cells as booleans, integers or floats, with NaN for a missing one.

    Text is parsed only if there is a `decimal` mark. Raises `NotNumericError`.
    """
    if decimal and kind_of_type(cells.type) == "text":
        cells = _parse(without_missing(cells, missing), decimal)
    if pa.types.is_null(cells.type):
        return np.full(len(cells), np.nan, np.float32)
    if kind_of_type(cells.type) not in ("integer", "number"):
        raise NotNumericError(0, f"is of type {cells.type}")
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())
        return numbers(cells, ".")
    if cells.null_count and not pa.types.is_floating(cells.type):
        check_fits_float(_without_nulls(cells).to_numpy(zero_copy_only=False))
        cells = cells.cast(pa.float64())
    return to_numpy(cells)


def check_fits_float(values: np.ndarray) -> None:
    """Raise `NotNumericError` if `values` holds integers that float64 would round."""
    if (
        values.dtype.kind in "iu"
        and (large := np.nonzero((values > FLOAT64_EXACT) | (values < -FLOAT64_EXACT))[0]).size
    ):
        raise NotNumericError(int(large[0]), "would be rounded, as the column's gaps or fractions need floats")


def _parse(cells: pa.Array, decimal: str) -> pa.Array:
    if decimal == ",":
        refuse(pc.match_substring(cells, "."), "has a point, where the decimal mark is a comma")
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        return _as_int64(cells)
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.bool_())
    refuse(pc.invert(pc.match_substring_regex(cells, NUMBER)))
    refuse(pc.match_substring_regex(cells, r"^[+-]?[0-9]{16,}$"), "would be rounded as a float")
    with suppress(pa.ArrowInvalid):
        return pc.utf8_ltrim(cells, "+").cast(pa.int64())
    return cells.cast(pa.float64())


def _without_nulls(cells: pa.Array) -> pa.Array:
    if pa.types.is_null(cells.type):
        cells = cells.cast(pa.int64())
    return cells.fill_null(pa.scalar("0").cast(cells.type))


def refuse(mask: pa.Array, *reason: str) -> None:
    if (index := pc.index(mask, True).as_py()) >= 0:
        raise NotNumericError(index, *reason)
