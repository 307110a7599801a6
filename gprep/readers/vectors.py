"""Columns as arrays of numbers, with a second axis if each cell is a list, or a vector written as text."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.model.indexing import spans
from gprep.readers import cells
from gprep.readers.buffers import to_packed
from gprep.readers.cells import NotNumericError
from gprep.readers.missing import MISSING
from gprep.readers.problems import quoted
from gprep.readers.table import CellGrid, RowBlock

FLOAT32_EXACT = 2**24
_CELLS_AT_ONCE = 1 << 16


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


def plain_numbers(rows: RowBlock, positions: Sequence[int], missing: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """Many columns at once: a row of float32 for each, with NaN for what is missing, and whether each is plain.

    Plain are numbers within `FLOAT32_EXACT`, without leading zeros. The other columns need `numbers_of`.
    """
    values, is_plain = np.zeros((len(positions), len(rows)), np.float32), np.zeros(len(positions), bool)
    grid = rows.columns if isinstance(rows.columns, CellGrid) else None
    alike: dict[tuple[str | None, int], list[int]] = {}
    for place, position in enumerate(positions):
        key = rows.headings[position].decimal, 0 if grid else rows.columns[position].type.id
        alike.setdefault(key, []).append(place)
    for (decimal, _), found in alike.items():
        type_ = grid.cells.type if grid else rows.columns[positions[found[0]]].type
        is_text = decimal is not None and cells.kind_of_type(type_) == "text"
        if not (is_text or pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_boolean(type_)):
            continue
        for start, stop in spans(len(found), _CELLS_AT_ONCE // len(rows) + 1):
            places = found[start:stop]
            chosen = [positions[place] for place in places]
            column = grid.stacked(chosen) if grid else pa.concat_arrays([rows.columns[p] for p in chosen])
            floats = (_floats(column, decimal, missing) if is_text else _as_floats(column)).reshape(len(places), -1)
            is_plain[places] = ~(np.abs(floats) > FLOAT32_EXACT).any(axis=1)
            with np.errstate(over="ignore"):
                values[places] = floats
    return values, is_plain


def _floats(text: pa.Array, decimal: str | None, missing: Collection[str]) -> np.ndarray:
    """NaN for a missing cell, and infinity for one that is no number or has a leading zero."""
    text = cells.without_missing(text, missing)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        values = _as_floats(text)
    except pa.ArrowInvalid:
        values = _as_floats(pc.if_else(pc.match_substring_regex(text, cells.NUMBER), text, "inf"))
    rows = to_packed(text)
    offsets, data = np.asarray(rows.offsets), rows.arrays["bytes"]
    long = np.flatnonzero(np.diff(offsets) > 1)
    first, second = data[offsets[long]], data[offsets[long] + 1]
    values[long[(first == ord("0")) & (second >= ord("0")) & (second <= ord("9"))]] = np.inf
    return values


def _as_floats(column: pa.Array) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)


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
