"""A dataset's schema, sizes, degrees and steps, and the datasets that there are, as plain values."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.errors import DataError
from gprep.format.edges import EdgeReader
from gprep.format.integrity import check_sizes
from gprep.format.manifest import Column, Manifest, NodeTask, Record
from gprep.format.snapshot import Snapshot
from gprep.format.split_fields import fields_of
from gprep.ingest.catalogue import DEMO, catalogue
from gprep.model.indexing import spans
from gprep.model.names import Side, describe
from gprep.model.times import TIME, iso_dates
from gprep.ops.degrees import add_degrees
from gprep.ops.labels import LABEL
from gprep.pipeline.root import Root

_BLOCK_ROWS = 1 << 20


def describe_dataset(dataset: Dataset, read: bool = True) -> dict[str, Any]:
    """Unless `read`, from the manifest alone, and so without degrees."""
    snapshot = snapshot_of(dataset)
    if read:
        check_sizes(snapshot)
    manifest = snapshot.manifest
    return {
        "name": manifest.name,
        "bytes": manifest.nbytes,
        "num_shards": len(manifest.shards),
        "parts": _parts(snapshot) if read else [],
        "task": _fields(manifest.task),
        "nodes": [{"type": name, "count": nodes.count} for name, nodes in manifest.nodes.items()],
        "edges": [
            {
                "type": describe(edges.type),
                "count": edges.count,
                "order": _fields(edges.order),
                "in_degrees": degree_histogram(degrees_at(snapshot.edges(edges), "dst")) if read else [],
            }
            for edges in manifest.edges
        ],
        "history": [{"type": describe(edges.type), "count": edges.count} for edges in manifest.history_edges],
        "attributes": [
            {"of": describe(group), "name": name, **_column(column)}
            for group, _, columns in manifest.groups()
            for name, column in columns.items()
        ],
        "splits": [
            {"name": f.label, **_column(f.column)} for split in manifest.splits for f in fields_of(split, manifest)
        ],
        "tasks": [_task(snapshot, name, task, read) for name, task in manifest.tasks.items()],
        "files": list(manifest.files),
        "steps": list(map(_fields, manifest.steps)),
    }


def local_datasets(root: Root) -> Iterator[Snapshot]:
    """The root's results whose manifest can be read."""
    for path in root.results():
        with suppress(DataError):
            yield Snapshot(path)


def source_of(manifest: Manifest, root: Root) -> str:
    """The paths or the URL that a dataset was first read from. Another root's manifest has only the files' names."""
    return root.origin(manifest).source or ", ".join(dict.fromkeys(manifest.source.names()))


def list_datasets(root: Root) -> dict[str, list[dict[str, Any]]]:
    local = [
        {
            "name": snapshot.name,
            "source": source_of(snapshot.manifest, root),
            "steps": [step.name for step in snapshot.manifest.steps],
            "num_graphs": snapshot.num_graphs,
            "num_nodes": snapshot.num_nodes,
            "num_edges": snapshot.num_edges,
            "bytes": snapshot.manifest.nbytes,
            "path": str(snapshot.path),
        }
        for snapshot in local_datasets(root)
    ]
    names = {dataset["name"] for dataset in local}
    tasks = [(DEMO, "node", "generated", "")]
    tasks += [(name, e.task.level, e.task.type, e.task.metric) for name, e in catalogue().items()]
    known = [
        dict(zip(("name", "level", "task", "metric"), task, strict=True), local=task[0] in names) for task in tasks
    ]
    return {"catalogue": known, "local": sorted(local, key=lambda dataset: (dataset["name"], len(dataset["steps"])))}


def _task(snapshot: Snapshot, name: str, task: NodeTask, read: bool) -> dict[str, Any]:
    dated = any(rows[TIME].time == "dates" for rows in task.splits.values())

    def shown(times: list[int]) -> list[Any]:
        return iso_dates(np.array(times)).tolist() if dated and times else times

    def of_split(rows: dict[str, Column]) -> dict[str, Any]:
        times = snapshot.column(rows[TIME])
        blocks = (np.asarray(times.rows(*span)) for span in spans(len(times) if read else 0, _BLOCK_ROWS))
        ends = [int(end) for block in blocks for end in (block.min(), block.max())]
        label = _column(rows[LABEL]) if LABEL in rows else None
        return {"count": len(times), "times": shown(ends and [min(ends), max(ends)]), "label": label}

    return {
        "name": name,
        "type": task.type,
        "inclusive": task.inclusive,
        "until": None if task.until is None else shown([task.until])[0],
        "remove_columns": list(map(".".join, task.remove_columns)),
        "splits": [{"name": split, **of_split(rows)} for split, rows in task.splits.items()],
    }


def _parts(snapshot: Snapshot) -> list[dict[str, int]]:
    if not snapshot.manifest.parts:
        return []
    from gprep.steps.partition.figures import part_figures  # It loads Numba.

    return part_figures(snapshot)


def _fields(record: Record | None) -> dict[str, Any] | None:
    """Every field, the defaults that a manifest leaves out included."""
    return None if record is None else msgspec.structs.asdict(record)


def _column(column: Column) -> dict[str, Any]:
    facts = {"kind": column.kind, "dtype": column.dtype, "shape": list(column.shape), "bytes": column.nbytes}
    if column.time in ("dates", "numbers"):
        facts["time"] = column.time
    return facts | ({"num_categories": len(column.categories)} if column.categories else {})


def degrees_at(edges: EdgeReader, side: Side) -> np.ndarray:
    degrees = np.zeros(edges.sizes[side], np.int64)
    add_degrees(edges, side, degrees)
    return degrees


def degree_histogram(degrees: np.ndarray) -> list[dict[str, int]]:
    """How many nodes have degree 0, 1, 2 to 3, 4 to 7, and so on."""
    bounds = [0, *(1 << bits for bits in range(int(degrees.max(initial=0)).bit_length() + 1))]
    counts, _ = np.histogram(degrees, bounds)
    return [{"min": bounds[i], "max": bounds[i + 1] - 1, "nodes": int(count)} for i, count in enumerate(counts)]
