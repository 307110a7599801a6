"""Renumber the nodes of one big graph, so that neighbours lie close together in memory."""

from typing import Annotated, ClassVar, Literal

import numpy as np

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import BASELINE, Engine
from gprep.errors import UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import Snapshot
from gprep.ops.degrees import all_degrees
from gprep.ops.numbering import Renumbering
from gprep.options import Option
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary, Transform
from gprep.progress import log
from gprep.units import counted, format_size

# Labels, degrees, the order and its inverse, and the sort's own arrays.
_BYTES_PER_NODE = 40


class Reorder(Transform, frozen=True, kw_only=True):
    """Renumber the nodes of one big graph, for faster SpMM.

    Attributes, edges and splits follow, and the edges end up sorted. The node attribute orig_id keeps the old ids. It
    needs 40 bytes of memory for each node.

    Example: gprep fetch demo | gprep dedup | gprep reorder
    """

    name: ClassVar[str] = "reorder"
    version: ClassVar[int] = 2

    by: Annotated[Literal["community", "degree"], Option("The new order.")] = "community"

    def summary(self, result: Dataset) -> Summary:
        return Summary([f"Renumbered {counted(result.num_nodes, 'node')} by {self.by}"], {"by": self.by})

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        if snapshot.num_graphs != 1:
            raise UsageError(f"{snapshot.name} has {snapshot.num_graphs:,} graphs, and reorder is for one big graph.")
        snapshot.manifest.check_splits_can_follow()
        work, needed = f"Reordering {snapshot.num_nodes:,} nodes", _BYTES_PER_NODE * snapshot.num_nodes
        engine.require_memory(needed, work)
        log.info("%s needs %s of memory or more", work, format_size(BASELINE + needed))

        from gprep.ops.communities import communities
        from gprep.ops.renumbering import renumber

        labels = communities(snapshot, draft, engine) if self.by == "community" else {}
        renumberings = {}
        for name, nodes in snapshot.manifest.nodes.items():
            order = _order(all_degrees(snapshot, name, engine), labels.pop(name, None))
            renumberings[name] = Renumbering.of(order, nodes.count, name, draft)
        return renumber(snapshot, renumberings, draft, engine)


reorder = function_of(Reorder)


def _order(degrees: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """The nodes by label, then by falling degree, then by id."""
    from gprep.ops.sorting.buckets import stable_order

    most = int(degrees.max(initial=0))
    keys = (most - degrees).astype(np.uint64)
    if labels is not None:
        keys += labels.astype(np.uint64) * np.uint64(most + 1)
    return stable_order(keys, int(keys.max(initial=0)).bit_length())
