"""A CSV file for each sheet, with a column for each value of a vector."""

import csv
import io
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gprep.errors import UsageError
from gprep.export.job import Export
from gprep.export.sheets import Field
from gprep.export.tables import names, numbers, tables
from gprep.readers.buffers import to_arrow

_OBJECTIONS = {
    "sparse": "CSV cannot hold sparse rows, but `--format parquet` can",
    "string_list": "CSV cannot hold lists of text, but `--format parquet` can",
}
# A spreadsheet runs a cell that starts so, even if it is quoted. A signed number is harmless.
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-][0-9]+(\.[0-9]+)?$"


def write(job: Export) -> None:
    for name, sheet, fields in tables(job, lambda field: _OBJECTIONS.get(field.encoding.kind)):
        as_text = partial(_as_text, job.formulas, name)
        with job.path(name).open("wb") as stream:
            stream.write(_line(as_text(pa.array(_names(job, fields), pa.large_string())).to_pylist()))
            stream.writelines(job.blocks(name, sheet.count, fields, partial(_lines, fields, as_text)))


def _names(job: Export, fields: list[Field]) -> list[str]:
    """A vector "feat" gives feat_0, feat_1 and so on. One value keeps the plain name, whatever its shape."""
    taken = {field.name for field in fields if field.width == 1}
    found: list[str] = []
    for field in fields:
        numbered = (job.claim(f"{field.name}_{i}", taken, f"value {i} of {field.title}") for i in range(field.width))
        found += numbered if field.width > 1 else [field.name]
    return found


def _line(cells: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)  # With its default line ending, it quotes both kinds of line break.
    return text.getvalue().removesuffix("\r\n").encode() + b"\n"


def _lines(fields: list[Field], as_text: Callable[[pa.Array], pa.Array], start: int, stop: int) -> pa.Buffer:
    columns: list[pa.Array] = []
    for field in fields:
        texts = []
        if field.encoding.kind == "string":
            texts = [to_arrow(field.read(start, stop))]
        elif categories := field.encoding.categories:
            codes = field.values(start, stop).reshape(stop - start, -1)
            texts = [names(column, categories).dictionary_decode() for column in codes.T]
        else:
            values = field.values(start, stop).reshape(stop - start, -1)
            values = np.ascontiguousarray(values.T, np.float32 if values.dtype == "e" else None)
            columns += (numbers(column, field.encoding) for column in values)
        columns += map(as_text, texts)
    sink = pa.BufferOutputStream()
    table = pa.Table.from_arrays(columns, list(map(str, range(len(columns)))))
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
    return sink.getvalue()


def _as_text(formulas: str | None, file: str, cells: pa.Array) -> pa.Array:
    """An apostrophe makes a formula safe for a spreadsheet, but is a changed value for any other reader."""
    if formulas == "keep":
        return cells
    found = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER))
    if not found.true_count:
        return cells
    if formulas is None:
        first = cells.filter(found)[0].as_py()
        raise UsageError(
            f"{file} would have the cell {first[:60]!r}, which a spreadsheet runs as a formula. "
            "Pass `--formulas keep` to write such text exactly, for a program to read, "
            "or `--formulas escape` to put ' before it, for a spreadsheet."
        )
    return pc.if_else(found, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
