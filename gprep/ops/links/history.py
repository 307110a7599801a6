"""Cutting a graph at a time: earlier edges stay, and later ones join its history."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.draft import Draft
from gprep.format.graph_writer import GraphWriter
from gprep.format.manifest import EdgeSet, History, Manifest, Span
from gprep.format.snapshot import Snapshot
from gprep.model.names import SIDES, EdgeType, Side, describe, end_type
from gprep.model.times import is_late, lacks_time
from gprep.ops.filtering import EDGE_BYTES, filter_edges
from gprep.ops.sorted_copy import EdgeTable, stored_table, written_table
from gprep.ops.sorting.job import Job
from gprep.ops.sorting.sort import write_sorted


def edge_times(times: ColumnReader, edge_type: EdgeType, name: str, span: Span) -> np.ndarray:
    """The times of a range of edges, which must all have one."""
    values = np.asarray(times.rows(*span)).reshape(-1)
    if lacks_time(values).any():
        raise DataError(
            f"The {describe(edge_type)} attribute {name!r} has NaN or a missing value, which has no place in time. "
            f"Drop those edges with `gprep subgraph --where 'edge.{name} > -inf'`."
        )
    return values


def timed_types(manifest: Manifest, time: str) -> list[EdgeType]:
    """The edge types that have this attribute, or whose nodes do, and that are not declared static."""
    return [
        edges.type
        for edges in manifest.edges
        if not edges.static
        if time in edges.attributes or any(time in manifest.nodes[end].attributes for end in edges.type[::2])
    ]


def late_edges(snapshot: Snapshot, edges: EdgeSet, time: str, since: float) -> Callable[[Span], np.ndarray]:
    """What marks the edges from `since` on, in any range. Those without a time of their own go by their nodes'."""
    ends = {side: snapshot.columns[end_type(edges.type, side)].get(time) for side in SIDES}
    return partial(_late, stored_table(snapshot, edges), ends, time, since)


def cut_at(
    snapshot: Snapshot, types: Iterable[EdgeType], time: str, since: float, draft: Draft, engine: Engine
) -> Manifest:
    """Move the edges of these types from `since` on to the history, before any that it has. Both keep their order."""
    manifest, old = snapshot.manifest, snapshot.history
    early, late = ({edges.type: edges for edges in each.edges} for each in (manifest, old.manifest))
    for name in types:
        edges = manifest.edge_set(name)
        if time in edges.attributes:
            # Two events between the same nodes must not count as duplicates.
            edges = structs.replace(edges, keys=tuple(dict.fromkeys((*edges.keys, time))))
        marks = late_edges(snapshot, edges, time, since)
        early[name] = filter_edges(snapshot, edges, partial(_opposite, marks), draft, engine)
        if name in late:
            temporary = draft.temporary("late")
            moved = written_table(snapshot, filter_edges(snapshot, edges, marks, temporary, engine), temporary)
            late[name] = _joined(snapshot, edges, [moved, stored_table(old, late[name])], draft.history, engine)
        else:
            late[name] = filter_edges(snapshot, edges, marks, draft.history, engine)
    history = History(
        time=time,
        since=min(since, manifest.history.since) if manifest.history else since,
        edges=tuple(structs.replace(late[name], reverse=None) for name in early if name in late),
    )
    return structs.replace(manifest, edges=tuple(early.values()), history=history, shards=())


def _late(table: EdgeTable, ends: dict[Side, ColumnReader | None], time: str, since: float, span: Span) -> np.ndarray:
    if time in table.attributes:
        return is_late(edge_times(table.attributes[time], table.edges.type, time, span), since)
    late = np.zeros(span[1] - span[0], bool)
    for side, ids in table.edges.read(*span).items():
        if (times := ends[side]) is not None:
            late |= is_late(np.asarray(times.rows_at(ids)).reshape(-1), since)
    return late


def _opposite(marks: Callable[[Span], np.ndarray], span: Span) -> np.ndarray:
    return ~marks(span)


def _joined(snapshot: Snapshot, like: EdgeSet, tables: Sequence[EdgeTable], draft: Draft, engine: Engine) -> EdgeSet:
    """The edges of all the tables, sorted if `like` is."""
    target = draft.temporary("joined") if like.order else draft
    writer = GraphWriter(target, snapshot.manifest)
    writer.append_sizes(like.type, [sum(table.edges.count for table in tables)])
    for table in tables:
        columns = table.attributes
        for span in list(row_blocks(columns.values(), table.edges.count, engine.block_bytes, EDGE_BYTES)) or [(0, 0)]:
            for side, ids in table.edges.read(*span).items():
                writer.append_ends(like.type, side, ids)
            for name, column in columns.items():
                writer.append_rows(like.type, name, column.read(*span))
    joined = writer.close().edge_set(like.type)
    if like.order is None:
        return joined
    table = written_table(snapshot, joined, target)
    job = Job.of(snapshot, like, attributes=table.attributes)
    return write_sorted(replace(job, edges=table.edges), draft, engine).edges
