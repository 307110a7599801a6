"""Which rows are read most, and so get the fastest tiers."""

from typing import Any

import numpy as np

from gprep.errors import UsageError
from gprep.features.index import RowRange
from gprep.model.indexing import index_dtype
from gprep.model.names import Group, describe
from gprep.model.values import as_values


def given_counts(value: Any, group: Group, rows: RowRange) -> np.ndarray:
    """A copy of a user's counts for the rows that the store holds."""
    what = f"counts for {describe(group)}"
    counts = np.asarray(as_values(value, what))
    if counts.shape != (rows.total,) or counts.dtype == object or np.isnan(counts).any():
        raise UsageError(f"{what} is {counts.dtype} of shape {counts.shape}; expected {rows.total:,} numbers, no NaN.")
    return counts[rows.span.start : rows.span.stop].copy()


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
