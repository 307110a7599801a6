"""Choosing entries of rows at random. `gprep.sampling.cuda.draw` makes the same choices.

A random number is a function of a key, an item and a counter (SplitMix64), so it depends on no order of work.
"""

import numpy as np

from gprep.engine.jit import bare
from gprep.ops.hashing import mix

U = np.uint64


@bare
def _next(state: np.uint64, steps: int) -> np.uint64:
    return mix(state + U(steps) * U(0x9E3779B97F4A7C15))


@bare
def _uniform(stream: np.uint64, counter: int) -> float:
    """In [0, 1)."""
    return np.int64(_next(stream, counter) >> U(11)) * 2.0**-53


@bare
def uniforms(key: int, items: np.ndarray, counters: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        out[at] = _uniform(_next(U(key), items[at]), counters[at])


@bare
def _count(size: int, fanout: int, replace: bool) -> int:
    if fanout < 0 or size == 0:
        return size
    return fanout if replace else min(size, fanout)


@bare
def count_draws(starts: np.ndarray, stops: np.ndarray, fanout: int, replace: bool) -> int:
    total = 0
    for row in range(len(starts)):
        total += _count(stops[row] - starts[row], fanout, replace)
    return total


@bare
def draw(
    starts: np.ndarray,
    stops: np.ndarray,
    items: np.ndarray,
    key: int,
    fanout: int,
    replace: bool,
    places: np.ndarray,
    owners: np.ndarray,
) -> None:
    """Fill `places` with up to `fanout` of each [start, stop), or all if negative, and `owners` with their rows."""
    at = U(0)  # Unsigned, which spares each access Numba's test for a negative index.
    for row in range(len(starts)):
        start, size = starts[row], stops[row] - starts[row]
        count, first = _count(size, fanout, replace), at
        stream, seen = _next(U(key), items[row]), U(0)
        for turn in range(count):
            if replace and fanout >= 0:
                place = start + np.int64(_uniform(stream, turn) * size)
            elif count == size:
                place = start + turn
            else:
                # Floyd's method: the range grows by one each turn, and a repeat takes the place that is new in it.
                newest = size - count + turn
                place = start + np.int64(_uniform(stream, turn) * (newest + 1))
                if seen >> U(place & 63) & U(1):  # Most places differ from all earlier ones in their last bits.
                    repeated = False
                    for earlier in range(first, at):
                        repeated |= places[earlier] == place
                    place = start + newest if repeated else place
                seen |= U(1) << U(place & 63)
            places[at], owners[at] = place, row
            at += U(1)


@bare
def draw_many(
    starts: np.ndarray,
    stops: np.ndarray,
    items: np.ndarray,
    key: int,
    fanout: int,
    table: np.ndarray,
    places: np.ndarray,
    owners: np.ndarray,
) -> None:
    """`draw` without replacement. It finds repeats in a hash `table`, whose length is a power of 2 above any count."""
    at = 0
    for row in range(len(starts)):
        start, size = starts[row], stops[row] - starts[row]
        count, stream = min(size, fanout), _next(U(key), items[row])
        for slot in range(len(table) if count < size else 0):
            table[slot] = -1
        for turn in range(count):
            place = newest = size - count + turn
            if count < size:
                place = np.int64(_uniform(stream, turn) * (newest + 1))
                if not _insert(table, place):
                    place = newest
                    _insert(table, place)
            places[at], owners[at] = start + place, row
            at += 1


@bare
def _insert(table: np.ndarray, value: int) -> bool:
    """Whether the value was new."""
    mask = U(len(table) - 1)
    slot = U(value) * U(0x9E3779B97F4A7C15) >> U(32) & mask
    while table[slot] >= 0 and table[slot] != value:
        slot = (slot + U(1)) & mask
    is_new = table[slot] < 0
    table[slot] = value
    return is_new


@bare
def best(offsets: np.ndarray, scores: np.ndarray, fanout: int, out: np.ndarray) -> int:
    """Put in `out`, and count, the places of each run's `fanout` highest scores, highest and then latest first."""
    at = 0
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        count = min(fanout, stop - start)
        # A heap with its worst at the top, so that most scores cost one comparison.
        heap = out[at : at + count]
        for place in range(count):
            heap[place] = start + place
        for place in range(count // 2 - 1, -1, -1):
            _sink(heap, scores, place, count)
        for place in range(start + count, stop):
            if scores[place] >= scores[heap[0]]:
                heap[0] = place
                _sink(heap, scores, 0, count)
        for last in range(count - 1, 0, -1):
            heap[0], heap[last] = heap[last], heap[0]
            _sink(heap, scores, 0, last)
        at += count
    return at


@bare
def _sink(heap: np.ndarray, scores: np.ndarray, parent: int, size: int) -> None:
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and (scores[heap[child + 1]], heap[child + 1]) < (scores[heap[child]], heap[child]):
            child += 1
        if (scores[heap[parent]], heap[parent]) < (scores[heap[child]], heap[child]):
            return
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child
