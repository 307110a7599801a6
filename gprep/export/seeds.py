"""Splits as GraphBolt's tasks: one for each scheme, with a set of seeds for training, validation and testing."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from gprep.export.arrays import save, save_field, values_of
from gprep.export.job import Job
from gprep.export.sheets import split_sheet
from gprep.format.manifest import Split
from gprep.format.paths import slug, split_path
from gprep.format.reader import take_rising
from gprep.model.indexing import spans
from gprep.model.names import EDGE, NODE, EdgeType

_SETS = {"train": "train_set", "valid": "validation_set", "val": "validation_set", "test": "test_set"}
_ENDS = (("source_node", "target_node"), ("head", "tail"))

Entry = dict[str, Any]
Fields = dict[str | None, Split]


def type_entry(job: Job, group: str | EdgeType) -> Entry:
    """A node or edge type as the metadata names it. That of a plain graph names none."""
    if (job.snapshot.node_types, job.snapshot.edge_types) == ([NODE], [EDGE]):
        return {}
    return {"type": ":".join(map(type_name, group if isinstance(group, tuple) else [group]))}


def type_name(name: str) -> str:
    return slug(name) if ":" in name else name


def tasks(job: Job) -> list[Entry]:
    """Write the seeds, and describe them. An array of a split that gives no seeds is reported as left out."""
    manifest = job.snapshot.manifest
    splits: dict[tuple[str, str], Fields] = {}
    for split in manifest.splits:
        splits.setdefault((split.scheme, split.name), {})[split.field] = split
    found: dict[str, Entry] = {}
    for (scheme, name), fields in splits.items():
        usable = name in _SETS and _SETS[name] not in found.get(scheme, {})
        if usable and (sets := _node_sets(job, fields) or _link_sets(job, fields)):
            found.setdefault(scheme, {"name": scheme})[_SETS[name]] = sets
        for split in fields.values():
            job.leave_out(f"split {split.label!r}", "GraphBolt's seeds are the nodes or links of train, valid and test")
    classes = {"num_classes": manifest.task.num_classes} if manifest.task and manifest.task.num_classes else {}
    return [task | classes for task in found.values()]


def _node_sets(job: Job, fields: Fields) -> list[Entry]:
    """A set for each node type, with its labels if it has any. What is used is taken out of `fields`."""
    sets = []
    for field, split in list(fields.items()):
        node_type = split.ids and split.ids.node_type
        if node_type and field in (None, node_type) and len(split.column.shape) == 1:
            sheet = split_sheet(job.snapshot, fields.pop(field))
            paths = {"seeds": save_field(job, sheet.stem, sheet.count, sheet.fields[0])}
            labels = job.snapshot.manifest.nodes[node_type].attributes.get("label")
            if labels and labels.kind == "dense":
                # Losses take classes as a vector, but OGB keeps them as a column.
                shape = (sheet.count, *(labels.shape[1:] if labels.shape[1:] != (1,) else ()))
                rows = _labels(job, node_type, split)
                paths["labels"] = save(job, f"{sheet.stem}.labels.npy", labels.dtype, shape, rows)
            sets.append(_set(job, node_type, paths))
    return sets


def _labels(job: Job, node_type: str, split: Split) -> Iterator[np.ndarray]:
    labels = job.snapshot.columns[node_type]["label"].arrays["values"]
    seeds, step = job.snapshot.reader(split.column.arrays["values"]), job.engine.block_rows(labels.row_bytes + 8)
    for span in spans(len(seeds), step):
        ids, places = np.unique(seeds.read(*span), return_inverse=True)
        yield take_rising(labels, ids, step)[places]


def _link_sets(job: Job, fields: Fields) -> list[Entry]:
    """Pairs of nodes. If there are negative ones, they come last, and labels of 1 and 0 tell the two apart."""
    if len(job.snapshot.edge_types) != 1:
        return []
    if _have_shape(fields, ["edge"], (2,)):
        names = ["edge", "edge_neg"] if _have_shape(fields, ["edge_neg"], (2,)) else ["edge"]
    elif not (names := next((list(ends) for ends in _ENDS if _have_shape(fields, list(ends), ())), [])):
        return []
    stem = split_path(fields[names[0]].scheme, fields[names[0]].name, None)
    sheets = [split_sheet(job.snapshot, fields.pop(name)) for name in names]
    blocks = [values_of(job, sheet.count, sheet.fields[0]) for sheet in sheets]
    counts = [sheet.count for sheet in sheets] if names[0] == "edge" else [sheets[0].count]
    pairs = chain(*blocks) if names[0] == "edge" else map(np.column_stack, zip(*blocks, strict=True))
    paths = {"seeds": save(job, f"{stem}.npy", np.int64, (sum(counts), 2), pairs)}
    if len(counts) > 1:
        runs = ((label, span) for label in (1, 0) for span in spans(counts[1 - label], job.engine.block_rows(8)))
        labels = (np.full(stop - start, label) for label, (start, stop) in runs)
        paths["labels"] = save(job, f"{stem}.labels.npy", np.float32, (sum(counts),), labels)
    return [_set(job, job.snapshot.edge_types[0], paths)]


def _have_shape(fields: Fields, names: list[str], row: tuple[int, ...]) -> bool:
    """Whether these fields are there, with ids of one node type, and each as many rows of this shape."""
    splits = [fields.get(name) for name in names]
    shapes = {split.column.shape if split and split.ids and split.ids.node_type else None for split in splits}
    return len(shapes) == 1 and (shape := shapes.pop()) is not None and shape[1:] == row


def _set(job: Job, group: str | EdgeType, paths: dict[str, str]) -> Entry:
    data = [{"name": name, "format": "numpy", "path": path} for name, path in paths.items()]
    return type_entry(job, group) | {"data": data}
