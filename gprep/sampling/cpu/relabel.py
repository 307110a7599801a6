"""Numbering ids in the order in which they first appear.

`ids[:known]` have their positions as numbers; if one repeats, its first position. Both kernels add the new ids of
`found` after those, replace each of `found` with its number, and return how many ids there then are.
"""

import numpy as np

from gprep.engine.jit import bare
from gprep.engine.prefetch import prefetch

U = np.uint64
FREE = -1
_AHEAD = 64


@bare
def relabel_directly(ids: np.ndarray, known: int, found: np.ndarray, table: np.ndarray) -> int:
    """`table` has a FREE place for every possible id."""
    for number in range(known - 1, -1, -1):
        table[U(ids[number])] = number
    count, base = known, np.int64(table.ctypes.data)
    for at in range(len(found)):
        prefetch(base + found[U(min(at + _AHEAD, len(found) - 1))] * table.itemsize)
        # No branch on whether the id is new, since that is a coin toss.
        value = found[at]
        stored = table[U(value)]
        is_new = stored == FREE
        table[U(value)] = found[at] = stored + is_new * (count - FREE)
        ids[U(count)] = value
        count += is_new
    return count


@bare
def relabel_by_hash(ids: np.ndarray, known: int, found: np.ndarray, table: np.ndarray) -> int:
    """`table` is all FREE. Its length is a power of two, and more than that of `ids`."""
    for number in range(known):
        slot = _find(table, ids, ids[number])
        if table[slot] == FREE:
            table[slot] = number
    count, base = known, np.int64(table.ctypes.data)
    for at in range(len(found)):
        prefetch(base + np.int64(_home(table, found[min(at + _AHEAD, len(found) - 1)])) * table.itemsize)
        slot = _find(table, ids, found[at])
        if table[slot] == FREE:
            table[slot], ids[count] = count, found[at]
            count += 1
        found[at] = table[slot]
    return count


@bare
def _home(table: np.ndarray, value: int) -> np.uint64:
    bits = U(value) * U(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> U(32))) & U(len(table) - 1)


@bare
def _find(table: np.ndarray, ids: np.ndarray, value: int) -> np.uint64:
    """The slot that has the number of `value`, or else the free one where it belongs."""
    slot = _home(table, value)
    while table[slot] != FREE and ids[U(table[slot])] != value:
        slot = (slot + U(1)) & U(len(table) - 1)
    return slot
