"""Copying a table's edges and their attributes into a draft, in one pass."""

import shutil
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import Array, Column
from gprep.format.writer import ColumnWriter
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import EDGE, SIDES
from gprep.model.packed import pack
from gprep.sources.files import roles
from gprep.readers.cells import NotNumericError, check_fits_float
from gprep.sources.files.ids import Numbering, read_ids
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table

Change = Callable[[np.ndarray], np.ndarray]


class Copied(NamedTuple):
    """`largest` is the largest node number, or -1."""

    arrays: dict[str, Array]
    attributes: dict[str, Column]
    largest: int


class _Block(NamedTuple):
    ends: list[np.ndarray]
    largest: int
    values: dict[int, np.ndarray | str]


def copy_edges(
    table: Table, ends: tuple[int, int], strings: bool, numbering: Numbering, draft: Draft, engine: Engine
) -> Copied:
    """Raises one error for all bad rows. Columns that turn out not to be numeric are left out, with a warning."""
    others = [p for p in range(len(table.headings)) if p not in ends and not roles.is_row_number(table, p)]
    names = roles.attribute_names(table, others)
    if [p for p in others if table.headings[p].kind != "empty"] == [2] and not table.headings[2].name:
        names[2] = "weight"
    columns = {position: _NumericColumn(draft, name) for position, name in names.items()}

    def convert(rows: RowBlock) -> _Block:
        numbers = [_node_numbers(table, rows, position, strings, numbering) for position in ends]
        if strings:
            _check_not_header(table, rows, ends)
        largest, smallest = max(int(ids.max()) for ids in numbers), min(int(ids.min()) for ids in numbers)
        dtype = index_dtype(max(largest + 1, -smallest))
        values = {p: table.numbers(rows, p) for p, column in columns.items() if not column.fault}
        return _Block([ids.astype(dtype, copy=False) for ids in numbers], largest, values)

    writers, largest = [draft.array(EDGE, side, np.int32) for side in SIDES], -1
    for block in table.map(convert, engine, text=ends if strings else ()):
        largest = max(largest, block.largest)
        for writer, ids in zip(writers, block.ends, strict=True):
            if ids.dtype.itemsize > writer.dtype.itemsize:
                writer.retype(ids.dtype)
            writer.append(ids)
        for position, values in block.values.items():
            columns[position].append(values)
    table.problems.check()

    attributes = {}
    for position, column in columns.items():
        if stored := column.close():
            attributes[names[position]] = stored
        elif column.fault or (table.headings[position].name and largest >= 0):
            draft.warnings.append(f"{table.name}: left out {table.title(position)}: {column.fault or 'it is empty'}.")
    return Copied({side: writer.close() for side, writer in zip(SIDES, writers, strict=True)}, attributes, largest)


def rewrite(array: Array, side: str, change: Change, dtype: np.dtype, draft: Draft, engine: Engine) -> Array:
    """One end of the edges again, with `change` applied to each block."""
    aside = Draft(draft.scratch / "ends", draft.scratch)
    path = array.parts[0].path
    (aside.folder / path).parent.mkdir(parents=True)
    (draft.folder / path).rename(aside.folder / path)
    reader, writer = aside.reader(array), draft.array(EDGE, side, dtype)
    blocks = spans(len(reader), engine.block_rows(8))
    for ids in engine.map(lambda span: change(reader.read(*span).astype(np.int64)), blocks, local=True):
        writer.append(ids)
    shutil.rmtree(aside.folder)
    return writer.close()


def count_used(arrays: dict[str, Array], num_nodes: int, draft: Draft, engine: Engine) -> int:
    """How many nodes have an edge, if fewer than half do. Otherwise it stops counting at half or more.

    If there are so many ids that counting would be slow and most must be unused, it gives an upper bound.
    """
    ends, window = 2 * arrays["src"].shape[0], engine.budget // 2
    if num_nodes > max(window, 2 * ends):
        return ends
    used = 0
    for low, high in spans(num_nodes, window):
        seen = np.zeros(high - low, bool)
        for span in spans(ends // 2, max(engine.block_rows(8), len(seen) // 64)):
            for array in arrays.values():
                ids = draft.reader(array).read(*span)
                seen[ids if len(seen) == num_nodes else ids[(ids >= low) & (ids < high)] - low] = True
            if 2 * (used + np.count_nonzero(seen)) >= num_nodes:
                return num_nodes
        used += int(np.count_nonzero(seen))
    return used


def _node_numbers(table: Table, rows: RowBlock, position: int, strings: bool, numbering: Numbering) -> np.ndarray:
    ids, bad = read_ids(table, rows, position, strings)
    numbers, faults = numbering(ids)
    for kind, mask, reason in faults:
        mask[bad] = False
        if (wrong := np.flatnonzero(mask)).size:
            table.problems.add(kind, rows.at(wrong), f"node {quoted(ids[wrong[:1]].item())} {reason}")
    return numbers


def _check_not_header(table: Table, rows: RowBlock, ends: tuple[int, int]) -> None:
    """Files joined with cat repeat their header, which among string ids would pass for an edge."""
    names = [table.headings[position].name for position in ends]
    if table.unit == "line" and all(names):
        same = [np.asarray(pc.equal(rows.columns[p], name)) for p, name in zip(ends, names, strict=True)]
        if (repeats := np.flatnonzero(same[0] & same[1])).size:
            table.problems.add("repeated headers", rows.at(repeats), "the header is repeated. Remove it.")


class _NumericColumn:
    """An edge attribute whose dtype widens as its blocks require. `fault` says why it cannot be kept."""

    def __init__(self, draft: Draft, name: str) -> None:
        self._draft, self._name = draft, name
        self._writer: ColumnWriter | None = None
        self._has_values, self._fits_float = False, True
        self.fault = ""

    def append(self, values: np.ndarray | str) -> None:
        if self.fault or isinstance(values, str):
            self.fault = self.fault or str(values)
            return
        rows = pack(values)
        self._writer = writer = self._writer or self._draft.column(EDGE, self._name, rows.encoding)
        dtype = np.result_type(writer.encoding.dtype, values.dtype)
        try:
            check_fits_float(values)
        except NotNumericError:
            self._fits_float = False
        if values.shape[1:] != writer.encoding.shape:
            self.fault = "its lists differ in length"
        elif dtype.kind == "f" and not self._fits_float:
            self.fault = "its large integers would be rounded, as its gaps or fractions need floats"
        else:
            if dtype != writer.encoding.dtype:
                writer.retype(dtype)
            writer.append(rows)
            self._has_values = self._has_values or values.dtype.kind != "f" or not np.isnan(values).all()

    def close(self) -> Column | None:
        if self._writer is None:
            return None
        column = self._writer.close()
        if self._has_values and not self.fault:
            return column
        (self._draft.folder / column.arrays["values"].parts[0].path).unlink()
        return None
