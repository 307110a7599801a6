"""A block of a user's text, parsed whole. Each way gives up on a block that needs more care than it takes."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.readers.blocks import PADDING
from gprep.readers.buffers import from_int64, to_int64
from gprep.readers.cells import BLANKS, ROUNDED_FROM
from gprep.readers.missing import ERROR_CELLS
from gprep.readers.table import CellGrid
from gprep.readers.text.cascade import by_arrow, by_kernel
from gprep.readers.text.dialect import Dialect
from gprep.readers.text.records import SPACES

_ERROR_CELL = re.compile("|".join(map(re.escape, ERROR_CELLS)).encode())


def integer_columns(data: bytes, lines: int, dialect: Dialect) -> list[pa.Array] | None:
    """The columns of a block that has nothing but plain integers."""
    text = np.frombuffer(data + PADDING, np.uint8)
    if dialect.separator != ",":
        if b"," in data or dialect.separator in "-0123456789":
            return None
        to_comma = np.uint8((ord(",") - ord(dialect.separator)) % 256)
        text = text + (text == ord(dialect.separator)).view(np.uint8) * to_comma
        text.flags.writeable = False  # Or Numba would compile the kernel a second time.
    rows = by_kernel([text], len(dialect.headings), np.int64)
    return list(map(from_int64, rows.T)) if rows is not None and len(rows) == lines else None


def typed_columns(data: bytes, lines: int, dialect: Dialect, types: list[pa.DataType]) -> list[pa.Array] | None:
    """The columns of a block in which each line is a row: of these types if that is exact, and otherwise as text."""
    if not _is_parsable(data, dialect):
        return None
    if pa.int64() in types and _has_padded_number(data, dialect.separator):
        types = [pa.string() if kind == pa.int64() else kind for kind in types]
    for attempt in dict.fromkeys([tuple(types), (pa.string(),) * len(types)]):
        with suppress(pa.ArrowInvalid):
            columns = by_arrow(data, dialect.separator, list(attempt), quotes=dialect.quotes)
            columns = [pc.utf8_trim(column, BLANKS) if column.type == pa.string() else column for column in columns]
            if len(columns[0]) != lines or _has_odd_rows(columns, dialect):
                return None
            if not any(map(_may_be_rounded, columns)):
                return columns
    return None


def cell_grid(data: bytes, lines: int, dialect: Dialect) -> CellGrid | None:
    """The same as text, for wide rows. Arrow is given each cell on a line of its own, and so parses one column."""
    width = len(dialect.headings)
    if not _is_parsable(data, dialect):
        return None
    text = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8).copy()
    is_end = (text == ord(dialect.separator)) | (text == ord("\n"))
    if dialect.quotes and b'"' in data:
        is_end &= ~np.logical_xor.accumulate(text == ord('"'))
    ends = np.flatnonzero(is_end)
    if len(ends) != lines * width or (text[ends[width - 1 :: width]] != ord("\n")).any():
        return None
    text[ends] = ord("\n")
    try:
        (cells,) = by_arrow(text.tobytes(), dialect.separator, [pa.string()], blank_is_row=True, quotes=dialect.quotes)
    except pa.ArrowInvalid:
        return None
    if len(cells) != len(ends):
        return None
    grid = CellGrid(pc.utf8_trim(cells, BLANKS), width)
    empty = to_int64(pc.binary_length(grid.cells).cast(pa.int64())).reshape(lines, width) == 0
    is_uneven = empty.any() if dialect.delimiter == SPACES else empty.all(axis=1).any()
    return None if is_uneven or _may_be_comment(grid[0], dialect) else grid


def _is_parsable(data: bytes, dialect: Dialect) -> bool:
    """Whether Arrow finds the cells where they are."""
    other_blank = b"\t" if dialect.separator == " " else b" "
    if dialect.delimiter == SPACES and other_blank in data:
        return False
    return not (dialect.quotes and b'"' in data) or _quotes_are_plain(data, dialect.separator)


def tidied(data: bytes, lines: range, dialect: Dialect, hashtags: bool) -> tuple[bytes, np.ndarray] | None:
    """A block without comments, empty lines and uneven spaces, and the numbers of the lines that are left.

    If `hashtags`, a line stays if a word follows its comment mark at once, as in a hashtag.
    """
    from gprep.readers.text.lines import tidy_lines

    spaces = dialect.delimiter == SPACES
    if (spaces and b'"' in data) or (b"#" in data and _ERROR_CELL.search(data)):
        return None
    marks = np.zeros(256, bool)
    marks[list(dialect.marks.encode())] = True
    out, kept = np.empty(len(data), np.uint8), np.empty(len(lines), np.int64)
    size, count, seen = tidy_lines(
        np.frombuffer(data, np.uint8), marks, ord(dialect.separator), spaces, hashtags, out, kept
    )
    return (out[:size].tobytes(), kept[:count] + lines.start) if seen == len(lines) and count else None


def count_byte(data: bytes, byte: bytes) -> int:
    """Like `data.count(byte)`, which is several times slower and holds the interpreter's lock."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte))) if byte in data else 0


def quote_is_open(data: bytes) -> bool:
    return count_byte(data, b'"') % 2 == 1


def _quotes_are_plain(data: bytes, separator: str) -> bool:
    """Whether quotes enclose whole cells, or else start none. Arrow would read "Weird Al" Yankovic without them."""
    text = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    places = np.flatnonzero(text == ord('"'))
    borders = np.zeros(256, bool)
    borders[list(f"{separator}\r\n".encode())] = True
    if not borders[text[places - 1]].any() and b' "' not in data:
        return True
    borders[ord('"')] = True  # A doubled quote looks like the end of one cell and the start of another.
    after = places[1::2] + 1
    while separator != " " and (padded := text[after] == ord(" ")).any():
        after[padded] += 1
    return len(places) % 2 == 0 and bool(borders[text[places[::2] - 1]].all() and borders[text[after]].all())


def _has_padded_number(data: bytes, separator: str) -> bool:
    """Whether a cell may start with a zero and another digit, which only its spelling shows."""
    text = np.frombuffer(b"\n" + data, np.uint8)
    before = text[:-2]
    starts = (before == ord(separator)) | (before <= ord('"'))  # Below the quote lie the blanks and line ends.
    return bool((starts & (text[1:-1] == ord("0")) & (text[2:] - np.uint8(ord("0")) < 10)).any())


def _has_odd_rows(columns: list[pa.Array], dialect: Dialect) -> bool:
    """Whether some row may be a comment or blank, or has more spaces than one between its cells."""
    texts = [pc.invert(pc.binary_length(column).cast(pa.bool_())) for column in columns if column.type == pa.string()]
    if dialect.delimiter == SPACES and any(empty.true_count for empty in texts):
        return True
    if len(texts) == len(columns) and np.all([empty.to_numpy(False) for empty in texts], axis=0).any():
        return True
    return _may_be_comment(columns[0], dialect)


def _may_be_comment(first: pa.Array, dialect: Dialect) -> bool:
    return first.type == pa.string() and any(pc.starts_with(first, mark).true_count for mark in dialect.marks)


def _may_be_rounded(column: pa.Array) -> bool:
    """Whether floats are so large that only their spelling tells if they are integers that have lost digits."""
    return column.type == pa.float64() and bool((np.abs(column.to_numpy()) >= ROUNDED_FROM).any())
