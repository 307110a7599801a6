"""SciPy's sparse `.npz` for each adjacency matrix and sparse attribute, and `.npy` for the other arrays.

`scipy.sparse.save_npz` would need the whole matrix in memory, so its members are written here, block by block.
"""

import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gprep.export.arrays import save_field, stem_of, values_of, write_array
from gprep.export.job import Export
from gprep.export.sheets import Field, Sheet, split_sheets, task_sheets
from gprep.format.manifest import EdgeSet
from gprep.format.reader import ArrayReader
from gprep.model.indexing import index_dtype, spans

Member = tuple[Any, int, Iterable[np.ndarray]]
"""An array's dtype, length and blocks."""


def write(job: Export) -> None:
    for edges in job.snapshot.manifest.edges:
        _write_adjacency(job, edges)
    of_tasks = [sheet for name in job.snapshot.manifest.tasks for _, sheet in task_sheets(job.snapshot, name)]
    for sheet in (*job.sheets.values(), *of_tasks):
        for field in job.held(sheet, _objection):
            _write_field(job, stem_of(sheet, field), sheet, field)
    for split in job.snapshot.manifest.splits:
        for _, _, sheet in split_sheets(job.snapshot, split):
            for field in job.held(sheet, _objection):
                _write_field(job, sheet.stem, sheet, field)


def _objection(field: Field) -> str | None:
    return (
        "arrays of numbers cannot hold text, but `--format parquet` can" if field.encoding.dtype == "object" else None
    )


def _write_adjacency(job: Export, edges: EdgeSet) -> None:
    """Entry [i, j] is an edge from i to j, as SciPy's graph routines have it. Entries keep the edges' order."""
    sheet, reader, count = job.sheets[edges.type], job.snapshot.edges(edges), edges.count
    dtype = index_dtype(max(count, *reader.sizes.values()))
    src, dst = ((dtype, count, values_of(job, count, end)) for end in sheet.keys)
    members: dict[str, Member]
    if edges.order is None:
        layout, members = "coo", {"row": src, "col": dst}
    else:
        layout, indices = ("csr", dst) if edges.order.rows == "src" else ("csc", src)
        members = {"indptr": _offsets(job, reader.arrays["indptr"], dtype), "indices": indices}
    weights = [f for f in sheet.fields if f.name == "weight" and f.encoding.kind == "dense" and f.width == 1]
    if weights:
        members["data"] = _scipy_dtype(weights[0]), count, values_of(job, count, weights[0])
    else:
        ones = (np.ones(stop - start, np.float32) for start, stop in spans(count, job.engine.block_rows(4)))
        members["data"] = np.float32, count, ones
    stem = sheet.stem.replace("edges", "adjacency", 1)
    _write_matrix(job, stem, layout, (reader.sizes["src"], reader.sizes["dst"]), members)


def _write_field(job: Export, stem: str, sheet: Sheet, field: Field) -> None:
    if field.offsets is None:
        save_field(job, stem, sheet.count, field)
        return

    def component(name: str) -> Iterator[np.ndarray]:
        return job.blocks(field.title, sheet.count, [field], lambda *span: field.read(*span).arrays[name])

    entries = int(field.offsets.read(sheet.count)[0])
    dtype = index_dtype(max(entries, sheet.count, field.width))
    members = {
        "indptr": _offsets(job, field.offsets, dtype),
        "indices": (dtype, entries, component("indices")),
        "data": (_scipy_dtype(field), entries, component("values")),
    }
    _write_matrix(job, stem, "csr", (sheet.count, field.width), members)


def _write_matrix(job: Export, stem: str, layout: str, shape: tuple[int, int], members: dict[str, Member]) -> None:
    with zipfile.ZipFile(job.path(f"{stem}.npz"), "w") as archive:
        for name, value in {"format": layout.encode(), "shape": shape, "_is_array": True}.items():
            with archive.open(f"{name}.npy", "w") as stream:
                np.save(stream, np.array(value))
        for name, (dtype, length, blocks) in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                write_array(stream, dtype, (length,), blocks)


def _offsets(job: Export, offsets: ArrayReader, dtype: np.dtype) -> Member:
    return dtype, len(offsets), (offsets.read(*span) for span in spans(len(offsets), job.engine.block_rows(8)))


def _scipy_dtype(field: Field) -> str:
    return "float32" if field.encoding.dtype == "float16" else field.encoding.dtype
