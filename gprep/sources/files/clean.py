"""The fast ways to parse a block of text. Each gives up on a block that needs more care than it takes."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gprep.sources.files.cells import BLANKS, ROUNDED_FROM
from gprep.sources.files.layout import Layout
from gprep.sources.files.records import SPACES


def integer_columns(data: bytes, lines: int, layout: Layout) -> list[pa.Array] | None:
    """The columns of a block that has nothing but plain integers, by a kernel that knows nothing else."""
    from gprep.kernels.cpu.numerals import PADDING, parse_integers

    text = np.frombuffer(data + PADDING, np.uint8)
    if layout.separator != ",":
        if b"," in data or layout.separator in "-0123456789":
            return None
        text = text + (text == ord(layout.separator)) * np.uint8((ord(",") - ord(layout.separator)) % 256)
        text.flags.writeable = False  # Or Numba would compile the kernel a second time.
    values = np.empty((lines, len(layout.fields)), np.int64)
    if parse_integers(text, len(layout.fields), values.reshape(-1)) != values.size:
        return None
    return [pa.Array.from_buffers(pa.int64(), lines, [None, pa.py_buffer(ids)]) for ids in values.T.copy()]


def typed_columns(data: bytes, lines: int, layout: Layout, types: list[pa.DataType]) -> list[pa.Array] | None:
    """The columns of a block in which each line is a row: of these types if that is exact, and otherwise as text."""
    awkward = [b"\t" if layout.separator == " " else b" "] if layout.delimiter == SPACES else []
    awkward += [b' "'] if b'"' in data and layout.separator != " " else []
    if any(text in data for text in awkward) or quote_is_open(data):
        return None
    # Arrow reads hexadecimal. Looking for one byte first is many times faster.
    hexadecimal = any(letter in data and b"0" + letter in data for letter in (b"x", b"X"))
    for attempt in [types] * (not hexadecimal) + [[pa.string()] * len(types)]:
        with suppress(pa.ArrowInvalid):
            columns = _read_csv(data, layout.separator, attempt)
            if len(columns[0]) != lines or _has_odd_rows(columns, layout):
                return None
            if not any(map(_may_be_rounded, columns)):
                return columns
    return None


def count_byte(data: bytes, byte: bytes) -> int:
    """Like `data.count(byte)`, which is several times slower and holds the interpreter's lock."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte))) if byte in data else 0


def quote_is_open(data: bytes) -> bool:
    return count_byte(data, b'"') % 2 == 1


def _read_csv(data: bytes, separator: str, types: list[pa.DataType]) -> list[pa.Array]:
    names = list(map(str, range(len(types))))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=separator),
        # Missing cells make the first attempt fail, and are dealt with as text.
        pyarrow.csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), null_values=[]),
    )
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    return [pc.utf8_trim(column, BLANKS) if column.type == pa.string() else column for column in columns]


def _has_odd_rows(columns: list[pa.Array], layout: Layout) -> bool:
    """Whether some row may be a comment or blank, or has more spaces than one between its cells."""
    texts = [pc.equal(column, "") for column in columns if column.type == pa.string()]
    if layout.delimiter == SPACES and any(empty.true_count for empty in texts):
        return True
    if len(texts) == len(columns) and np.all([empty.to_numpy(False) for empty in texts], axis=0).any():
        return True
    first = columns[0]
    return first.type == pa.string() and any(pc.starts_with(first, mark).true_count for mark in layout.marks)


def _may_be_rounded(column: pa.Array) -> bool:
    """Whether floats are so large that only their spelling tells if they are integers that have lost digits."""
    return column.type == pa.float64() and bool((np.abs(column.to_numpy()) >= ROUNDED_FROM).any())
