"""Copying rows by id out of many arrays at once, as if they were one."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gprep.engine.copying import copy_bytes, end_streaming, stream_bytes
from gprep.engine.jit import bare, jit
from gprep.engine.prefetch import CACHE_LINE, prefetch
from gprep.engine.threads import run_parts
from gprep.model.indexing import even_cuts, offsets_of

U = np.uint64
# Waking a thread takes about as long as copying this much.
_THREAD_BYTES = 1 << 20
# Addresses are found for this many rows before any is copied, so that their cache misses overlap.
_BATCH = 2048
# A row is asked for so many rows ahead, and its first line still earlier, which has its page looked up in time.
_ROWS_AHEAD, _PAGES_AHEAD = 8, 48
# Within a longer row, the hardware's own prefetcher takes over.
_PREFETCH_BYTES = 512
# A larger result would not stay in the cache. It goes straight to memory, a stage at a time, and is not read first.
STREAM_ABOVE, _STAGE_BYTES = 16 << 20, 8 << 10
_GUESSES_PER_SEGMENT = 64
_NO_SLOTS = np.empty(0, np.int32)


class AddressTable(NamedTuple):
    """For kernels: segment `s` lies at `addresses[s]`, and holds the rows from `starts[s]` up to `starts[s + 1]`.

    A slot lies in the segment `guesses[slot - starts[0] >> shift]` or, rarely, in a later one.
    """

    starts: np.ndarray
    addresses: np.ndarray
    row_bytes: int
    guesses: np.ndarray
    shift: int


class Segments:
    """C-contiguous arrays with rows of one size, shared, whose rows fill the slots from `first` on."""

    def __init__(self, arrays: Sequence[np.ndarray], first: int = 0) -> None:
        self._arrays = arrays  # The addresses are good only while these live.
        starts = offsets_of([len(array) for array in arrays])
        shift = (starts.item(-1) // (len(arrays) * _GUESSES_PER_SEGMENT)).bit_length()
        self.table = AddressTable(
            first + starts,
            np.array([array.ctypes.data for array in arrays], np.int64),
            arrays[0].itemsize * math.prod(arrays[0].shape[1:]),
            starts[1:-1].searchsorted(np.arange(0, starts.item(-1) + 1, 1 << shift), side="right"),
            shift,
        )

    def gather(
        self, ids: np.ndarray, out: np.ndarray, threads: int, slots: np.ndarray | None = None, first_id: int = 0
    ) -> np.ndarray:
        """Copy the row in the slot `slots[id - first_id]`, or without `slots` in `id - first_id`, for each id.

        `out` is C-contiguous bytes of shape (len(ids), bytes in a row). Where no array has the slot, its row is
        left as it was. Returns how many rows came from each array.
        """
        slots = _NO_SLOTS if slots is None else slots
        table, stream = tuple(self.table), out.nbytes > STREAM_ABOVE
        parts = min(threads, out.nbytes // _THREAD_BYTES)
        if parts < 2:
            return _copy_rows(ids, first_id, slots, table, out, stream)
        hits = []

        def copy(start: int, stop: int) -> bool:
            hits.append(_copy_rows(ids[start:stop], first_id, slots, table, out[start:stop], stream))
            return True

        run_parts(copy, even_cuts(len(ids), parts), threads)
        return sum(hits[1:], hits[0])


@jit
def _copy_rows(
    ids: np.ndarray, first_id: int, slots: np.ndarray, fields: tuple[Any, ...], out: np.ndarray, stream: bool
) -> np.ndarray:
    table = AddressTable(*fields)  # Numba takes a plain tuple from Python several times faster than a named one.
    width, target = out.shape[1], np.int64(out.ctypes.data)
    hits, sources = np.zeros(len(table.addresses), np.int64), np.zeros(_BATCH + _PAGES_AHEAD, np.int64)
    stage = np.empty(_STAGE_BYTES, np.uint8)
    for low in range(0, len(ids), _BATCH):
        count, whole = min(_BATCH, len(ids) - low), True
        for k in range(count):
            slot = ids[U(low + k)] - first_id
            if len(slots):
                slot = slots[slot] if 0 <= slot < len(slots) else -1
            sources[k] = slot
        for k in range(count):
            slot, sources[k] = sources[k], 0
            if table.starts[0] <= slot < table.starts[-1]:
                segment = segment_of(table, slot)
                sources[k] = address_of(table, segment, slot)
                hits[segment] += 1
            else:
                whole = False
        if width in (4, 8):
            _copy_words(sources[:count], target + low * width, width)
        elif stream and whole and 2 * width <= _STAGE_BYTES:
            for first in range(0, count, _STAGE_BYTES // width):
                last = min(first + _STAGE_BYTES // width, count)
                _copy_some(sources, first, last, np.int64(stage.ctypes.data), width)
                stream_bytes(target + (low + first) * width, np.int64(stage.ctypes.data), (last - first) * width)
        else:
            _copy_some(sources, 0, count, target + low * width, width)
    end_streaming()
    return hits


@bare
def _copy_some(sources: np.ndarray, first: int, last: int, target: int, width: int) -> None:
    for k in range(first, last):
        prefetch(sources[U(k + _PAGES_AHEAD)])
        coming = sources[U(k + _ROWS_AHEAD)]
        for offset in range(0, min(width, _PREFETCH_BYTES), CACHE_LINE):
            prefetch(coming + offset)
        prefetch(coming + min(width, _PREFETCH_BYTES) - 1)
        if sources[U(k)]:
            copy_bytes(target + (k - first) * width, sources[U(k)], width)


@bare
def _copy_words(sources: np.ndarray, target: int, width: int) -> None:
    """Rows of one number, such as labels. A copy of a constant size is an instruction, and any other a call."""
    for source in sources:
        prefetch(source)
    for k in range(len(sources)):
        if sources[k] and width == 8:
            copy_bytes(target + k * 8, sources[k], 8)
        elif sources[k]:
            copy_bytes(target + k * 4, sources[k], 4)


@bare
def segment_of(table: AddressTable, slot: int) -> np.uint64:
    """For a slot that exists. Bisection would take longer than the cache miss that follows."""
    segment = U(table.guesses[U(slot - table.starts[0] >> table.shift)])
    while table.starts[segment + U(1)] <= slot:
        segment += U(1)
    return segment


@bare
def address_of(table: AddressTable, segment: np.uint64, slot: int) -> int:
    return table.addresses[segment] + (slot - table.starts[segment]) * table.row_bytes


@bare
def count_ids(ids: np.ndarray, first_id: int, counts: np.ndarray) -> None:
    """Add 1 to `counts[id - first_id]` for each id that has a place there."""
    for node in ids:
        if 0 <= node - first_id < len(counts):
            counts[node - first_id] += 1
