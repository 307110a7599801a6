"""What the formats of rows and columns share."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from gprep.export.job import Export
from gprep.export.original_ids import original_sheet, original_split_sheet
from gprep.export.sheets import Field, Sheet, split_sheet
from gprep.model.packed import Packed


def tables(job: Export, objection: Callable[[Field], str | None]) -> Iterator[tuple[Sheet, list[Field]]]:
    """Each sheet, splits included, with the columns that the format can hold."""

    def refuse(field: Field) -> str | None:
        return objection(field) if field.width else "its rows have no values"

    sheets = [*job.sheets.values(), *(split_sheet(job.snapshot, split) for split in job.snapshot.manifest.splits)]
    if job.original_ids:
        sheets = [original_sheet(job.snapshot, group, sheet) for group, sheet in job.sheets.items()]
        sheets += [original_split_sheet(job.snapshot, split) for split in job.snapshot.manifest.splits]
    for sheet in sheets:
        if fields := job.held(sheet, refuse, sheet.keys):
            yield sheet, fields


def strings(rows: Packed) -> pa.Array:
    """Packed text, shared."""
    buffers = [None, pa.py_buffer(rows.offsets), pa.py_buffer(rows.arrays["bytes"])]
    return pa.Array.from_buffers(pa.large_string(), len(rows), buffers)


def names(codes: np.ndarray, categories: tuple[str, ...]) -> pa.DictionaryArray:
    """A category's values, with null for the code -1."""
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32(), mask=codes < 0), pa.array(categories))
