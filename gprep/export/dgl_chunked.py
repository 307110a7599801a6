"""The input of DGL's distributed pipeline: `metadata.json`, a chunk of each array for each part, and the assignment."""

import json
import re
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gprep.errors import UsageError
from gprep.export.arrays import save, save_names, stem_of, values_of
from gprep.export.job import Export
from gprep.export.sheets import Field, Sheet
from gprep.format.manifest import Span
from gprep.format.paths import slug
from gprep.format.split_fields import SplitField, fields_of
from gprep.model.indexing import row_ids, spans
from gprep.model.names import Group
from gprep.model.packed import Encoding, pack

_ASSIGNMENT = "assignment"
# DGL takes no wider unsigned type than uint8, and its pipeline fails on int16.
_WIDENED = {"int16": "int32", "uint16": "int32", "uint32": "int64"}
_LINES = 1 << 20


def write(job: Export) -> None:
    snapshot, manifest = job.snapshot, job.snapshot.manifest
    if not manifest.parts:
        raise UsageError(f"{snapshot.name} has no parts for DGL to take. Run `gprep partition --parts K` first.")
    for name, bounds in manifest.parts.items():
        if bounds[-1] and len(empty := np.flatnonzero(np.diff(bounds) == 0)):
            raise UsageError(
                f"Part {empty[0]} has no node of the type {name!r}, and DGL's pipeline fails on such a part. Run "
                "`gprep partition` with fewer parts, or with an assignment that gives each part a node of every type."
            )
    sheets = {group: sheet for group, sheet in job.sheets.items() if group is None or sheet.count}
    for group in job.sheets:
        if group not in sheets:
            job.leave_out(f"the type {_type_name(group)!r}", "DGL's reader fails on a type with no rows")
    if None in sheets:
        job.held(sheets.pop(None), lambda field: "DGL's chunks have no attributes of whole graphs")
    for name in dict.fromkeys(chain(manifest.nodes, *snapshot.edge_types)):
        if _name(name) != name:
            job.warnings.append(f"Wrote the type {name!r} as {_name(name)!r}: DGL splits names at colons and slashes.")

    nodes = {name: sheet for name, sheet in sheets.items() if isinstance(name, str)}
    edges = {name: sheet for name, sheet in sheets.items() if isinstance(name, tuple)}
    for name in manifest.tasks:
        job.leave_out(f"task {name!r}", "DGL's chunks have one row for each node, but `--format parquet` has tasks")
    masks = _masks(job)
    metadata: dict[str, Any] = {"graph_name": re.sub(r"\W", "_", snapshot.name, flags=re.ASCII)}
    for kind, of_kind in (("node", nodes), ("edge", edges)):
        metadata[f"{kind}_type"] = list(map(_type_name, of_kind))
        metadata[f"num_{kind}s_per_type"] = [sheet.count for sheet in of_kind.values()]
        metadata[f"num_{kind}s_per_chunk"] = [[b - a for a, b in _chunks(job, sheet)] for sheet in of_kind.values()]
        metadata[f"{kind}_data"] = {
            _type_name(group): _attributes(job, sheet, masks.get(group, [])) for group, sheet in of_kind.items()
        }
    metadata["edges"] = {_type_name(group): _edges(job, sheet) for group, sheet in edges.items()}
    job.path("metadata.json").write_text(json.dumps(metadata, indent=2) + "\n")

    for name in nodes:
        with job.path(f"{_ASSIGNMENT}/{_name(name)}.txt").open("wb") as stream:
            for part, size in enumerate(np.diff(manifest.parts[name]).tolist()):
                stream.writelines(b"%d\n" % part * (stop - start) for start, stop in spans(size, _LINES))
    # DGL refuses any other name than "metis" and "random".
    about = {"version": "1.0.0", "num_parts": manifest.num_parts, "algo_name": "metis"}
    job.path(f"{_ASSIGNMENT}/partition_meta.json").write_text(json.dumps(about, indent=2) + "\n")


def _name(name: str) -> str:
    return slug(name) if re.search(r"[:/\0]", name) else name


