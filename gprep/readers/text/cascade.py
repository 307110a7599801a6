"""The parsers of all CSV, OGB's and users': a kernel for plain numbers, and Arrow for what that declines.

Each is loaded on first use, since either takes longer to load than a small file to read.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from gprep.readers.blocks import PADDING
from gprep.readers.problems import quoted
from gprep.units import counted


def by_kernel(texts: list[np.ndarray], width: int, dtype: Any) -> np.ndarray | None:
    """The rows of plain numbers between commas.

    Each text is read-only. Its last line feed is followed by as many bytes as `PADDING` has, which may be any.
    """
    from gprep.readers.text.numerals import parse_numbers

    values, filled = np.empty(sum(map(len, texts)) // 2, dtype), 0
    for text in texts:
        if (count := parse_numbers(text, width, values[filled:])) < 0:
            return None
        filled += count
    return values[:filled].reshape(-1, width)


def by_arrow(
    data: bytes, separator: str, types: list[Any], nulls: bool = False, blank_is_row: bool = False, quotes: bool = True
) -> list[Any]:
    """Arrow columns of these types, or else `ArrowInvalid`. Without `nulls`, a missing number is invalid."""
    import pyarrow as pa
    import pyarrow.csv

    # Arrow reads 0x10 as sixteen. Looking for one byte first is many times faster.
    if "int64" in types and any(letter in data and b"0" + letter in data for letter in (b"x", b"X")):
        raise pa.ArrowInvalid("A cell may be hexadecimal.")
    names = list(map(str, range(len(types))))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=separator, quote_char=quotes and '"', ignore_empty_lines=not blank_is_row),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=None if nulls else []
        ),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


class BadLine(Exception):
    """`row` counts from the start of the block."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def parse_block(block: tuple[bytes, bytes], width: int, dtype: Any, blank_is_row: bool) -> np.ndarray:
    """The rows of one of `unjoined_blocks`. Missing values are NaN.

    If `dtype` is int64 but a cell is no integer, the rows come as float64.
    """
    text, rest = block
    cut = text.rfind(b"\n", 0, -len(PADDING)) + 1  # Most lines are parsed in place, with the next as their padding.
    most, last = np.frombuffer(text, np.uint8)[: cut + len(PADDING)], text[cut:] + rest + PADDING
    if (rows := by_kernel([most, np.frombuffer(last, np.uint8)], width, dtype)) is not None:
        return rows
    text, integers = text + rest, np.dtype(dtype).kind == "i"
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
    columns = by_arrow(text, ",", [dtype] * width, nulls=True, blank_is_row=blank_is_row)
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
