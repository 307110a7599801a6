"""Rows as 64-bit keys: to order them, to tell them apart, and to look for them among more than memory holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import xxhash

from gprep.engine.engine import Engine
from gprep.model.values import Values
from gprep.ops.hashing import insert_keys, mark_keys, mix_into, pair_keys

A = TypeVar("A")
T = TypeVar("T")

_SIGN = np.uint64(1 << 63)
# No split has this seed. Under a split's own, the keys of its held-out links would crowd one end of a table.
_LINK_SEED = np.uint64(2**64 - 1)
# A key takes itself, a slot's number, its answer, and these slots of the table with their marks.
_SLOTS = 2
_QUERY_BYTES = 8 + 4 + 1 + _SLOTS * 9
_MAX_QUERIES = 1 << 30


def ordered(values: np.ndarray) -> np.ndarray:
    """Keys that sort as these numbers do. NaN has no place among them."""
    if values.dtype == np.uint64:
        return values
    if values.dtype.kind != "f":
        return values.astype(np.int64, copy=False).view(np.uint64) ^ _SIGN
    bits = (values.astype(np.float64) + 0.0).view(np.uint64)  # The sum makes 0 of -0.
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def random_keys(ids: np.ndarray, seed: int) -> np.ndarray:
    keys = np.full(len(ids), seed, np.uint64)
    mix_into(keys, ids)
    return keys


def mix_rows(keys: np.ndarray, values: Values) -> np.ndarray:
    """`keys`, changed in place by the rows of an attribute. Equal rows change them alike, in int32 or int64."""
    rows = np.asarray(values)
    if rows.dtype == object:
        mix_into(
            keys, np.fromiter((xxhash.xxh3_64_intdigest(repr(row).encode()) for row in rows), np.uint64, len(rows))
        )
    elif rows.size:
        for column in rows.reshape(len(rows), -1).T:
            mix_into(keys, ordered(column))
    return keys


def link_keys(src: np.ndarray, dst: np.ndarray, unordered: bool, attributes: Iterable[Values] = ()) -> np.ndarray:
    """Keys that are equal for links with the same ends and attributes."""
    keys = pair_keys(np.ascontiguousarray(src), np.ascontiguousarray(dst), unordered, _LINK_SEED)
    for values in attributes:
        mix_rows(keys, values)
    return keys


def occur_in_turns(
    asked: Iterable[tuple[A, np.ndarray]],
    keys_of: Callable[[T], np.ndarray],
    blocks: Sequence[T],
    engine: Engine,
    carried: int = 0,
) -> Iterator[tuple[A, np.ndarray]]:
    """For each item and its random-looking keys: the item, and whether each key is among those of any of `blocks`.

    The blocks are read once for as many keys as fit in memory, given that an item takes `carried` bytes for each.
    """
    most = min(engine.budget // 2 // (_QUERY_BYTES + carried), _MAX_QUERIES)
    waiting: list[tuple[A, np.ndarray]] = []
    count = 0
    for item in asked:
        waiting.append(item)
        count += len(item[1])
        if count >= most:
            yield from _answer(waiting, keys_of, blocks, engine)
            waiting, count = [], 0
    yield from _answer(waiting, keys_of, blocks, engine)


def _answer(
    asked: list[tuple[A, np.ndarray]], keys_of: Callable[[T], np.ndarray], blocks: Sequence[T], engine: Engine
) -> list[tuple[A, np.ndarray]]:
    table = np.zeros(_SLOTS * sum(len(keys) for _, keys in asked), np.uint64)
    slots, marks = [insert_keys(table, keys) for _, keys in asked], np.zeros(len(table), bool)
    if len(table):
        list(engine.map(lambda block: mark_keys(table, keys_of(block), marks), blocks, local=True))
    return [(item, marks[places]) for (item, _), places in zip(asked, slots, strict=True)]
