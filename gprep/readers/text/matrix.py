"""A block of CSV lines that hold numbers alone, as one array."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from gprep.kernels.cpu.numerals import PADDING
from gprep.readers.problems import quoted
from gprep.readers.text.parsers import by_arrow, by_kernel
from gprep.units import counted


class BadLine(Exception):
    """`row` counts from the start of the block."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def parse_block(text: bytes, width: int, dtype: Any, blank_is_row: bool) -> np.ndarray:
    """The rows of `text`, which ends with a line feed and `PADDING`. Missing values are NaN.

    If `dtype` is int64 but a cell is no integer, the rows come as float64.
    """
    integers = np.dtype(dtype).kind == "i"
    if (rows := by_kernel(np.frombuffer(text, np.uint8), width, dtype)) is not None:
        return rows
    text = text.removesuffix(PADDING)
    if integers:
        with suppress(ValueError):
            rows = _with_arrow(text, width, "int64", blank_is_row)
            if rows.dtype == np.int64:
                return rows
    try:
        with np.errstate(over="ignore"):
            return _with_arrow(text, width, "float64", blank_is_row).astype(np.float64 if integers else dtype)
    except ValueError as error:
        raise _first_bad_line(text, width, blank_is_row) from error


def _with_arrow(text: bytes, width: int, dtype: str, blank_is_row: bool) -> np.ndarray:
    if not blank_is_row and not text.strip():
        return np.empty((0, width), dtype)
    columns = by_arrow(text, ",", [pa.type_for_alias(dtype)] * width, nulls=True, blank_is_row=blank_is_row)
    return np.stack([column.to_numpy(zero_copy_only=False) for column in columns], axis=1)


def _first_bad_line(text: bytes, width: int, blank_is_row: bool) -> BadLine:
    lines = [line for line in text.split(b"\n")[:-1] if blank_is_row or line.strip(b"\r")]
    first, last = 0, len(lines)
    while last - first > 1:
        middle = (first + last) // 2
        try:
            _with_arrow(b"\n".join([*lines[first:middle], b""]), width, "float64", blank_is_row)
            first = middle
        except ValueError:
            last = middle
    line = lines[first].decode(errors="replace").rstrip("\r")
    shown = quoted(line)
    if (cells := line.count(",") + 1) != width:
        return BadLine(first, f"{shown} has {counted(cells, 'value')}; expected {width}, separated by commas.")
    return BadLine(first, f"{shown} holds something that is not a number; expected numbers separated by commas.")
