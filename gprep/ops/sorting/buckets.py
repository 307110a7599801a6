"""Spilling blocks of edges into buckets on disk, and reading ranges of buckets back in order."""

import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from gprep.engine.engine import Engine, Work
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.folder import Folder
from gprep.format.reader import ArrayReader
from gprep.format.writer import ArrayWriter, ColumnWriter
from gprep.model.indexing import offsets_of
from gprep.model.packed import Packed, concat
from gprep.ops.sorting.job import Block
from gprep.ops.sorting.kernels import partition, regroup

# Scattering to more places than this at once misses the cache on every write.
MAX_BUCKET_BITS = 12
# A bucket of this many keys is sorted within the core's own cache.
BUCKET_EDGES = 1 << 15
# Pieces are made of whole buckets, so they come out even only if each has a few.
_BUCKETS_PER_PIECE = 4
# Reading, joining, moving and merging a piece's attributes each make a copy, and some a temporary one.
ATTRIBUTE_COPIES = 6


@dataclass(frozen=True)
class Sorted:
    """Sorted edges: bucket `b` has the keys `prefixes[b] | keys[offsets[b]:offsets[b + 1]]`."""

    keys: np.ndarray
    offsets: np.ndarray
    prefixes: np.ndarray
    attributes: dict[str, Packed]


@dataclass(frozen=True)
class Run:
    """One block, spilled in the order of its buckets."""

    keys: ArrayReader
    attributes: dict[str, ColumnReader]

    def read(self, start: int, stop: int) -> Block:
        attributes = {name: attribute.read(start, stop) for name, attribute in self.attributes.items()}
        return Block(self.keys.read(start, stop).astype(np.uint64, copy=False), attributes)


@dataclass(frozen=True)
class EqualKeys(Work[Sorted]):
    """More edges with one `key` than there is room for. `blocks` give them in order, with their tags as keys."""

    key: int
    count: int
    blocks: list[Work[Block]]


@dataclass(frozen=True)
class BlockBudget:
    """A block or a piece may take `limit` bytes: `overhead` for each edge, and some copies of its attributes."""

    limit: float
    overhead: float

    def needed(self, columns: Collection[ColumnReader], start: int, stop: int) -> float:
        return (stop - start) * self.overhead + ATTRIBUTE_COPIES * sum(c.nbytes(start, stop) for c in columns)

    def spans(self, columns: Collection[ColumnReader], start: int, stop: int) -> Iterator[tuple[int, int]]:
        return row_blocks(columns, stop, self.limit / ATTRIBUTE_COPIES, self.overhead / ATTRIBUTE_COPIES, start)

    def blocks(
        self, read: Callable[[int, int], Block], columns: Collection[ColumnReader], start: int, stop: int
    ) -> list[Work[Block]]:
        """`read` for each part of [start, stop), whose attributes are `columns`."""
        spans = self.spans(columns, start, stop)
        return [Work(partial(read, *span), self.needed(columns, *span), "A row of attributes") for span in spans]


