"""Rewriting everything in one big graph that depends on its node ids."""

from typing import Any

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.graph_writer import GraphWriter
from gprep.format.manifest import EdgeSet, File, Manifest
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import index_dtype, offsets_of, spans
from gprep.model.names import ORIGINAL_ID, SIDES, end_type
from gprep.model.packed import pack
from gprep.ops.following import renumber_splits, renumber_tasks
from gprep.ops.numbering import Renumbering
from gprep.ops.sorting.rows import renumber_rows
from gprep.ops.sorting.sort import sort_edges

Renumberings = dict[str, Renumbering]
BY_ORIGINAL_ID = f"by_{ORIGINAL_ID}/"
"""Where the files that came with a graph go once its nodes have other ids than they list."""


def renumber(snapshot: Snapshot, renumberings: Renumberings, draft: Draft, engine: Engine, **job: Any) -> Manifest:
    """Attributes, edges, splits and tasks follow their nodes, or go with them. The edges end up sorted, as `job` says.

    Nodes stay in their parts, if there are any, and take the new order within each.
    """
    manifest, parts = snapshot.manifest, {}
    for name, bounds in manifest.parts.items():
        old_ids = renumberings[name].old_ids.read()
        homes = (np.searchsorted(bounds, old_ids, "right") - 1).astype(index_dtype(manifest.num_parts))
        order, parts[name] = _by_part(homes, manifest.num_parts)
        renumberings = renumberings | {name: Renumbering.of(old_ids[order], bounds[-1], name, draft)}
        del old_ids, homes, order
    return structs.replace(_rewrite(snapshot, renumberings, draft, engine, **job), parts=parts)


def renumber_by_part(
    snapshot: Snapshot, homes: dict[str, np.ndarray], count: int, draft: Draft, engine: Engine
) -> Manifest:
    """Put each node in its one of `count` parts. Within a part, nodes keep their order."""
    renumberings, parts = {}, {}
    for name, own in homes.items():
        order, parts[name] = _by_part(own, count)
        renumberings[name] = Renumbering.of(order, len(order), name, draft)
        del order
    return structs.replace(_rewrite(snapshot, renumberings, draft, engine), parts=parts)


def _by_part(homes: np.ndarray, count: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """The order that sorts nodes by their parts, and where each part then starts and ends."""
    return homes.argsort(kind="stable"), tuple(offsets_of(np.bincount(homes, minlength=count)).tolist())


def _rewrite(snapshot: Snapshot, renumberings: Renumberings, draft: Draft, engine: Engine, **job: Any) -> Manifest:
    manifest, writer = snapshot.manifest, GraphWriter(draft)
    for name in manifest.nodes:
        _write_nodes(writer, snapshot, name, renumberings[name], draft, engine)
    nodes = writer.close().nodes
    edges = _sorted_edges(snapshot, renumberings, draft, engine, **job)
    manifest = manifest.with_history(_sorted_edges(snapshot.history, renumberings, draft.history, engine, **job))
    splits = renumber_splits(snapshot, renumberings, draft, engine)
    tasks, files = renumber_tasks(snapshot, renumberings, draft, engine), _files(snapshot, draft)
    return structs.replace(manifest, nodes=nodes, edges=edges, splits=splits, tasks=tasks, files=files, shards=())


def _sorted_edges(
    snapshot: Snapshot, renumberings: Renumberings, draft: Draft, engine: Engine, **job: Any
) -> tuple[EdgeSet, ...]:
    edges = []
    for old in snapshot.manifest.edges:
        ends = {side: renumberings[end_type(old.type, side)] for side in SIDES}
        edges.append(sort_edges(snapshot, old, draft, engine, renumberings=ends, **job))
    return tuple(edges)


def _files(snapshot: Snapshot, draft: Draft) -> dict[str, File]:
    """They move and are not rewritten, since nothing says which of their columns or lines stand for nodes."""
    files = {}
    for name, file in snapshot.manifest.files.items():
        if name.startswith(BY_ORIGINAL_ID):
            files[name] = file
        else:
            with snapshot.folder.open(file) as stream:
                files[BY_ORIGINAL_ID + name] = draft.put_file(BY_ORIGINAL_ID + name, stream)
    return files


def _write_nodes(
    writer: GraphWriter, snapshot: Snapshot, name: str, renumbering: Renumbering, draft: Draft, engine: Engine
) -> None:
    count = len(renumbering.old_ids)
    writer.append_sizes(name, [count])
    for attribute, values in snapshot.columns[name].items():
        column = renumber_rows(values, renumbering, draft.column(name, attribute, values.encoding), engine)
        writer.add_attributes(name, {attribute: column})
    if ORIGINAL_ID not in snapshot.columns[name]:
        for span in spans(count, engine.block_rows(8)) or [(0, 0)]:
            writer.append_rows(name, ORIGINAL_ID, pack(renumbering.old_ids.read(*span).astype(np.int64)))
