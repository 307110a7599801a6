"""Edges in another order than the stored one, for the length of a step."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.edges import EdgeReader
from gprep.format.folder import Folder
from gprep.format.manifest import EdgeSet
from gprep.format.snapshot import Snapshot
from gprep.ops.sorting.job import Job
from gprep.ops.sorting.sort import write_sorted


class EdgeTable(NamedTuple):
    """`merged` counts the stored duplicates that it lacks."""

    edges: EdgeReader
    attributes: Mapping[str, ColumnReader]
    merged: int = 0


def stored_table(snapshot: Snapshot, edges: EdgeSet) -> EdgeTable:
    return EdgeTable(snapshot.edges(edges), snapshot.columns[edges.type])


def written_table(snapshot: Snapshot, edges: EdgeSet, draft: Draft) -> EdgeTable:
    """Edges between the snapshot's nodes that have been written in `draft`."""
    reader = EdgeReader(Folder(draft.folder), snapshot.manifest, edges)
    reader.node_ptr = snapshot.edges(edges).node_ptr
    return EdgeTable(reader, {name: draft.attribute(column) for name, column in edges.attributes.items()})


def sorted_copy(snapshot: Snapshot, edges: EdgeSet, draft: Draft, engine: Engine, **fields: Any) -> EdgeTable:
    """The edges by destination, in the draft's scratch folder. `fields` are a `Job`'s."""
    temporary, job = draft.temporary("copy"), Job.of(snapshot, edges, "dst", **fields)
    outcome = write_sorted(job, temporary, engine)
    merged = edges.count + outcome.tally.added - outcome.edges.count
    return written_table(snapshot, outcome.edges, temporary)._replace(merged=merged)
