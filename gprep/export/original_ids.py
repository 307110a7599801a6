"""Sheets in which nodes go by the ids that the user gave them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gprep.export.sheets import Field, Sheet
from gprep.format.manifest import ID, Column
from gprep.format.snapshot import Snapshot
from gprep.format.split_fields import Ids, fields_of
from gprep.model.names import ORIGINAL_ID, SIDES, Group, end_type
from gprep.model.packed import Encoding, Packed, pack
from gprep.model.splits import Split

_TEXT = Encoding("string", "object")


def original_sheet(snapshot: Snapshot, group: Group, sheet: Sheet) -> Sheet:
    """A node type without the attribute "orig_id" was never renumbered, so its ids are the original ones."""
    if isinstance(group, tuple):
        ends = zip(sheet.keys, SIDES, strict=True)
        return replace(sheet, keys=[_end(snapshot, key, end_type(group, side)) for key, side in ends])
    originals = [field._replace(name="id") for field in sheet.fields if field.name == ORIGINAL_ID]
    if group is None or not originals:
        return sheet
    return replace(sheet, keys=originals, fields=[field for field in sheet.fields if field.name != ORIGINAL_ID])


def original_split_sheet(snapshot: Snapshot, split: Split[Column], ids: Ids | None, sheet: Sheet) -> Sheet:
    """Text ids take a column for each node in a row, such as edge_0 and edge_1."""
    if ids is None or ids.space != "nodes":
        return sheet
    field, types = sheet.fields[0], [ids.node_type] if ids.node_type else snapshot.node_types
    by_row = next(
        (f.column for f in fields_of(split, snapshot.manifest) if f.field and f.field == ids.type_field), None
    )
    read = partial(_split_rows, snapshot, types[0] if by_row is None else by_row, field)
    if all(_encoding(snapshot, name).kind == "dense" for name in types):
        dtype = np.result_type(*(_encoding(snapshot, name).dtype for name in types))
        encoding = Encoding("dense", dtype.name, field.encoding.shape)
        numbers = field._replace(encoding=encoding, read=lambda *span: pack(read(slice(None), *span).astype(dtype)))
        return replace(sheet, fields=[numbers])
    names = [f"{field.name}_{i}" for i in range(field.width)] if field.width > 1 else [field.name]
    return replace(sheet, fields=[Field(n, field.title, _TEXT, partial(_text, read, i)) for i, n in enumerate(names)])


def original_task_sheet(snapshot: Snapshot, node_type: str, sheet: Sheet) -> Sheet:
    fields = [_end(snapshot, field, node_type) if field.name == ID else field for field in sheet.fields]
    return replace(sheet, fields=fields)


def _encoding(snapshot: Snapshot, node_type: str) -> Encoding:
    originals = snapshot.columns[node_type].get(ORIGINAL_ID)
    return Encoding("dense", "int64") if originals is None else originals.encoding


def _end(snapshot: Snapshot, key: Field, node_type: str) -> Field:
    originals = snapshot.columns[node_type].get(ORIGINAL_ID)
    if originals is None:
        return key
    return key._replace(encoding=originals.encoding, read=lambda *span: originals.take(key.values(*span)))


def _split_rows(
    snapshot: Snapshot, node_type: str | Column, field: Field, which: int | slice, start: int, stop: int
) -> np.ndarray:
    """Objects: the original ids of all nodes in each row, or of the one at `which`."""
    ids = field.values(start, stop)
    if isinstance(which, int):
        ids = ids.reshape(len(ids), -1)[:, which]
    if isinstance(node_type, str):
        types = np.full(len(ids), node_type, object)
    else:
        types = np.asarray(snapshot.column(node_type).rows(start, stop))
    found = ids.astype(object)
    for name in set(types):
        if (originals := snapshot.columns[name].get(ORIGINAL_ID)) is not None:
            chosen = ids[types == name]
            found[types == name] = np.asarray(originals.rows_at(chosen.reshape(-1))).reshape(chosen.shape)
    return found


def _text(read: Callable[[int, int, int], np.ndarray], which: int, start: int, stop: int) -> Packed:
    return pack(np.array([str(value) for value in read(which, start, stop)], object))
