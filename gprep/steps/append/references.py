"""The references of rows that a dataset has already. They stay, and a row that had none may gain one."""

import numpy as np

from gprep.columns.context import Context
from gprep.errors import DataError
from gprep.format.manifest import Column, Span
from gprep.format.snapshot import Snapshot
from gprep.ingest.tables.assembly import Assembly
from gprep.ingest.tables.edges import EdgeRows
from gprep.ingest.tables.references import NO_PARENT
from gprep.ingest.tables.spec import Reference
from gprep.model.indexing import spans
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
    for each in (snapshot, snapshot.history):
        for edges in (edges for edges in each.manifest.edges if edges.type == forward):
            for span in spans(edges.count, step):
                note(before, *each.edges(edges).read(*span).values())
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
