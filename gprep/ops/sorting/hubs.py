"""Finishing the edges between one pair of nodes, when they are too many for one piece.

They are sorted on disk by one column of their keys after another, until each piece has whole groups of equal keys. A
group that is still too large is divided by a hash of the compared attributes, merged, and put back in its order. The
result is what `finish` would give for all of them at once.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gprep.engine.engine import Engine, Work
from gprep.model.names import ORIGINAL_ID
from gprep.model.packed import pack
from gprep.ops.keys import ordered
from gprep.ops.sorting.buckets import BlockBudget, EqualKeys, Run, Sorted, sorted_pieces, spill
from gprep.ops.sorting.equality import first_copies, row_hashes
from gprep.ops.sorting.job import LOOP, PLACE, Block, Job
from gprep.ops.sorting.merge import Piece, Tally, finish

# A place is an edge's tag, the number of its block, and its position in that. So it sorts as `finish` expects.
_TAG_SHIFT = 61
_BLOCK_SHIFT = 32
# With this many more bits of hash than of edges, few edges share a hash without being copies.
_SPARE_HASH_BITS = 4

Blocks = list[Work[Block]]
Digit = Callable[[Block], np.ndarray]


def hub_pieces(job: Job, edges: EqualKeys, budget: BlockBudget, engine: Engine) -> Iterator[Work[Piece]]:
    """Tasks that give these edges, finished and in order. The keys must be numbers."""
    blocks = [block.then(partial(_placed, number)) for number, block in enumerate(edges.blocks)]
    widths = {key: math.prod(job.encodings[key].shape) for key in job.keys}
    digits: list[Digit] = [partial(_key_digit, key, column) for key in job.keys for column in range(widths[key])]
    for number, work in enumerate(_Hub(job, edges.key, budget, engine).by_keys(blocks, edges.count, digits)):
        yield work.then(partial(_part_of_pair, number == 0))


@dataclass(frozen=True)
class _Hub:
    """`pair` is the sort key of the two nodes."""

    job: Job
    pair: int
    budget: BlockBudget
    engine: Engine

    def by_keys(self, blocks: Blocks, count: int, digits: list[Digit]) -> Iterator[Work[Piece]]:
        """Finish edges that agree in every column of their keys but for `digits`."""
        if not digits:
            yield from self._one_group(blocks, count)
            return
        for work in self._sorted(blocks, count, digits[0]):
            if isinstance(work, EqualKeys):
                yield from self.by_keys(work.blocks, work.count, digits[1:])
            else:
                yield work.then(partial(_finish, self.job, self.pair, None))

    def _one_group(self, blocks: Blocks, count: int) -> Iterator[Work[Piece]]:
        parts: Iterator[Work] = iter(blocks)
        tally = Tally()
        if self.job.rules is not None:
            blocks, count, tally = self._merged(blocks, count)
            parts = self._sorted(blocks, count, _places)
        for number, work in enumerate(parts):
            yield work.then(partial(_as_piece, self.job, self.pair, Tally() if number else replace(tally, groups=1)))

    def _merged(self, blocks: Blocks, count: int) -> tuple[Blocks, int, Tally]:
        """What is left of one group once its duplicates are merged, in no order."""
        job, engine = self.job, self.engine
        assert engine.scratch and job.rules is not None
        tags = {tag for bounds in self._ranges(blocks, _tags) for tag in bounds} if job.undirected else None
        if set(job.rules.values()) <= {"first", "min", "max"}:
            blocks = [block.then(partial(_without_copies, job)) for block in blocks]
        bits = count.bit_length() + _SPARE_HASH_BITS if job.compared else 0
        hashed = [block.then(partial(_keyed, partial(_hashes, job, bits), 0)) for block in blocks]
        task = partial(_merge, job, self.pair, tags, engine.scratch)
        merged, left, total = [], 0, Tally()
        for run, tally in engine.map(task, sorted_pieces(hashed, count, bits, 0, self.budget, engine)):
            merged += self.budget.blocks(run.read, run.attributes.values(), 0, len(run.keys))
            left, total = left + len(run.keys), total + tally
        return merged, left, replace(total, unmatched=min(total.unmatched, 1))

    def _sorted(self, blocks: Blocks, count: int, digit: Digit) -> Iterator[Work[Sorted]]:
        if ranges := self._ranges(blocks, digit):
            lows, highs = zip(*ranges, strict=True)
            keyed = [block.then(partial(_keyed, digit, min(lows))) for block in blocks]
            yield from sorted_pieces(keyed, count, (max(highs) - min(lows)).bit_length(), 0, self.budget, self.engine)

    def _ranges(self, blocks: Blocks, digit: Digit) -> list[tuple[int, int]]:
        """The least and the greatest digit of each block that has edges."""
        return list(filter(None, self.engine.map(partial(_range, digit), blocks)))


def _placed(number: int, block: Block) -> Block:
    """With each edge's place. These nodes have an edge already, so a self-loop that was to be added goes."""
    places = block.keys << np.uint64(_TAG_SHIFT) | np.uint64(number << _BLOCK_SHIFT)
    places += np.arange(len(places), dtype=np.uint64)
    block = Block(block.keys, block.attributes | {PLACE: pack(places)})
    return block.take(np.flatnonzero(block.keys != LOOP)) if LOOP in block.keys else block


