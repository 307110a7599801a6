"""Cutting more keys than memory holds into shares, without sorting them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.manifest import Span
from gprep.ops.hashing import count_digits

KeysOf = Callable[[Span], np.ndarray]

_KEY_BITS = 64
_DIGIT_BITS = 16
_LAST_KEY = 2**_KEY_BITS - 1


def ranks_of(ratios: Sequence[float], count: int) -> list[int]:
    """How many of `count` items come before each share but the first."""
    return [min(round(share * count), count) for share in accumulate(ratios[:-1])]


def nearest_cut(rank: int, key: int, below: int, equal: int) -> np.uint64:
    """The first key after a cut near `rank`, which falls among `equal` copies of `key`. They stay together."""
    return np.uint64(key if rank - below <= below + equal - rank else min(key + 1, _LAST_KEY))


@dataclass
class _Search:
    """The key at `rank` is one of the `inside` keys from `low` on that share its digits so far. `below` are less."""

    rank: int
    low: int = 0
    below: int = 0
    inside: int = 0

    def narrow(self, counts: np.ndarray, shift: int, total: int) -> None:
        ends = np.cumsum(counts)
        digit = int(np.searchsorted(ends, min(self.rank, total - 1) - self.below, side="right"))
        self.inside = int(counts[digit])
        self.low, self.below = self.low + (digit << shift), self.below + int(ends[digit]) - self.inside

    def settle(self, inside: np.ndarray) -> np.uint64:
        key = np.sort(inside)[min(self.rank - self.below, len(inside) - 1)]
        below, equal = self.below + np.count_nonzero(inside < key), np.count_nonzero(inside == key)
        return nearest_cut(self.rank, int(key), int(below), int(equal))


def find_cuts(
    keys_of: KeysOf, blocks: Sequence[Span], ratios: Sequence[float], engine: Engine, local: bool = False
) -> list[np.uint64]:
    """The first key of each share but the first. Random keys are read twice, and others at most four times."""
    searches, total = [_Search(0)], 0
    for shift in range(_KEY_BITS - _DIGIT_BITS, -1, -_DIGIT_BITS):
        lows = sorted({search.low for search in searches})
        counts = np.zeros((len(lows), 1 << _DIGIT_BITS), np.int64)
        for block in engine.map(partial(_count, keys_of, lows, shift), blocks, local=local):
            counts += block
        if not total:
            total = int(counts.sum())
            searches = [_Search(rank) for rank in ranks_of(ratios, total)]
        if not total:
            return [np.uint64(0)] * len(searches)
        for search in searches:
            search.narrow(counts[lows.index(search.low)], shift, total)
        if shift and all(search.inside <= engine.block_rows(8) for search in searches):
            task = partial(_collect, keys_of, [search.low for search in searches], shift)
            found = list(engine.map(task, blocks, local=local))
            return [search.settle(np.concatenate([block[at] for block in found])) for at, search in enumerate(searches)]
    return [nearest_cut(search.rank, search.low, search.below, search.inside) for search in searches]


def _count(keys_of: KeysOf, lows: list[int], shift: int, span: Span) -> np.ndarray:
    keys = keys_of(span)
    return np.stack([count_digits(keys, np.uint64(low), np.uint64(shift), 1 << _DIGIT_BITS) for low in lows])


def _collect(keys_of: KeysOf, lows: list[int], shift: int, span: Span) -> list[np.ndarray]:
    keys = keys_of(span)
    digits = keys >> np.uint64(shift)
    return [keys[digits == np.uint64(low >> shift)] for low in lows]
