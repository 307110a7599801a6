"""Randomness as a function of a seed and an item, and a set of the 64-bit keys that it gives."""

import numpy as np

from gprep.engine.jit import bare, jit
from gprep.engine.prefetch import prefetch

U = np.uint64
_AHEAD = 16
_EMPTY = U(0)


@bare
def mix(value: np.uint64) -> np.uint64:
    """A step of SplitMix64. No two values give the same result."""
    value += U(0x9E3779B97F4A7C15)
    value = (value ^ (value >> U(30))) * U(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> U(27))) * U(0x94D049BB133111EB)
    return value ^ (value >> U(31))


@bare
def mix_into(keys: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(keys)):
        keys[at] = mix(keys[at] ^ mix(U(values[at])))


@bare
def mix_rows_into(keys: np.ndarray, data: np.ndarray, offsets: np.ndarray) -> None:
    """Change each key by its row, which is the bytes of `data` between two offsets. FNV-1a takes them in."""
    for row in range(len(keys)):
        key = mix(keys[row])
        for at in range(U(offsets[row]), U(offsets[row + 1])):
            key = (key ^ U(data[at])) * U(0x100000001B3)
        keys[row] = mix(key)


@bare
def mark_differing_rows(
    data: np.ndarray, offsets: np.ndarray, ours: np.ndarray, theirs: np.ndarray, marks: np.ndarray
) -> None:
    """Mark where the row at `ours` has other bytes than the one at `theirs`."""
    for at in range(len(marks)):
        first, second = offsets[ours[at]], offsets[theirs[at]]
        length = offsets[ours[at] + 1] - first
        if length != offsets[theirs[at] + 1] - second:
            marks[at] = True
            continue
        difference = 0
        for byte in range(length):
            difference |= data[U(first + byte)] ^ data[U(second + byte)]
        if difference:
            marks[at] = True


@jit
def pair_keys(src: np.ndarray, dst: np.ndarray, unordered: bool, seed: np.uint64) -> np.ndarray:
    """A key for each pair of ids. Below 2**32 nodes, no two pairs share one."""
    keys, salt = np.empty(len(src), U), mix(seed)
    for at in range(len(keys)):
        first, second = U(src[at]), U(dst[at])
        if unordered:
            first, second = min(first, second), max(first, second)
        keys[at] = mix((first << U(32) | first >> U(32)) ^ second ^ salt)
    return keys


@bare
def imbalance(src: np.ndarray, dst: np.ndarray, keys: np.ndarray) -> np.uint64:
    """The keys of the edges that go up, less those of the edges that go down."""
    total = U(0)
    for at in range(len(keys)):
        total += keys[at] * U(src[at] < dst[at]) - keys[at] * U(src[at] > dst[at])
    return total


@jit
def count_digits(keys: np.ndarray, low: np.uint64, shift: np.uint64, size: int) -> np.ndarray:
    """How many keys lie in each of `size` ranges of 2**shift, from `low` on."""
    counts = np.zeros(size, np.int64)
    for key in keys:
        digit = (key - low) >> shift
        if digit < U(size):
            counts[digit] += 1
    return counts


@jit
def insert_keys(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Put keys in a table of zeros that has more slots than keys, and fewer than 2**32. Returns their slots."""
    slots = np.empty(len(keys), np.uint32)
    for at in range(len(keys)):
        slot = _probe(table, keys, at)
        table[slot], slots[at] = max(keys[at], U(1)), slot
    return slots


@bare
def mark_keys(table: np.ndarray, keys: np.ndarray, marks: np.ndarray) -> None:
    """Mark the slots of the keys that are in the table."""
    for at in range(len(keys)):
        slot = _probe(table, keys, at)
        if table[slot] != _EMPTY:
            marks[slot] = True


@bare
def find_keys(table: np.ndarray, keys: np.ndarray, found: np.ndarray) -> None:
    """Set `found` for each key that is in the table."""
    for at in range(len(keys)):
        found[at] |= table[_probe(table, keys, at)] != _EMPTY


def _probe(table: np.ndarray, keys: np.ndarray, at: int) -> np.uint64:
    """The slot that holds `keys[at]`, or the empty one where it would go. The key 0 is stored as 1."""
    size, later = U(len(table)), keys[min(at + _AHEAD, len(keys) - 1)]
    prefetch(np.int64(table.ctypes.data) + np.int64((later >> U(32)) * size >> U(32)) * table.itemsize)
    key = max(keys[at], U(1))
    slot = (key >> U(32)) * size >> U(32)
    while table[slot] != _EMPTY and table[slot] != key:
        slot = slot + U(1) if slot + U(1) < size else U(0)
    return slot


_probe = jit(_probe, inline="always")
