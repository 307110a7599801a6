"""The references of rows that a dataset has already. They stay, and a row that had none may gain one."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from gprep.columns.context import Context
from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.manifest import Column, NodeSet, Span
from gprep.format.snapshot import Snapshot
from gprep.ingest.tables.assembly import Assembly
from gprep.ingest.tables.edges import EdgeRows
from gprep.ingest.tables.plan import ImportPlan
from gprep.ingest.tables.references import NO_PARENT
from gprep.ingest.tables.spec import NodeSpec, Reference
from gprep.model.indexing import spans
from gprep.model.names import EdgeType
from gprep.model.times import TIME
from gprep.ops.filtering import EDGE_BYTES
from gprep.steps.append.links import shown_node


def drop_known_references(snapshot: Snapshot, reference: Reference, new: Assembly, context: Context) -> None:
    """Take the edges that the dataset has out of `new`."""
    forward, reverse = reference.types
    if forward not in snapshot.columns or forward not in new.edges:
        return
    count = snapshot.manifest.nodes[reference.source].count
    updated = new.nodes[reference.source].listed
    if not len(updated := updated[updated < count]):
        return
    before, now = np.full((2, len(updated)), NO_PARENT)

    def note(parents: np.ndarray, src: np.ndarray, dst: np.ndarray) -> None:
        places = updated.searchsorted(src).clip(max=len(updated) - 1)
        found = updated[places] == src
        parents[places[found]] = dst[found]

    step, rows = context.engine.block_rows(EDGE_BYTES), new.edges[forward]
    for ends in _old_edges(snapshot, forward, context.engine):
        note(before, *ends)
    for span in spans(rows.length, step):
        note(now, context.values(rows.src, *span), context.values(rows.dst, *span))
    if (changed := updated[(before != NO_PARENT) & (before != now)]).size:
        raise DataError(
            f"{reference.title} of the old row {shown_node(snapshot, reference.source, changed[:1])} has changed "
            f"({len(changed):,} in all), but append removes no edge. Prepare the whole tables again, with --like."
        )

    def without_known(own: EdgeRows, nodes: Column) -> EdgeRows:
        def is_new(span: Span) -> np.ndarray:
            return ~np.isin(context.values(nodes, *span), updated[before != NO_PARENT])

        return own.filter(is_new, context)

    new.edges[forward] = without_known(rows, rows.src)
    new.edges[reverse] = without_known(new.edges[reverse], new.edges[reverse].dst)


def refuse_repeated_rows(snapshot: Snapshot, plan: ImportPlan, new: Assembly, context: Context) -> None:
    """A database that has grown repeats its old rows. Those of a table without a key would be added a second time."""
    counts = {name: nodes.count for name, nodes in snapshot.manifest.nodes.items() if nodes.count}
    tables = {name: nodes.table for name, nodes in plan.nodes.items() if nodes.table and name in counts}
    repeated = [
        2 * np.count_nonzero(new.nodes[name].listed < counts[name]) > counts[name]
        for name, table in tables.items()
        if table.has_id and name in new.nodes
    ]
    if not (repeated and all(repeated)):
        return
    for name, table in tables.items():
        if table.has_id or table.count < counts[name]:
            continue
        old, own = snapshot.columns[name].get(TIME), new.nodes[name].attributes.get(TIME)
        if old is not None and own is not None and context.values(own, counts[name]).min() > _times(old).min():
            continue
        raise DataError(
            f"The tables repeat the dataset's rows, but {name} has no key, so its old rows cannot be told from new "
            "ones. Prepare the whole tables again, with --like. If all its rows are new, append it by itself."
        )


def check_inherited_times(snapshot: Snapshot, nodes: Mapping[str, NodeSet], draft: Draft, engine: Engine) -> None:
    """An old row whose time came from another must not be left older than that, where earlier seeds would see it."""
    old = snapshot.manifest

    def new_times(name: str) -> np.ndarray:
        column = nodes[name].attributes[TIME]
        is_unchanged = column == old.nodes[name].attributes[TIME]
        return _times(snapshot.column(column) if is_unchanged else draft.attribute(column))

    attached = {table.type for table in old.source.attached if table.time is not None}
    heirs = [table for table in old.source.nodes if table.time is None and table.type not in attached]
    references = [NodeSpec(references=table.references).foreign_keys(str(table.type)) for table in heirs]
    for reference in chain.from_iterable(references):
        forward, ends = reference.types[0], (reference.source, reference.target)
        if forward not in snapshot.columns or any(TIME not in old.nodes[end].attributes for end in ends):
            continue
        if nodes[reference.target].attributes[TIME] == old.nodes[reference.target].attributes[TIME]:
            continue
        children, parents = map(new_times, ends)
        before = _times(snapshot.columns[reference.target][TIME])
        if not (is_later := parents[: len(before)] > before).any():
            continue
        for src, dst in _old_edges(snapshot, forward, engine):
            if (stale := dst[is_later[dst] & (children[src] < parents[dst])]).size:
                raise DataError(
                    f"The old row {shown_node(snapshot, reference.target, stale[:1])} of {reference.target} has a "
                    f"later time now, but rows of {reference.source} took theirs from it. Give those rows again too, "
                    "or prepare the whole tables again, with --like."
                )


def _times(column: ColumnReader) -> np.ndarray:
    return column.read(0, len(column)).arrays["values"]


def _old_edges(snapshot: Snapshot, edge_type: EdgeType, engine: Engine) -> Iterator[Iterable[np.ndarray]]:
    """Blocks of sources and destinations, from the graph and its history."""
    for each in (snapshot, snapshot.history):
        for edges in (edges for edges in each.manifest.edges if edges.type == edge_type):
            for span in spans(edges.count, engine.block_rows(EDGE_BYTES)):
                yield each.edges(edges).read(*span).values()