def _type_name(group: Group) -> str:
    assert group is not None
    return ":".join(map(_name, group if isinstance(group, tuple) else [group]))


def _chunks(job: Export, sheet: Sheet) -> list[Span]:
    """Even chunks, with any empty ones last. DGL's reader loses count of the rows that follow an empty chunk."""
    size, larger = divmod(sheet.count, count := job.snapshot.manifest.num_parts)
    starts = [chunk * size + min(chunk, larger) for chunk in range(count + 1)]
    return [(starts[chunk], starts[chunk + 1]) for chunk in range(count)]


def _within(field: Field, first: int) -> Field:
    """The field's rows from `first` on."""
    return field._replace(read=lambda start, stop: field.read(first + start, first + stop))


def _edges(job: Export, sheet: Sheet) -> dict[str, Any]:
    paths = []
    for number, (start, stop) in enumerate(_chunks(job, sheet)):
        paths.append(f"{sheet.stem}/{number}.txt")
        ends = [_within(end, start) for end in sheet.keys]
        with job.path(paths[-1]).open("wb") as stream:
            stream.writelines(job.blocks(paths[-1], stop - start, ends, partial(_lines, ends)))
    return {"format": {"name": "csv", "delimiter": " "}, "data": paths}


def _lines(ends: list[Field], start: int, stop: int) -> pa.Buffer:
    sink, table = pa.BufferOutputStream(), pa.table({end.name: end.values(start, stop) for end in ends})
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False, delimiter=" "))
    return sink.getvalue()


def _attributes(job: Export, sheet: Sheet, masks: list[Field]) -> dict[str, Any]:
    # A split goes before an attribute of its name, which may be the mask of an earlier split.
    renamed = [field._replace(name=_name(field.name)) for field in (*masks, *sheet.fields)]
    found = {}
    for field in job.held(Sheet(sheet.stem, sheet.count, [], renamed), _objection):
        stem, paths = stem_of(sheet, field), []
        dtype, shape = _WIDENED.get(field.encoding.dtype, field.encoding.dtype), field.encoding.shape
        if len(shape) > 1:
            job.warnings.append(f"Wrote each row of {field.title} flat: DGL's reader takes two axes at most.")
            shape = (field.width,)
        if field.encoding.categories:
            save_names(job, stem, field.encoding.categories)
        for number, (start, stop) in enumerate(_chunks(job, sheet)):
            blocks = values_of(job, stop - start, _within(field, start))
            paths.append(save(job, f"{stem}.{number}.npy", dtype, (stop - start, *shape), blocks))
        found[field.name] = {"format": {"name": "numpy"}, "data": paths}
    return found


def _objection(field: Field) -> str | None:
    if field.encoding.ragged or field.encoding.dtype == "uint64":
        return "DGL's chunks cannot hold text, sparse rows or uint64, but `--format parquet` can"
    return None


def _masks(job: Export) -> dict[Group, list[Field]]:
    """The default scheme's splits of nodes, as the masks that DGL's training scripts read."""
    manifest = job.snapshot.manifest
    masks: dict[Group, list[Field]] = {name: [] for name in manifest.nodes}
    for split in manifest.splits:
        for field in fields_of(split, manifest):
            node_type = field.ids.node_type if field.ids else None
            if node_type and split.scheme == manifest.splits[0].scheme and field.column is split.members(node_type):
                masks[node_type].append(_mask_field(job, node_type, field))
            else:
                job.leave_out(f"split {field.label!r}", "DGL's chunks hold only the default scheme's splits of nodes")
    return masks


def _mask_field(job: Export, node_type: str, split: SplitField) -> Field:
    mask, ids = np.zeros(job.sheets[node_type].count, np.uint8), job.snapshot.column(split.column)
    for span in spans(len(ids), job.engine.block_rows(8)):
        mask[row_ids(ids.rows(*span), len(mask))] = 1
    name = f"{'val' if split.name == 'valid' else split.name}_mask"
    return Field(name, f"split {split.label!r}", Encoding("dense", "uint8"), partial(_rows_of, mask))


def _rows_of(mask: np.ndarray, start: int, stop: int) -> Any:
    return pack(mask[start:stop])
