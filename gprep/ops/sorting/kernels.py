"""Bucketing edges by sort key, and reading sorted keys back as rows and columns.

A key is `row`, `column` and a tag packed into 64 bits, high to low. A bucket holds the keys that share their
high bits and stores only the `low` others, which often fit in 32. Indices are unsigned throughout, which spares
Numba its test for negative ones.

Every first run waits for these kernels to compile. So they are bare loops, and NumPy makes their arrays: in a kernel,
each NumPy function takes up to a second to compile.
"""

import numpy as np

from gprep.engine.jit import bare
from gprep.model.indexing import offsets_of

U = np.uint64


def combine(rows: np.ndarray, columns: np.ndarray, row_shift: int, tag_bits: int, tag: int) -> np.ndarray:
    keys = np.empty(len(rows), np.uint64)
    _combine(rows, columns, row_shift, tag_bits, tag, keys)
    return keys


@bare
def _combine(rows: np.ndarray, columns: np.ndarray, row_shift: int, tag_bits: int, tag: int, keys: np.ndarray) -> None:
    for i in range(len(rows)):
        keys[i] = U(rows[i]) << U(row_shift) | U(columns[i]) << U(tag_bits) | U(tag)


def partition(keys: np.ndarray, low: int, bits: int, out: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Stably group `keys` by the `bits` bits above the `low` ones, and return the offsets of the buckets.

    `out` gets the low bits, and `order`, unless it is empty, the position that each key came from.
    """
    offsets = np.zeros((1 << bits) + 2, np.uint32)
    _partition(keys, low, bits, out, order, offsets)
    return offsets[:-1]


@bare
def _partition(keys: np.ndarray, low: int, bits: int, out: np.ndarray, order: np.ndarray, ends: np.ndarray) -> None:
    """A bucket is counted two places on, so the place after its own holds its start, and in the end its end."""
    bucket_mask, low_mask = (U(1) << U(bits)) - U(1), (U(1) << U(low)) - U(1)
    for i in range(len(keys)):
        ends[(keys[i] >> U(low) & bucket_mask) + U(2)] += 1
    for bucket in range(1, len(ends)):
        ends[bucket] += ends[bucket - 1]
    for i in range(len(keys)):
        cursor = (keys[i] >> U(low) & bucket_mask) + U(1)
        place = ends[cursor]
        ends[cursor] = place + 1
        out[place] = keys[i] & low_mask
        if len(order):
            order[place] = i


def regroup(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Reorder pieces that lie run by run, with `counts[run, bucket]` values each, to lie bucket by bucket."""
    out, targets = np.empty_like(values), offsets_of(counts.T.ravel())[:-1].reshape(counts.T.shape).T
    _scatter(values, counts.ravel(), targets.ravel(), out)
    return out


@bare
def _scatter(values: np.ndarray, counts: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    source = U(0)
    for piece in range(len(counts)):
        count, target = U(counts[piece]), U(targets[piece])
        for i in range(count):
            out[target + i] = values[source + i]
        source += count


def mark_new(keys: np.ndarray, offsets: np.ndarray, tag_bits: int) -> np.ndarray:
    """Whether each sorted key has another row or column than the one before it."""
    pairs, new = keys >> tag_bits if tag_bits else keys, np.empty(len(keys), bool)
    np.not_equal(pairs[1:], pairs[:-1], out=new[1:])
    new[offsets[offsets < len(keys)]] = True
    return new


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
    span = ((int(prefixes[-1]) | int(keys[-1])) >> row_shift) - (int(prefixes[0]) >> row_shift) + 1
    rows, starts = np.empty((2, min(span, len(columns))), np.int64)
    found = _split(keys, offsets, prefixes, keep, (row_shift, tag_bits), columns, rows, starts)
    return rows[:found].copy(), starts[:found].copy()


@bare
def _split(
    keys: np.ndarray,
    offsets: np.ndarray,
    prefixes: np.ndarray,
    keep: np.ndarray,
    shifts: tuple[int, int],
    columns: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
) -> int:
    row_shift, tag_bits = U(shifts[0]), U(shifts[1])
    column_mask = (U(1) << row_shift) - U(1)
    found, place, previous = 0, U(0), np.int64(-1)
    for bucket in range(len(prefixes)):
        prefix = prefixes[bucket]
        for i in range(U(offsets[bucket]), U(offsets[bucket + 1])):
            if keep[i]:
                key = prefix | U(keys[i])
                row = np.int64(key >> row_shift)
                if row != previous:
                    rows[found], starts[found], previous = row, place, row
                    found += 1
                columns[place] = (key & column_mask) >> tag_bits
                place += U(1)
    return found
