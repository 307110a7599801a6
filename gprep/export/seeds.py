"""Each split scheme and each task as a task of GraphBolt's, with seeds for training, validation and testing."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from gprep.export.arrays import save, save_field, stem_of
from gprep.export.job import Export
from gprep.export.sheets import task_sheets
from gprep.format.column import ColumnReader
from gprep.format.manifest import Column
from gprep.format.paths import slug, split_path
from gprep.format.reader import take_rising
from gprep.format.split_fields import fields_of
from gprep.model.indexing import spans
from gprep.model.names import EDGE, NODE, EdgeType
from gprep.model.splits import NEGATIVE, Links, Split
from gprep.ops.links.stored import edge_types_of, link_blocks

_SETS = {"train": "train_set", "valid": "validation_set", "val": "validation_set", "test": "test_set"}
_ITEMS = {"id": "seeds", "time": "timestamp", "label": "labels"}

Entry = dict[str, Any]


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
    found: dict[str, Entry] = {}
    for split in manifest.splits:
        sets, used = [], []
        if split.name in _SETS and _SETS[split.name] not in found.get(split.scheme, {}):
            sets, used = [_node_set(job, split, name) for name in split.nodes], list(split.nodes.values())
            if split.links is not None and (edge_type := _edge_type(job, split.scheme)) and split.links.has_both_ends:
                sets.append(_link_set(job, split, split.links.map(job.snapshot.column), edge_type))
                arrays, has_pairs = split.links.arrays, split.links.negatives != "ends"
                used += [column for role, column in arrays.items() if has_pairs or not role.startswith(NEGATIVE)]
        if sets:
            found.setdefault(split.scheme, {"name": split.scheme})[_SETS[split.name]] = sets
        for field in fields_of(split, manifest):
            if field.column not in used:
                reason = "GraphBolt's seeds are the nodes or links of train, valid and test"
                job.leave_out(f"split {field.label!r}", reason)
    classes = {"num_classes": manifest.task.num_classes} if manifest.task and manifest.task.num_classes else {}
    taken = set(found)
    timed = [{"name": job.claim(name, taken, f"task {name!r}")} | _task_sets(job, name) for name in manifest.tasks]
    return [task | classes for task in found.values()] + timed


def _task_sets(job: Export, name: str) -> Entry:
    task = job.snapshot.manifest.tasks[name]
    found: Entry = {"num_classes": len(task.classes)} if task.classes else {}
    for split, sheet in task_sheets(job.snapshot, name):
        if split in _SETS:
            paths = {_ITEMS[f.name]: save_field(job, stem_of(sheet, f), sheet.count, f) for f in sheet.fields}
            found[_SETS[split]] = [_set(job, task.type, paths)]
        else:
            job.leave_out(f"task {f'{name}/{split}'!r}", "GraphBolt's seeds are those of train, valid and test")
    return found


def _node_set(job: Export, split: Split[Column], node_type: str) -> Entry:
    """With the nodes' labels, if they have any."""
    ids, is_plain = job.snapshot.column(split.nodes[node_type]), job.snapshot.node_types == [NODE]
    stem = split_path(split.scheme, split.name, None if is_plain else node_type)
    blocks = (np.asarray(ids.rows(*span)) for span in spans(len(ids), job.engine.block_rows(ids.row_bytes)))
    paths = {"seeds": save(job, f"{stem}.npy", ids.dtype, ids.shape, blocks)}
    labels = job.snapshot.columns[node_type].get("label")
    if labels is not None and labels.encoding.kind == "dense":
        # Losses take classes as a vector, but OGB keeps them as a column.
        shape = (len(ids), *(labels.shape[1:] if labels.shape[1:] != (1,) else ()))
        paths["labels"] = save(job, f"{stem}.labels.npy", labels.dtype, shape, _labels(job, labels, ids))
    return _set(job, node_type, paths)


def _labels(job: Export, labels: ColumnReader, seeds: ColumnReader) -> Iterator[np.ndarray]:
    step = job.engine.block_rows(labels.row_bytes + 8)
    for span in spans(len(seeds), step):
        ids, places = np.unique(np.asarray(seeds.rows(*span)), return_inverse=True)
        yield take_rising(labels.arrays["values"], ids, step)[places]


def _link_set(job: Export, split: Split[Column], links: Links[ColumnReader], edge_type: EdgeType) -> Entry:
    """Pairs of nodes. If there are negative ones, they come last, and labels of 1 and 0 tell the two apart."""

    def pairs(of: Links[ColumnReader], negatives: bool = False) -> Iterator[np.ndarray]:
        for rows in (slice(*span) for span in link_blocks(of, job.engine)):
            yield np.stack(of.negative_pairs(rows) if negatives else list(of.ends(rows).values()), axis=-1)

    blocks, counts = pairs(links), [links.count]
    if (shared := links.shared_negatives()) is not None:
        blocks, counts = chain(blocks, pairs(shared)), [links.count, shared.count]
    elif links.negatives == "pairs":
        blocks, counts = chain(blocks, pairs(links, True)), [links.count, links.count * links.negatives_each]
    stem = split_path(split.scheme, split.name, None)
    paths = {"seeds": save(job, f"{stem}.npy", np.int64, (sum(counts), 2), blocks)}
    if len(counts) > 1:
        runs = ((label, span) for label in (1, 0) for span in spans(counts[1 - label], job.engine.block_rows(8)))
        labels = (np.full(stop - start, label) for label, (start, stop) in runs)
        paths["labels"] = save(job, f"{stem}.labels.npy", np.float32, (sum(counts),), labels)
    return _set(job, edge_type, paths)


def _edge_type(job: Export, scheme: str) -> EdgeType | None:
    """The only edge type that the links of a scheme may be of."""
    splits = [split.links for split in job.snapshot.manifest.splits if split.scheme == scheme]
    found = {
        name for links in splits if links and links.count for name in edge_types_of(job.snapshot, links, job.engine)
    }
    return found.pop() if len(found) == 1 else None


def _set(job: Export, group: str | EdgeType, paths: dict[str, str]) -> Entry:
    data = [{"name": name, "format": "numpy", "path": path} for name, path in paths.items()]
    return type_entry(job, group) | {"data": data}