def sorted_pieces(
    blocks: Sequence[Work[Block]],
    count: int,
    bits: int,
    tag_bits: int,
    budget: BlockBudget,
    engine: Engine,
    base: int = 0,
) -> Iterator[Work[Sorted]]:
    """Spill `blocks`, whose `count` keys are `base` plus `bits` bits; yield tasks that give them back in order.

    A task keeps to `budget`, unless it is an `EqualKeys` or has a single row.
    """
    assert engine.scratch
    pieces = int(sum(block.nbytes for block in blocks) / budget.limit * _BUCKETS_PER_PIECE)
    wanted = max((count // BUCKET_EDGES).bit_length(), pieces.bit_length(), 1, bits - 63)
    if bits - 32 <= MAX_BUCKET_BITS and count >> max(bits - 32, 0) >= 1024:
        wanted = max(wanted, bits - 32)  # What is left then fits 32 bits, which sort twice as fast.
    bucket_bits = min(wanted, MAX_BUCKET_BITS, bits - tag_bits)
    low = bits - bucket_bits
    runs, bounds, attribute_bytes = [], [], np.zeros((1 << bucket_bits) + 1, np.int64)
    for run, run_bounds, run_bytes in engine.map(partial(spill, engine.scratch, low, bucket_bits), blocks):
        runs.append(run)
        bounds.append(run_bounds)
        attribute_bytes += run_bytes
    if not runs:
        return
    offsets = np.stack(bounds)
    del bounds
    totals = offsets.sum(axis=0, dtype=np.int64)
    loads = totals * budget.overhead + attribute_bytes * ATTRIBUTE_COPIES
    prefixes = np.uint64(base) + (np.arange(1 << bucket_bits, dtype=np.uint64) << np.uint64(low))
    first = 0
    while totals[first] < totals[-1]:
        last = max(first + 1, int(np.searchsorted(loads, loads[first] + budget.limit, side="right")) - 1)
        size, load = int(totals[last] - totals[first]), float(loads[last] - loads[first])
        task = partial(_sort, runs, offsets[:, first : last + 1].astype(np.int64), prefixes[first:last], low)
        if load > budget.limit and size > 1:
            parts = [
                block
                for run, (start, stop) in zip(runs, offsets[:, first : last + 1].tolist(), strict=True)
                for block in budget.blocks(run.read, run.attributes.values(), start, stop)
            ]
            if low > tag_bits:
                yield from sorted_pieces(parts, size, low, tag_bits, budget, engine, int(prefixes[first]))
            else:
                yield EqualKeys(task, load, describe_group(size), int(prefixes[first]), size, parts)
        elif size:
            yield Work(task, load, describe_group(size))
        first = last


def describe_group(count: int) -> str:
    return f"The {count:,} edges between one pair of nodes" if count > 1 else "A row of attributes"


def spill(scratch: Path, low: int, bits: int, source: Callable[[], Block]) -> tuple[Run, np.ndarray, np.ndarray]:
    """The run, and where each bucket starts among its edges and among the bytes of their attributes."""
    block, name = source(), f"run-{uuid.uuid4().hex}"
    keys = np.empty(len(block.keys), np.uint32 if low <= 32 else np.uint64)
    order = np.empty(len(keys) if block.attributes else 0, np.int64)
    offsets = partition(block.keys, low, bits, keys, order)
    writer, folder = ArrayWriter(scratch, f"{name}.npy", keys.dtype), Folder(scratch)
    writer.append(keys)
    attributes, nbytes = {}, np.zeros(len(offsets), np.int64)
    for number, (attribute, values) in enumerate(block.attributes.items()):
        column, moved = ColumnWriter(scratch, f"{name}-{number}", values.encoding), values.take(order)
        column.append(moved)
        nbytes += moved.bytes_before(offsets.astype(np.int64))
        attributes[attribute] = ColumnReader(folder, column.close())
    return Run(ArrayReader(folder, writer.close()), attributes), offsets, nbytes


def _sort(runs: list[Run], bounds: np.ndarray, prefixes: np.ndarray, low: int) -> Sorted:
    """Gather a range of buckets from every run, and sort each, keeping equal keys in the order they came in."""
    counts = np.diff(bounds, axis=1)
    offsets, places = offsets_of(counts.sum(axis=0)), offsets_of(counts.sum(axis=1))
    pieces = [(run, start, stop) for run, (start, stop) in zip(runs, bounds[:, [0, -1]].tolist(), strict=True)]
    keys = np.empty(offsets[-1], runs[0].keys.dtype)
    for (run, start, stop), place in zip(pieces, places.tolist(), strict=False):
        run.keys.read(start, stop, out=keys[place:])
    keys = regroup(keys, counts)
    buckets = [slice(offsets[bucket], offsets[bucket + 1]) for bucket in np.flatnonzero(np.diff(offsets) > 1)]
    if not runs[0].attributes:
        for bucket in buckets:
            keys[bucket].sort()
        return Sorted(keys, offsets, prefixes, {})
    order = regroup(np.arange(len(keys)), counts)
    for bucket in buckets:
        moves = stable_order(keys[bucket], low)
        keys[bucket], order[bucket] = keys[bucket][moves], order[bucket][moves]
    attributes = {
        name: concat([run.attributes[name].read(start, stop) for run, start, stop in pieces]).take(order)
        for name in runs[0].attributes
    }
    return Sorted(keys, offsets, prefixes, attributes)


def stable_order(keys: np.ndarray, bits: int) -> np.ndarray:
    """The positions of `keys`, which have up to `bits` bits, from the least to the greatest."""
    spare = len(keys).bit_length()
    if bits + spare > 64:
        return np.argsort(keys, kind="stable")
    # NumPy's vectorised sort is several times faster than its stable one; positions in the low bits break ties.
    packed = keys.astype(np.uint64)
    packed <<= np.uint64(spare)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= np.uint64((1 << spare) - 1)
    return packed.view(np.int64)
