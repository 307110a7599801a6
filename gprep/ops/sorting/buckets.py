"""Spilling blocks of edges into buckets on disk, and reading ranges of buckets back in order."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.folder import Folder
from gprep.format.reader import ArrayReader
from gprep.format.writer import ArrayWriter, ColumnWriter
from gprep.kernels.cpu.sort import partition, regroup
from gprep.model.indexing import offsets_of, spans
from gprep.model.packed import Packed, concat
from gprep.ops.sorting.job import Block

# Scattering to more places than this at once misses the cache on every write.
MAX_BUCKET_BITS = 12
# A bucket of this many keys is sorted within the core's own cache.
BUCKET_EDGES = 1 << 15


@dataclass(frozen=True)
class Sorted:
    """Sorted edges: bucket `b` has the keys `prefixes[b] | keys[offsets[b]:offsets[b + 1]]`."""

    keys: np.ndarray
    offsets: np.ndarray
    prefixes: np.ndarray
    attributes: dict[str, Packed]


@dataclass(frozen=True)
class _Run:
    """One block, spilled in the order of its buckets."""

    keys: ArrayReader
    attributes: dict[str, ColumnReader]

    def read(self, start: int, stop: int) -> Block:
        attributes = {name: attribute.read(start, stop) for name, attribute in self.attributes.items()}
        return Block(self.keys.read(start, stop).astype(np.uint64, copy=False), attributes)


def sorted_pieces(
    blocks: Sequence[Callable[[], Block]],
    count: int,
    bits: int,
    tag_bits: int,
    capacity: int,
    engine: Engine,
    base: int = 0,
) -> Iterator[Callable[[], Sorted]]:
    """Spill `blocks`, whose `count` keys are `base` plus `bits` bits; yield tasks that give them back in order.

    A task has at most `capacity` edges, unless more than that share one row and column.
    """
    assert engine.scratch
    wanted = max((count // BUCKET_EDGES).bit_length(), (4 * count // capacity).bit_length(), bits - 63)
    if bits - 32 <= MAX_BUCKET_BITS and count >> max(bits - 32, 0) >= 1024:
        wanted = max(wanted, bits - 32)  # What is left then fits 32 bits, which sort twice as fast.
    bucket_bits = min(wanted, MAX_BUCKET_BITS, bits - tag_bits)
    low = bits - bucket_bits
    spilled = list(engine.map(partial(_spill, engine.scratch, low, bucket_bits), blocks))
    if not spilled:
        return
    runs, offsets = [run for run, _ in spilled], np.stack([offsets for _, offsets in spilled])
    del spilled
    totals = offsets.sum(axis=0, dtype=np.int64)
    prefixes = np.uint64(base) + (np.arange(1 << bucket_bits, dtype=np.uint64) << np.uint64(low))
    first = 0
    while totals[first] < totals[-1]:
        last = max(first + 1, int(np.searchsorted(totals, totals[first] + capacity, side="right")) - 1)
        size = int(totals[last] - totals[first])
        if size > capacity and low > tag_bits:
            parts = [
                partial(run.read, *span)
                for run, (start, stop) in zip(runs, offsets[:, first : last + 1].tolist(), strict=True)
                for span in spans(stop, capacity, start)
            ]
            yield from sorted_pieces(parts, size, low, tag_bits, capacity, engine, int(prefixes[first]))
        elif size:
            yield partial(_sort, runs, offsets[:, first : last + 1].astype(np.int64), prefixes[first:last], low)
        first = last


def _spill(scratch: Path, low: int, bits: int, source: Callable[[], Block]) -> tuple[_Run, np.ndarray]:
    block, name = source(), f"run-{uuid.uuid4().hex}"
    keys = np.empty(len(block.keys), np.uint32 if low <= 32 else np.uint64)
    order = np.empty(len(keys) if block.attributes else 0, np.int64)
    offsets = partition(block.keys, low, bits, keys, order)
    writer, folder = ArrayWriter(scratch, f"{name}.npy", keys.dtype), Folder(scratch)
    writer.append(keys)
    attributes = {}
    for number, (attribute, values) in enumerate(block.attributes.items()):
        column = ColumnWriter(scratch, f"{name}-{number}", values.encoding)
        column.append(values.take(order))
        attributes[attribute] = ColumnReader(folder, column.close())
    return _Run(ArrayReader(folder, writer.close()), attributes), offsets


def _sort(runs: list[_Run], bounds: np.ndarray, prefixes: np.ndarray, low: int) -> Sorted:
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
        moves = _stable_order(keys[bucket], low)
        keys[bucket], order[bucket] = keys[bucket][moves], order[bucket][moves]
    attributes = {
        name: concat([run.attributes[name].read(start, stop) for run, start, stop in pieces]).take(order)
        for name in runs[0].attributes
    }
    return Sorted(keys, offsets, prefixes, attributes)


def _stable_order(keys: np.ndarray, bits: int) -> np.ndarray:
    spare = len(keys).bit_length()
    if bits + spare > 64:
        return np.argsort(keys, kind="stable")
    # NumPy's vectorised sort is several times faster than its stable one; positions in the low bits break ties.
    packed = keys.astype(np.uint64) << np.uint64(spare) | np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    return (packed & np.uint64((1 << spare) - 1)).view(np.int64)
