"""The folder that GraphBolt's `OnDiskDataset` opens: `metadata.yaml` and `.npy` files."""

import json
from itertools import chain
from typing import Any

from gprep.export.arrays import save, save_field, stem_of, values_of
from gprep.export.job import Export
from gprep.export.seeds import tasks, type_entry, type_name
from gprep.export.sheets import Field
from gprep.model.indexing import index_dtype
from gprep.model.names import EdgeType


def write(job: Export) -> None:
    manifest = job.snapshot.manifest
    for name in dict.fromkeys(chain(manifest.nodes, *job.snapshot.edge_types)):
        if type_name(name) != name:
            job.warnings.append(f"Wrote the type {name!r} as {type_name(name)!r}: GraphBolt splits types at colons.")
    if not job.snapshot.num_edges:
        job.warnings.append(f"{job.snapshot.name} has no edges, and GraphBolt fails to load such a graph.")
    metadata = {
        "dataset_name": job.snapshot.name,
        "graph": {
            "nodes": [type_entry(job, name) | {"num": nodes.count} for name, nodes in manifest.nodes.items()],
            "edges": [_edges(job, name) for name in job.snapshot.edge_types],
        },
        "feature_data": _features(job),
        "tasks": tasks(job),
    }
    # JSON is YAML too.
    job.path("metadata.yaml").write_text(json.dumps(metadata, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _edges(job: Export, name: EdgeType) -> dict[str, Any]:
    sheet = job.sheets[name]
    # GraphBolt adds to each id, in place, the number of nodes of the types before.
    dtype, ends = index_dtype(job.snapshot.num_nodes), (values_of(job, sheet.count, end) for end in sheet.keys)
    path = save(job, f"{sheet.stem}.npy", dtype, (2, sheet.count), chain.from_iterable(ends))
    return type_entry(job, name) | {"format": "numpy", "path": path}


def _features(job: Export) -> list[dict[str, Any]]:
    features = []
    for group, sheet in job.sheets.items():
        if group is None:
            job.held(sheet, lambda field: "GraphBolt has no attributes of whole graphs")
            continue
        for field in job.held(sheet, _objection):
            # GraphBolt's features have two axes or more.
            wide = field._replace(encoding=field.encoding._replace(shape=field.encoding.shape or (1,)))
            entry = {"domain": "node" if isinstance(group, str) else "edge", **type_entry(job, group)}
            path = save_field(job, stem_of(sheet, field), sheet.count, wide)
            features.append(entry | {"name": field.name, "format": "numpy", "path": path})
    return features


def _objection(field: Field) -> str | None:
    return "GraphBolt cannot hold text or sparse rows, but `--format parquet` can" if field.encoding.ragged else None
