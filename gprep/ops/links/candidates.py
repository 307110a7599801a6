"""The pairs that a link tries as its negatives: all that it may take, once each, in a random order of its own."""

import numpy as np

from gprep.engine.jit import bare
from gprep.ops.hashing import U, mix

KEPT = -1
"""In place of the number of nodes to draw an end from: the link's own end stays."""

# Each round changes one half of the bits by a hash of the other, so it can be undone.
_ROUNDS = 3
# With fewer bits, a hash of one half has too few values to make every order about as likely.
_LEAST_BITS = 6


@bare
def next_candidates(
    seeds: np.ndarray,
    ends: np.ndarray,
    firsts: np.ndarray,
    counts: np.ndarray,
    pool: np.ndarray,
    unordered: bool,
    tried: np.ndarray,
    links: np.ndarray,
    stops: np.ndarray,
    out: np.ndarray,
) -> int:
    """Go on through the order of each of `links`, from its place in `tried` up to that in `stops`.

    An end is one of the `counts` nodes from `firsts` on, in `pool` unless that is empty. `out` gets each pair's link,
    source and destination, and their number is returned. A node and itself are no pair.
    """
    found = 0
    for at, link in enumerate(links):
        width = abs(counts[1, link])
        size, bits = U(abs(counts[0, link]) * width), _LEAST_BITS
        while size > U(1) << U(bits):
            bits += 1
        for place in range(tried[link], stops[at]):
            cell = np.int64(_shuffled(U(place), size, U(bits), seeds[link]))
            src = _node(ends[0, link], firsts[0, link], counts[0, link], cell // width, pool)
            dst = _node(ends[1, link], firsts[1, link], counts[1, link], cell % width, pool)
            if src == dst:
                continue
            if unordered and firsts[0, link] == firsts[1, link] and KEPT not in (counts[0, link], counts[1, link]):
                # Both directions of the pair will come up, and a coin says which of them counts.
                coin = mix(mix(seeds[link] ^ U(min(src, dst))) ^ U(max(src, dst))) & U(1)
                if (src < dst) == bool(coin):
                    continue
            out[0, found], out[1, found], out[2, found] = link, src, dst
            found += 1
        tried[link] = stops[at]
    return found


@bare
def accept(candidates: np.ndarray, known: np.ndarray, pairs: np.ndarray, found: np.ndarray) -> None:
    """Add the candidates that are not `known` to their links' `pairs`, as far as there is room."""
    for at in range(len(known)):
        link = candidates[0, at]
        if not known[at] and found[link] < pairs.shape[2]:
            pairs[0, link, found[link]], pairs[1, link, found[link]] = candidates[1, at], candidates[2, at]
            found[link] += 1


@bare
def _node(own: int, first: int, count: int, number: int, pool: np.ndarray) -> int:
    if count == KEPT:
        return own
    return pool[first + number] if len(pool) else first + number


@bare
def _shuffled(place: np.uint64, size: np.uint64, bits: np.uint64, seed: np.uint64) -> np.uint64:
    """A permutation of the numbers below `size`: a Feistel network over `bits`, repeated until it gives one of them."""
    low_bits = bits >> U(1)
    low_mask, high_mask = (U(1) << low_bits) - U(1), (U(1) << bits - low_bits) - U(1)
    while True:
        high, low = place >> low_bits, place & low_mask
        for turn in range(_ROUNDS):
            high ^= mix(seed ^ low ^ U(2 * turn) << U(56)) & high_mask
            low ^= mix(seed ^ high ^ U(2 * turn + 1) << U(56)) & low_mask
        place = high << low_bits | low
        if place < size:
            return place
