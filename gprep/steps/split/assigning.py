"""Dealing nodes or graphs to splits. Each function gives every item the number of its split, or of its fold."""

from collections.abc import Callable, Sequence

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.model.indexing import spans
from gprep.ops.choosing import holds_numbers, width_of
from gprep.ops.keys import mix_rows, ordered, random_keys
from gprep.ops.labels import label_blocks
from gprep.steps.split.cuts import key_of
from gprep.steps.split.quantiles import find_cuts, ranks_of

# An item's id, key and class, its place in their order with the sort's own arrays, and its split.
ITEM_BYTES = 56
# An item's key twice, and what finding the distinct keys holds beside them.
GROUPING_BYTES = 48


def by_time(times: ColumnReader, ids: np.ndarray, ratios: Sequence[float], engine: Engine) -> np.ndarray:
    """All of `ids` have a time."""
    return _by_keys(_keys_at(times, ids, lambda rows: ordered(rows.reshape(-1)), engine), ratios, engine)


def at_times(times: ColumnReader, ids: np.ndarray, cuts: Sequence[float], engine: Engine) -> np.ndarray:
    """The same, where valid and test start at `cuts`."""
    keys = _keys_at(times, ids, lambda rows: ordered(rows.reshape(-1)), engine)
    return sum((keys >= key_of(cut, times.dtype) for cut in cuts), np.zeros(len(keys), np.int8))


def by_group(keys: np.ndarray, ratios: Sequence[float]) -> np.ndarray:
    """Items that share a key stay together. As in OGB, each group goes to the first split that has room for it: the
    largest first and, among equals, the one that starts latest."""
    _, firsts, groups, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    # Rounding keeps 0.7 + 0.3 of the items from being fewer than all.
    train_room, both_room = np.round(np.cumsum(ratios)[:2] / sum(ratios) * len(keys), 6).tolist()
    parts, train, both = np.empty(len(sizes), np.int8), 0, 0
    for group in np.lexsort([firsts, sizes])[::-1]:
        size = int(sizes[group])
        if train + size <= train_room:
            parts[group], train, both = 0, train + size, both + size
        elif (ratios[1] and both + size <= both_room) or not ratios[2]:
            parts[group], both = 1, both + size
        else:
            parts[group] = 2
    return parts[groups]


def at_random(
    ids: np.ndarray, classes: ColumnReader | None, ratios: Sequence[float], seed: int, engine: Engine
) -> np.ndarray:
    """Each split has its exact share of all items, and its share of each class as nearly as that allows."""
    if classes is None:
        return _by_keys(random_keys(ids, seed), ratios, engine)
    order, sizes = _shuffled(ids, classes, seed, engine)
    left, shares = sizes, []
    for share in np.diff(ranks_of(ratios, len(ids)), prepend=0):
        # Rounding the running total carries what one class loses over to the next.
        ends = np.rint(np.cumsum(left) * (share / max(left.sum(), 1))).astype(np.int64)
        shares.append(np.minimum(np.diff(ends, prepend=0), left))
        left = left - shares[-1]
    parts = np.empty(len(ids), np.int8)
    parts[order] = np.tile(np.arange(len(ratios), dtype=np.int8), len(sizes)).repeat(
        np.stack([*shares, left], 1).ravel()
    )
    return parts


def in_folds(ids: np.ndarray, classes: ColumnReader | None, folds: int, seed: int, engine: Engine) -> np.ndarray:
    order = np.argsort(random_keys(ids, seed)) if classes is None else _shuffled(ids, classes, seed, engine)[0]
    parts = np.empty(len(ids), np.int32)
    for fold in range(folds):
        parts[order[fold::folds]] = fold
    return parts


def _by_keys(keys: np.ndarray, ratios: Sequence[float], engine: Engine) -> np.ndarray:
    blocks = spans(len(keys), engine.block_rows(keys.itemsize))
    parts = np.zeros(len(keys), np.int8)
    for cut in find_cuts(lambda span: keys[slice(*span)], blocks, ratios, engine, local=True):
        parts += keys >= cut
    return parts


def _shuffled(ids: np.ndarray, classes: ColumnReader, seed: int, engine: Engine) -> tuple[np.ndarray, np.ndarray]:
    """An order that goes class by class and at random within each, and the sizes of the classes."""

    def keys_of(rows: np.ndarray) -> np.ndarray:
        # In order of size, numbers that never repeat still spread evenly over the splits.
        if holds_numbers(classes) and width_of(classes) == 1:
            return ordered(rows.reshape(-1))
        return mix_rows(np.zeros(len(rows), np.uint64), rows)

    keys = _keys_at(classes, ids, keys_of, engine)
    order = np.lexsort([random_keys(ids, seed), keys])
    keys.sort()
    return order, np.diff(np.flatnonzero(keys[1:] != keys[:-1]) + 1, prepend=0, append=len(keys))


def _keys_at(
    column: ColumnReader, ids: np.ndarray, keys_of: Callable[[np.ndarray], np.ndarray], engine: Engine
) -> np.ndarray:
    """The keys of the rows at `ids`, which rise."""
    keys = np.empty(len(ids), np.uint64)
    for start, stop in label_blocks(column, engine):
        first, last = np.searchsorted(ids, (start, stop))
        keys[first:last] = keys_of(np.asarray(column.rows(start, stop))[ids[first:last] - start])
    return keys
