"""Splits as GraphBolt's tasks: one for each scheme, with a set of seeds for training, validation and testing."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from gprep.export.arrays import save, save_field, values_of
from gprep.export.job import Export
from gprep.export.sheets import split_sheet
from gprep.format.manifest import Split
from gprep.format.paths import slug, split_path
from gprep.format.reader import take_rising
from gprep.model.indexing import spans
from gprep.model.names import EDGE, NODE, EdgeType
from gprep.model.splits import EDGE_TYPE
from gprep.ops.links.stored import stored_links

_SETS = {"train": "train_set", "valid": "validation_set", "val": "validation_set", "test": "test_set"}
_ENDS = (("source_node", "target_node"), ("head", "tail"))

Entry = dict[str, Any]
Fields = dict[str | None, Split]


def type_entry(job: Export, group: str | EdgeType) -> Entry:
    """A node or edge type as the metadata names it. That of a plain graph names none."""
    if (job.snapshot.node_types, job.snapshot.edge_types) == ([NODE], [EDGE]):
        return {}
    return {"type": ":".join(map(type_name, group if isinstance(group, tuple) else [group]))}


def type_name(name: str) -> str:
    return slug(name) if ":" in name else name


def tasks(job: Export) -> list[Entry]:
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


def _node_sets(job: Export, fields: Fields) -> list[Entry]:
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


def _labels(job: Export, node_type: str, split: Split) -> Iterator[np.ndarray]:
    labels = job.snapshot.columns[node_type]["label"].arrays["values"]
    seeds, step = job.snapshot.reader(split.column.arrays["values"]), job.engine.block_rows(labels.row_bytes + 8)
    for span in spans(len(seeds), step):
        ids, places = np.unique(seeds.read(*span), return_inverse=True)
        yield take_rising(labels, ids, step)[places]


def _link_sets(job: Export, fields: Fields) -> list[Entry]:
    """Pairs of nodes. If there are negative ones, they come last, and labels of 1 and 0 tell the two apart."""
    shapes = [("edge",), *_ENDS]
    ends = next((names for names in shapes if _have_shape(fields, names, (2,) if len(names) == 1 else ())), None)
    if ends is None or (edge_type := _edge_type(job, fields[ends[0]])) is None:
        return []
    groups, negatives = [ends], tuple(f"{name}_neg" for name in ends)
    # Beside OGB's own `head` and `tail`, a negative replaces one end alone, and is no pair.
    if _have_shape(fields, negatives, (2,) if len(ends) == 1 else None) and (len(ends) == 1 or EDGE_TYPE in fields):
        groups.append(negatives)
    stem = split_path(fields[ends[0]].scheme, fields[ends[0]].name, None)
    counts = [sum(math.prod(fields[name].column.shape) for name in names) // 2 for names in groups]
    pairs = chain(*(_pairs(job, [fields.pop(name) for name in names]) for names in groups))
    paths = {"seeds": save(job, f"{stem}.npy", np.int64, (sum(counts), 2), pairs)}
    if len(counts) > 1:
        runs = ((label, span) for label in (1, 0) for span in spans(counts[1 - label], job.engine.block_rows(8)))
        labels = (np.full(stop - start, label) for label, (start, stop) in runs)
        paths["labels"] = save(job, f"{stem}.labels.npy", np.float32, (sum(counts),), labels)
    if EDGE_TYPE in fields:  # The set's type says what these did.
        for name in (EDGE_TYPE, "head_type", "tail_type"):
            fields.pop(name, None)
    return [_set(job, edge_type, paths)]


def _pairs(job: Export, ends: list[Split]) -> Iterator[np.ndarray]:
    """From one array of pairs, or from one for each end."""
    sheets = [split_sheet(job.snapshot, split) for split in ends]
    for blocks in zip(*(values_of(job, sheet.count, sheet.fields[0]) for sheet in sheets), strict=True):
        yield np.stack(blocks, axis=-1)


def _edge_type(job: Export, split: Split) -> EdgeType | None:
    """The only edge type that the links of the split's scheme may be of."""
    scheme = [links for links in stored_links(job.snapshot) if links.scheme == split.scheme]
    found = [name for name in job.snapshot.edge_types if all(links.is_of(name) for links in scheme)]
    return found[0] if len(found) == 1 else None


def _have_shape(fields: Fields, names: tuple[str, ...], row: tuple[int, ...] | None) -> bool:
    """Whether these fields are there, each with ids of one node type, and of one shape, with `row` if given."""
    splits = [fields.get(name) for name in names]
    shapes = {split.column.shape if split and _has_one_type(split, fields) else None for split in splits}
    return len(shapes) == 1 and (shape := shapes.pop()) is not None and row in (None, shape[1:])


def _has_one_type(split: Split, fields: Fields) -> bool:
    return split.ids is not None and split.ids.space == "nodes" and bool(split.ids.node_type or EDGE_TYPE in fields)


def _set(job: Export, group: str | EdgeType, paths: dict[str, str]) -> Entry:
    data = [{"name": name, "format": "numpy", "path": path} for name, path in paths.items()]
    return type_entry(job, group) | {"data": data}
