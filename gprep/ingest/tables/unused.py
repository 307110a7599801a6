"""Integer ids that leave most numbers unused, which are more likely names than positions."""

import numpy as np

from gprep.columns.context import Context
from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.ingest.tables.nodes import NodeIndex
from gprep.model.indexing import spans

# Up to this many ids, counting those in use costs little whatever their number.
_ALWAYS_COUNTED = 1 << 24
# From this many ids on, an offset for each takes gigabytes.
_COSTLY = 1 << 28
_UNUSED_PER_END = 100


def check_unused(ends: list[Column], nodes: NodeIndex, source: str, indexed_next: bool, context: Context) -> None:
    """Warn if fewer than half of the ids have an edge, or refuse if the rest would each be given a row or an offset."""
    total = sum(end.shape[0] for end in ends)
    if nodes.inherited:
        used, count = total, nodes.count - nodes.inherited
    else:
        used, count = _count_used(ends, total, nodes.count, context), nodes.count
    if 2 * used >= count:
        return
    way_out = "" if nodes.inherited else " Pass --relabel to leave out the rest, or --num-nodes if they are nodes too."
    message = (
        f"{source}: no more than {used:,} of the ids {nodes.count - count} to {nodes.count - 1} have an edge.{way_out}"
    )
    has_rows = nodes.table is not None or nodes.inherited > 0
    if (indexed_next or has_rows) and count >= _COSTLY and count > _UNUSED_PER_END * total:
        raise DataError(message)
    context.warn(message)


def _count_used(ends: list[Column], total: int, count: int, context: Context) -> int:
    """It stops at half or more. If most of very many ids must be unused, it gives an upper bound."""
    if count > max(_ALWAYS_COUNTED, 2 * total):
        return total
    used = 0
    for low, high in spans(count, context.engine.budget // 2):
        seen = np.zeros(high - low, bool)
        step = max(context.engine.block_rows(np.int64().itemsize), len(seen) // 64)
        for end in ends:
            for span in spans(end.shape[0], step):
                ids = context.values(end, *span)
                seen[ids if len(seen) == count else ids[(ids >= low) & (ids < high)] - low] = True
                if 2 * (used + np.count_nonzero(seen)) >= count:
                    return count
        used += int(np.count_nonzero(seen))
    return used
