"""Which rows are read most, and so get the fastest tiers."""

from typing import Any

import numpy as np

from gprep.errors import UsageError
from gprep.features.index import Rows
from gprep.kernels.cpu.gather import count_ids
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import SIDES, Group, describe, end_type
from gprep.model.values import as_values
from gprep.storage.dataset import Dataset
from gprep.storage.reader import read_offsets

_BLOCK = 1 << 20


def given_counts(value: Any, group: Group, rows: Rows) -> np.ndarray:
    """A copy of a user's counts for the rows that the store holds."""
    what = f"counts for {describe(group)}"
    counts = np.asarray(as_values(value, what))
    if counts.shape != (rows.total,) or counts.dtype == object or np.isnan(counts).any():
        raise UsageError(f"{what} is {counts.dtype} of shape {counts.shape}; expected {rows.total:,} numbers, no NaN.")
    return counts[rows.span.start : rows.span.stop].copy()


def degrees(dataset: Dataset, node_type: str, rows: Rows) -> np.ndarray:
    """How many edges of a single graph start or end at each of the nodes that the store holds.

    A rank reads no other rank's shards, so it counts only the edges that lie with its own nodes.
    """
    manifest, span = dataset._manifest, rows.span
    counts = np.zeros(len(span), index_dtype(2 * dataset.num_edges))
    sees_all = len(span) == rows.total or not manifest.shards
    for edges in manifest.edges:
        arrays = dataset._edge_reader(edges).arrays
        for side in (side for side in SIDES if end_type(edges.type, side) == node_type):
            if edges.order and edges.order.rows == side:
                for low, high in spans(span.stop, _BLOCK, span.start):
                    offsets = read_offsets(arrays["indptr"], low, high, edges.count)
                    counts[low - span.start : high - span.start] += np.diff(offsets)
            elif sees_all:
                ids = arrays["indices" if edges.order else side]
                buffer = np.empty(min(_BLOCK, edges.count), ids.dtype)
                for block in spans(edges.count, _BLOCK):
                    count_ids(ids.read(*block, buffer), span.start, counts)
    return counts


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
