"""Bucketing edges by sort key, and reading sorted keys back as rows and columns.

A key is `row`, `column` and a tag packed into 64 bits, high to low. A bucket holds the keys that share their
high bits and stores only the `low` others, which often fit in 32. Indices are unsigned throughout, which spares
Numba its test for negative ones.
"""

import numpy as np

from gprep.kernels.cpu.jit import jit

U = np.uint64


@jit
def combine(rows: np.ndarray, columns: np.ndarray, row_shift: int, tag_bits: int, tag: int) -> np.ndarray:
    keys = np.empty(len(rows), np.uint64)
    for i in range(len(rows)):
        keys[i] = U(rows[i]) << U(row_shift) | U(columns[i]) << U(tag_bits) | U(tag)
    return keys


@jit
def partition(keys: np.ndarray, low: int, bits: int, out: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Stably group `keys` by the `bits` bits above the `low` ones, and return the offsets of the buckets.

    `out` gets the low bits, and `order`, unless it is empty, the position that each key came from.
    """
    bucket_mask, low_mask = (U(1) << U(bits)) - U(1), (U(1) << U(low)) - U(1)
    offsets = np.zeros((1 << bits) + 1, np.uint32)
    for key in keys:
        offsets[(key >> U(low) & bucket_mask) + U(1)] += 1
    for bucket in range(1 << bits):
        offsets[bucket + 1] += offsets[bucket]
    cursors = offsets.copy()
    for i in range(len(keys)):
        bucket = keys[i] >> U(low) & bucket_mask
        place = cursors[bucket]
        cursors[bucket] = place + 1
        out[place] = keys[i] & low_mask
        if len(order):
            order[place] = i
    return offsets


@jit
def regroup(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Reorder pieces that lie run by run, with `counts[run, bucket]` values each, to lie bucket by bucket."""
    out = np.empty_like(values)
    cursors = np.cumsum(counts.sum(axis=0)) - counts.sum(axis=0)
    source = U(0)
    for run in range(counts.shape[0]):
        for bucket in range(counts.shape[1]):
            count, target = U(counts[run, bucket]), U(cursors[bucket])
            for i in range(count):
                out[target + i] = values[source + i]
            source += count
            cursors[bucket] += counts[run, bucket]
    return out


@jit
def mark_new(keys: np.ndarray, offsets: np.ndarray, tag_bits: int) -> np.ndarray:
    """Whether each sorted key has another row or column than the one before it."""
    new = np.empty(len(keys), np.bool_)
    for i in range(U(1), U(len(keys))):
        new[i] = (U(keys[i]) ^ U(keys[i - U(1)])) >> U(tag_bits) != U(0)
    for start in offsets:
        if start < len(keys):
            new[start] = True
    return new


@jit
def split(
    keys: np.ndarray,
    offsets: np.ndarray,
    prefixes: np.ndarray,
    keep: np.ndarray,
    row_shift: int,
    tag_bits: int,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `columns` from the keys to keep; return the rows that occur and where each starts.

    `prefixes` holds each bucket's high bits, in place.
    """
    column_mask = (U(1) << U(row_shift)) - U(1)
    span = ((prefixes[-1] | U(keys[-1])) >> U(row_shift)) - (prefixes[0] >> U(row_shift)) + U(1)
    rows = np.empty(min(span, U(len(columns))), np.int64)
    starts = np.empty(len(rows), np.int64)
    found, place, previous = 0, U(0), np.int64(-1)
    for bucket in range(len(prefixes)):
        prefix = prefixes[bucket]
        for i in range(U(offsets[bucket]), U(offsets[bucket + 1])):
            if keep[i]:
                key = prefix | U(keys[i])
                row = np.int64(key >> U(row_shift))
                if row != previous:
                    rows[found], starts[found], previous = row, place, row
                    found += 1
                columns[place] = (key & column_mask) >> U(tag_bits)
                place += U(1)
    return rows[:found].copy(), starts[:found].copy()
