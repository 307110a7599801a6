"""Propagated attributes, computed again once edges have left the graph, so that they do not give those edges away."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import Column, Manifest, Order
from gprep.format.snapshot import Snapshot
from gprep.model.meaning import Propagation
from gprep.model.names import Group
from gprep.model.splits import Split
from gprep.model.times import TIME
from gprep.pipeline.interim import find, interim, side_draft
from gprep.pipeline.stage import Transform
from gprep.progress import log
from gprep.steps.cast import Cast
from gprep.steps.normalize import Normalize, scalings_reported
from gprep.steps.propagate import Propagate


def with_fresh_hops(snapshot: Snapshot, manifest: Manifest, draft: Draft, engine: Engine) -> Manifest:
    """`manifest`, which a step has made of `snapshot`, with the hops along any type that lost edges as new.

    Each is propagated from its source as that is now, and then normalized and cast as it had been.
    """
    changed = {
        new.type for old, new in zip(snapshot.manifest.edges, manifest.edges, strict=True) if new.count < old.count
    }
    for node_type, nodes in snapshot.manifest.nodes.items():
        fresh: set[str] = set()
        for how, names in runs_of(nodes.attributes).items():
            if how.edge_type not in changed and how.source not in fresh:
                continue
            log.info("Computing %s again", ", ".join(names))
            folders, job = [draft.folder, snapshot.path], only_needed(manifest, how)
            for step in _steps(how, {name: nodes.attributes[name] for name in names}):
                job = _apply(step, job, folders, snapshot.manifest, draft, engine)
            for name in names:
                column = job.nodes[node_type].attributes[name]
                for path in (part.path for array in column.arrays.values() for part in array.parts):
                    (draft.folder / path).parent.mkdir(parents=True, exist_ok=True)
                    find(path, folders).replace(draft.folder / path)
                manifest = manifest.with_attribute(node_type, name, column)
            fresh.update(names)
    return manifest


def runs_of(columns: dict[str, Column]) -> dict[Propagation, list[str]]:
    """The attributes that one run of `propagate` gives, by how it does. A run comes after any that gives its source."""
    runs: dict[Propagation, list[str]] = {}
    for name, column in columns.items():
        if column.propagation is not None:
            runs.setdefault(structs.replace(column.propagation, hop=0), []).append(name)
    return runs


def propagate_for(how: Propagation, columns: dict[str, Column]) -> Propagate:
    hops = max(column.propagation.hop for column in columns.values() if column.propagation)
    return Propagate(
        hops=hops, norm=how.norm, self_loops=how.self_loops, attribute=how.source, weight=how.weight, type=how.edge_type
    )


def _steps(how: Propagation, columns: dict[str, Column]) -> Iterator[Transform]:
    yield propagate_for(how, columns)
    for name, column in columns.items():
        for scaling in column.scalings:
            yield Normalize(attribute=name, method=scaling.method, fill=scaling.fill)
        narrow: Any = column.dtype if column.kind == "dense" else column.kind
        if narrow != "float32":
            yield Cast(dtype=narrow, attributes=(name,))


def only_needed(manifest: Manifest, how: Propagation) -> Manifest:
    """The source, the edges with their weights, and the splits and times that say which rows statistics come from."""
    edges = manifest.edge_set(how.edge_type)
    order = edges.order and Order(rows=edges.order.rows)
    time = manifest.history.time if manifest.history else None
    needed: dict[Group, set[str | None]] = {how.edge_type[0]: {how.source, time, TIME}, how.edge_type: {how.weight}}
    small = Manifest(
        name=manifest.name,
        num_graphs=manifest.num_graphs,
        nodes=manifest.nodes,
        edges=(structs.replace(edges, order=order, keys=(), reverse=None),),
        history=manifest.with_history(()).history,
        splits=tuple(Split(scheme=s.scheme, name=s.name, graphs=s.graphs, nodes=s.nodes) for s in manifest.splits),
        tasks=manifest.tasks,
    )
    return small.map_attributes(lambda group, columns: {n: c for n, c in columns.items() if n in needed.get(group, ())})


def _apply(
    step: Transform, manifest: Manifest, folders: list[Path], original: Manifest, draft: Draft, engine: Engine
) -> Manifest:
    """Run a step on the files in `folders`, the newest first. The folder with its own files is put before them."""
    own = side_draft(draft)
    result = step.apply(interim(manifest, folders, draft), own, engine)
    folders.insert(0, own.folder)
    for entry in own.report.get("normalize", ()):
        entries = draft.report.setdefault("normalize", scalings_reported(original))
        same = [(old["group"], old["name"]) == (entry["group"], entry["name"]) for old in entries]
        if any(same):  # The first of them moves to the end, so several keep their order.
            del entries[same.index(True)]
        entries.append(entry)
    return result
