"""What the formats of rows and columns share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from gprep.export.job import Export
from gprep.export.layout import GroupTable, HistoryTables, Layout, SplitTable, TaskTables
from gprep.export.original_ids import original_sheet, original_split_sheet, original_task_sheet
from gprep.export.sheets import Field, Sheet, split_sheets, task_sheets
from gprep.format.categories import packed_names
from gprep.format.graph_writer import Declarations
from gprep.model.meaning import NO_TIME
from gprep.model.names import ORIGINAL_ID, Group
from gprep.model.packed import Encoding
from gprep.readers.buffers import to_arrow


def tables(job: Export, objection: Callable[[Field], str | None]) -> Iterator[tuple[str, Sheet, list[Field]]]:
    """Each sheet, splits and tasks included, with its file's name and the columns that the format can hold.

    It also fills in `job.layout`.
    """

    def refuse(field: Field) -> str | None:
        return objection(field) if field.width else "its rows have no values"

    snapshot, manifest = job.snapshot, job.snapshot.manifest
    declared: dict[Group, dict[str, Any]] = {
        edges.type: structs.asdict(Declarations.of(edges)) | {"keys": manifest.dedup_keys(edges)}
        for edges in manifest.edges
    }
    history = HistoryTables(manifest.history.time, manifest.history.since) if manifest.history else None
    job.layout = layout = Layout(history=history, partial=job.chosen is not None)
    listed = [(layout.groups, group, sheet) for group, sheet in job.sheets.items()]
    if history:
        later = (item for item in job.sheets_of(snapshot.history).items() if isinstance(item[0], tuple))
        listed += [(history.edges, group, replace(sheet, stem=f"history.{sheet.stem}")) for group, sheet in later]
    if job.chosen is not None:
        listed = [item for item in listed if any(group == item[1] for group, _ in job.chosen)]
    for entries, group, numbered in listed:
        sheet = original_sheet(snapshot, group, numbered) if job.original_ids else numbered
        file, fields = f"{sheet.stem}.{job.format}", job.held(sheet, refuse, sheet.keys)
        pairs = zip(fields[len(sheet.keys) :], (field for field in sheet.fields if not refuse(field)), strict=True)
        renamed = {written.name: field.name for written, field in pairs if written.name != field.name}
        if len(sheet.fields) < len(numbered.fields):
            renamed["id"] = ORIGINAL_ID
        entries.append(GroupTable(file, group, renamed=renamed, **declared.get(group, {})))
        yield file, sheet, fields
    for split in manifest.splits if job.chosen is None else ():
        for name, ids, numbered in split_sheets(snapshot, split):
            sheet = original_split_sheet(snapshot, split, ids, numbered) if job.original_ids else numbered
            if fields := job.held(sheet, refuse):
                file = f"{sheet.stem}.{job.format}"
                layout.splits.append(SplitTable(file, split.scheme, split.name, name, ids))
                yield file, sheet, fields
    for name, task in manifest.tasks.items() if job.chosen is None else ():
        layout.tasks[name] = TaskTables({}, task.type, task.inclusive, task.until, task.remove_columns)
        for split_name, numbered in task_sheets(snapshot, name):
            sheet = original_task_sheet(snapshot, task.type, numbered) if job.original_ids else numbered
            layout.tasks[name].files[split_name] = file = f"{sheet.stem}.{job.format}"
            yield file, sheet, job.held(sheet, refuse)


def numbers(values: np.ndarray, encoding: Encoding) -> pa.Array:
    """Dates are timestamps in UTC, and a missing time is null."""
    if encoding.time is None or values.dtype != np.int64:
        return pa.array(values)
    missing = values == NO_TIME
    column = pa.array(values, mask=missing if missing.any() else None)
    return column.view(pa.timestamp("us", "UTC")) if encoding.time == "dates" else column


def names(codes: np.ndarray, categories: Sequence[str]) -> pa.DictionaryArray:
    """A category's values, with null for the code -1."""
    indices = pa.array(codes, pa.int32(), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, to_arrow(packed_names(categories)))
