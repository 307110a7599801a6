"""A dataset's schema, sizes, degrees and history, and the datasets that there are, as plain values."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from gprep.errors import DataError
from gprep.model.names import describe
from gprep.sources.catalogue import DEMO, catalogue
from gprep.storage.dataset import Dataset
from gprep.storage.edges import EdgeReader
from gprep.storage.integrity import check_sizes
from gprep.storage.manifest import Column, Manifest
from gprep.storage.root import Root


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    check_sizes(dataset)
    manifest = dataset._manifest
    return {
        "name": manifest.name,
        "bytes": _bytes(manifest),
        "num_shards": len(manifest.shards),
        "task": msgspec.to_builtins(manifest.task),
        "nodes": [{"type": name, "count": nodes.count} for name, nodes in manifest.nodes.items()],
        "edges": [
            {
                "type": describe(edges.type),
                "count": edges.count,
                "order": msgspec.to_builtins(edges.order),
                "in_degrees": _histogram(dataset._edge_reader(edges)),
            }
            for edges in manifest.edges
        ],
        "attributes": [
            {"of": describe(group), "name": name, **_column(column)}
            for group, _, columns in manifest.groups()
            for name, column in columns.items()
        ],
        "splits": [{"name": split.label, **_column(split.column)} for split in manifest.splits],
        "files": list(manifest.files),
        "steps": msgspec.to_builtins(manifest.steps),
    }


def local_datasets(root: Root) -> Iterator[Dataset]:
    """The root's results whose manifest can be read."""
    for path in root.results():
        with suppress(DataError):
            yield Dataset(path)


def list_datasets(root: Root) -> dict[str, list[dict[str, Any]]]:
    local = [
        {
            "name": dataset.name,
            "steps": [step.name for step in dataset._manifest.steps],
            "num_graphs": len(dataset),
            "num_nodes": dataset.num_nodes,
            "num_edges": dataset.num_edges,
            "bytes": _bytes(dataset._manifest),
            "path": str(dataset.path),
        }
        for dataset in local_datasets(root)
    ]
    names = {dataset["name"] for dataset in local}
    tasks = [(DEMO, "node", "generated", "")]
    tasks += [(name, e.task.level, e.task.type, e.task.metric) for name, e in catalogue().items()]
    known = [
        dict(zip(("name", "level", "task", "metric"), task, strict=True), local=task[0] in names) for task in tasks
    ]
    return {"catalogue": known, "local": sorted(local, key=lambda dataset: (dataset["name"], len(dataset["steps"])))}


def _bytes(manifest: Manifest) -> int:
    return sum(file.bytes for file in manifest.all_files())


def _column(column: Column) -> dict[str, Any]:
    return {"kind": column.kind, "dtype": column.dtype, "shape": list(column.shape), "bytes": column.nbytes}


def _histogram(edges: EdgeReader) -> list[dict[str, int]]:
    """How many nodes have in-degree 0, 1, 2 to 3, 4 to 7, and so on."""
    degrees = np.zeros(edges.sizes["dst"], np.int64)
    edges.count_ends("dst", degrees)
    bounds = [0, *(1 << bits for bits in range(int(degrees.max(initial=0)).bit_length() + 1))]
    counts, _ = np.histogram(degrees, bounds)
    return [{"min": bounds[i], "max": bounds[i + 1] - 1, "nodes": int(count)} for i, count in enumerate(counts)]
