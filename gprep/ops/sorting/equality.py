"""Finding the edges whose attributes agree. NaN agrees with NaN, and 0 with -0."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gprep.model.indexing import offsets_of
from gprep.model.packed import Packed, pack
from gprep.ops.hashing import mark_differing_rows, mix_rows_into
from gprep.ops.sorting.buckets import stable_order


def differing(values: Packed, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Whether each row at `ours` differs from the one at `theirs`."""
    differs = np.zeros(len(ours), bool)
    for data, offsets in _as_bytes(values):
        mark_differing_rows(data, offsets, ours, theirs, differs)
    return differs


def row_hashes(seeds: np.ndarray, columns: Iterable[Packed]) -> np.ndarray:
    """A uint64 for each row, which is the same for rows that agree in their seed and in all `columns`."""
    hashes = seeds.astype(np.uint64)
    for values in columns:
        for data, offsets in _as_bytes(values):
            mix_rows_into(hashes, data, offsets)
    return hashes


def first_copies(groups: np.ndarray, columns: list[Packed]) -> np.ndarray:
    """For each row, the first that has its number in `groups` and agrees with it in all `columns`.

    Hashes only bring such rows together. The rows themselves are compared, and those that differ go round again.
    """
    bits = 64 - len(groups).bit_length()
    hashes = row_hashes(groups, columns) & np.uint64((1 << bits) - 1)
    firsts, rows = np.arange(len(groups)), stable_order(hashes, bits)
    while len(rows):
        leads = np.append(True, np.diff(hashes[rows]) != 0)
        rows, leaders = rows[~leads], rows[leads][np.cumsum(leads)[~leads] - 1]
        differs = groups[rows] != groups[leaders]
        for values in columns:
            differs |= differing(values, rows, leaders)
        firsts[rows[~differs]] = leaders[~differs]
        rows = rows[differs]
    return firsts


def _as_bytes(values: Packed) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each component as bytes that are equal for equal values, and where each row's start and end."""
    if values.encoding.kind in ("bfloat16", "int8"):
        values = pack(values.unpack())
    arrays, offsets = values.arrays, np.arange(len(values) + 1) if values.offsets is None else values.offsets
    if values.encoding.kind == "sparse" and not arrays["values"].all():
        nonzero = arrays["values"] != 0
        arrays, offsets = {name: array[nonzero] for name, array in arrays.items()}, offsets_of(nonzero)[offsets]
    for array in arrays.values():
        if array.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                array = array + array.dtype.type(0)  # The sum makes 0 of -0.
            array[np.isnan(array)] = np.nan
        entry_bytes = array.itemsize * math.prod(array.shape[1:])
        yield np.require(array, requirements=["C", "W"]).reshape(-1).view(np.uint8), offsets * entry_bytes
