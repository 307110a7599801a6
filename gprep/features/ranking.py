"""Which rows are read most, and so get the fastest tiers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gprep.errors import UsageError
from gprep.features.index import RowRange
from gprep.format.gather import count_ids
from gprep.format.reader import read_offsets
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import Group, describe, end_type, opposite
from gprep.model.values import as_values
from gprep.ops.degrees import ends_at

_BLOCK = 1 << 19


def given_counts(value: Any, group: Group, rows: RowRange) -> np.ndarray:
    """A user's counts for all the group's rows, not copied."""
    what = f"counts for {describe(group)}"
    counts = np.asarray(as_values(value, what))
    if counts.shape != (rows.total,) or counts.dtype == object or np.isnan(counts).any():
        raise UsageError(f"{what} is {counts.dtype} of shape {counts.shape}; expected {rows.total:,} numbers, no NaN.")
    return counts


def reads_from(snapshot: Snapshot, node_type: str, own: Mapping[Group, RowRange]) -> np.ndarray:
    """How many edges join each node to this rank's `own` nodes. Of sorted edges, only the rank's are read."""
    counts = np.zeros(own[node_type].total, index_dtype(2 * snapshot.num_edges))
    for edges, side in ends_at(snapshot, node_type):
        near = own[end_type(edges.type, opposite(side))].span
        if not edges.order:
            for span in spans(edges.count, _BLOCK):
                ends = edges.read(*span)
                is_near = (ends[opposite(side)] >= near.start) & (ends[opposite(side)] < near.stop)
                count_ids(ends[side][is_near], 0, counts)
        elif edges.order.rows != side and near:
            offsets = read_offsets(edges.arrays["indptr"], near.start, near.stop, edges.count)
            for span in spans(int(offsets[-1]), _BLOCK, int(offsets[0])):
                count_ids(edges.read(*span, [side])[side], 0, counts)
    return counts


def hottest(counts: np.ndarray, own: range, number: int) -> np.ndarray:
    """The rising ids of up to `number` rows outside `own` that are read most. Those that are never read stay out."""
    ids = np.flatnonzero(counts > 0)
    ids = ids[(ids < own.start) | (ids >= own.stop)]
    return ids[_most(counts[ids], min(number, len(ids)))]


def assign_slots(counts: np.ndarray, device_rows: int, host_rows: int) -> np.ndarray:
    """Each row's slot: the most read from 0, the next after them, and all that stay mapped one past those.

    Within a tier rows keep their order, so a run of ids fills a run of slots and loading needs no scatter.
    """
    resident = device_rows + host_rows
    slots = np.full(len(counts), resident, index_dtype(len(counts)))
    hot = _most(counts, device_rows)
    slots[hot] = np.arange(device_rows, dtype=slots.dtype)
    slots[_most(counts, resident) & ~hot] = np.arange(device_rows, resident, dtype=slots.dtype)
    return slots


def _most(counts: np.ndarray, number: int) -> np.ndarray:
    """A mask of the `number` highest counts. Ties go to the lower id."""
    if number in (0, len(counts)):
        return np.full(len(counts), number > 0)
    least = np.partition(counts, -number)[-number]
    chosen = counts > least
    chosen[np.flatnonzero(counts == least)[: number - np.count_nonzero(chosen)]] = True
    return chosen