def _places(edges: Block | Sorted) -> np.ndarray:
    return edges.attributes[PLACE].arrays["values"]


def _tags(edges: Block | Sorted) -> np.ndarray:
    return _places(edges) >> np.uint64(_TAG_SHIFT)


def _key_digit(key: str, column: int, block: Block) -> np.ndarray:
    values = np.asarray(block.attributes[key].unpack()).reshape(len(block.keys), -1)[:, column]
    # NaN comes last, whatever its sign.
    return ordered(np.where(np.isnan(values), np.nan, values) if values.dtype.kind == "f" else values)


def _hashes(job: Job, bits: int, block: Block) -> np.ndarray:
    hashes = row_hashes(np.zeros(len(block.keys), np.uint64), (block.attributes[name] for name in job.compared))
    return hashes & np.uint64((1 << bits) - 1)


def _range(digit: Digit, source: Work[Block]) -> tuple[int, int] | None:
    block = source()
    if not len(block.keys):
        return None
    digits = digit(block)
    return int(digits.min()), int(digits.max())


def _keyed(digit: Digit, low: int, block: Block) -> Block:
    return Block(digit(block) - np.uint64(low), block.attributes) if len(block.keys) else block


def _without_copies(job: Job, block: Block) -> Block:
    """If first, least or greatest values are kept, a repeat of an earlier edge changes neither result nor tally."""
    kept_first = [name for name, rule in (job.rules or {}).items() if rule == "first"]
    ignored = {*job.keys, *kept_first, ORIGINAL_ID, PLACE} - {*job.compared}
    firsts = first_copies(_tags(block), [values for name, values in block.attributes.items() if name not in ignored])
    return block.take(np.flatnonzero(firsts == np.arange(len(firsts))))


def _finish(job: Job, pair: int, tags: set[int] | None, edges: Sorted) -> Piece:
    order = np.argsort(_places(edges))
    keys, attributes = _tags(edges)[order], edges.attributes
    for name in attributes:  # One at a time, so that there is no second copy of all.
        attributes[name] = attributes[name].take(order)
    return finish(job, Sorted(keys, np.array([0, len(keys)]), np.array([pair], np.uint64), attributes), tags)


def _merge(job: Job, pair: int, tags: set[int] | None, scratch: Path, source: Work[Sorted]) -> tuple[Run, Tally]:
    piece = _finish(job, pair, tags, source())
    run, _, _ = spill(scratch, 0, 0, lambda: Block(np.zeros(len(piece.columns), np.uint64), piece.attributes))
    return run, piece.tally


def _as_piece(job: Job, pair: int, tally: Tally, edges: Block | Sorted) -> Piece:
    row, column = pair >> job.row_shift, (pair & ((1 << job.row_shift) - 1)) >> job.tag_bits
    return Piece(np.array([row]), np.array([0]), np.full(len(edges.keys), column), edges.attributes, tally)


def _part_of_pair(first: bool, piece: Piece) -> Piece:
    attributes = {name: values for name, values in piece.attributes.items() if name != PLACE}
    return replace(piece, attributes=attributes, tally=replace(piece.tally, pairs=int(first)))
