"""Columns as arrays of numbers, with a second axis if each cell is a list, or a vector written as text."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.readers import cells
from gprep.readers.cells import NotNumericError
from gprep.readers.missing import MISSING
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock


class UnfitError(Exception):
    """A column cannot be read as numbers of one shape. The message shows the cell and says why."""


def numbers_of(rows: RowBlock, position: int, missing: Collection[str] = MISSING) -> np.ndarray:
    """Booleans, integers or floats, with NaN for what is missing."""
    column, heading = rows.columns[position], rows.headings[position]
    try:
        if heading.kind != "vector":
            return cells.numbers(column, heading.decimal, missing)
        if heading.decimal:
            text = cells.without_missing(column.cast(pa.string()), missing)
            column = pc.split_pattern_regex(pc.utf8_trim(text, "[] "), cells.BETWEEN_NUMBERS)
        return _stacked(column, heading.width, heading.decimal, missing)
    except NotNumericError as error:
        value = rows.columns[position][error.index]
        cell = value.as_py() if cells.kind_of_type(value.type) in ("text", "integer", "number") else None
        shown = "the value" if cell is None else quoted(cell)
        place = f"{rows.origin.unit} {rows.places[error.index]}"
        if rows.headings is not rows.origin.headings:
            place += f" of {rows.origin.name}"
        raise UnfitError(f"{shown} in {place} {error}.{cells.grouping_advice(cell)}") from error


def _stacked(lists: pa.Array, width: int, decimal: str | None, missing: Collection[str]) -> np.ndarray:
    """Lists of `width` items as rows. A missing list is a row of NaN."""
    if pa.types.is_null(lists.type):
        return np.full((len(lists), width), np.nan, np.float32)
    cells.refuse(pc.not_equal(lists.value_lengths(), width), "differs in length from the rest")
    present, items = np.flatnonzero(lists.is_valid()), lists.flatten()
    values: np.ndarray
    try:
        if not len(items):
            values = np.empty(0, np.float32)
        elif cells.kind_of_type(items.type) == "vector":
            values = _stacked(items, items.value_lengths()[0].as_py() or 0, None, missing)
        else:
            values = cells.numbers(items, decimal and ".", missing)
        if lists.null_count:
            cells.check_fits_float(values)
    except NotNumericError as error:
        raise NotNumericError(int(present[error.index // width]), "is not a list of numbers") from error
    values = values.reshape(len(present), width, *values.shape[1:])
    if not lists.null_count:
        return values
    filled = np.full((len(lists), *values.shape[1:]), np.nan, np.result_type(values.dtype, np.float32))
    filled[present] = values
    return filled
