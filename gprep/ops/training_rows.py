"""Which rows a model may learn from, by the default scheme's training split."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader, find_owners
from gprep.format.manifest import Span
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import row_ids, spans
from gprep.model.names import SIDES, Group, Side, end_type
from gprep.model.splits import PARTS, TRAIN
from gprep.model.times import is_late


def training_rows(snapshot: Snapshot, group: Group, engine: Engine) -> Callable[[Span], np.ndarray] | None:
    """What gives a mask for any range of the group's rows. None if the split holds none of them out.

    A node or edge of a training graph is a training row, and so is an edge with no end outside the training nodes.
    After a split of edges by time, a node from the first cut on is none.
    """
    manifest = snapshot.manifest
    if (graphs := _mask(snapshot, None, engine)) is not None:
        if group is None:
            return partial(_slice, graphs)
        rows = manifest.nodes[group] if isinstance(group, str) else manifest.edge_set(group)
        return partial(_in_graphs, graphs, snapshot.reader(rows.ptr), rows.count)
    if isinstance(group, tuple):
        masks = {side: mask for side in SIDES if (mask := _mask(snapshot, end_type(group, side), engine)) is not None}
        edges = snapshot.edges(manifest.edge_set(group))
        return partial(_between, masks, edges) if masks else None
    nodes = _mask(snapshot, group, engine)
    in_split = None if nodes is None else partial(_slice, nodes)
    if manifest.history and group is not None and manifest.history.time in snapshot.columns[group]:
        return partial(_early, snapshot.columns[group][manifest.history.time], manifest.history.since, in_split)
    return in_split


def _mask(snapshot: Snapshot, group: str | None, engine: Engine) -> np.ndarray | None:
    """Without a training split, the rows that count are those in neither of the held-out ones."""
    scheme = snapshot.manifest.default_scheme()
    train = TRAIN in scheme
    counting = [scheme[TRAIN]] if train else [scheme[name] for name in PARTS if name in scheme]
    if not (columns := [ids for split in counting if (ids := split.members(group)) is not None]):
        return None
    count = snapshot.num_graphs if group is None else snapshot.manifest.nodes[group].count
    engine.require_memory(2 * count, f"Marking the training split among {count:,} rows")
    mask = np.full(count, not train)
    for reader in map(snapshot.column, columns):
        for span in spans(len(reader), engine.block_rows(8)):
            mask[row_ids(reader.rows(*span), count)] = train
    return mask


def _slice(mask: np.ndarray, span: Span) -> np.ndarray:
    return mask[slice(*span)]


def _early(times: ColumnReader, since: float, in_split: Callable[[Span], np.ndarray] | None, span: Span) -> np.ndarray:
    early = ~is_late(np.asarray(times.rows(*span)).reshape(-1), since)
    return early if in_split is None else early & in_split(span)


def _in_graphs(graphs: np.ndarray, ptr: ArrayReader, count: int, span: Span) -> np.ndarray:
    return graphs[find_owners(ptr, *span, count)]


def _between(masks: dict[Side, np.ndarray], edges: EdgeReader, span: Span) -> np.ndarray:
    ends = edges.read(*span, list(masks))
    return np.logical_and.reduce([mask[ends[side]] for side, mask in masks.items()])
