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

    A slot lies in the segment `guesses[(slot - starts[0]) >> shift]` or, rarely, in a later one.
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
    ) -> tuple[int, int]:
        """Copy the row in the slot `slots[id - first_id]`, or without `slots` in `id - first_id`, for each id.

        `out` is C-contiguous bytes of shape (len(ids), bytes in a row). Where no array has the slot, its row is
        left as it was. Returns how many rows came from the first array, and how many from the others.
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
        return sum(first for first, _ in hits), sum(others for _, others in hits)


@jit
def _copy_rows(
    ids: np.ndarray, first_id: int, slots: np.ndarray, fields: tuple[Any, ...], out: np.ndarray, stream: bool
) -> tuple[int, int]:
    table = AddressTable(*fields)  # Numba takes a plain tuple from Python several times faster than a named one.
    width, target = out.shape[1], np.int64(out.ctypes.data)
    sources, stage = np.zeros(_BATCH + _PAGES_AHEAD, np.int64), np.empty(_STAGE_BYTES, np.uint8)
    from_first = from_any = 0
    for low in range(0, len(ids), _BATCH):
        count = min(_BATCH, len(ids) - low)
        in_first, found = _locate(ids[low : low + count], first_id, slots, table, sources)
        from_first, from_any = from_first + in_first, from_any + found
        if width in (4, 8):
            _copy_words(sources, count, target + low * width, width)
        elif stream and found == count and 2 * width <= _STAGE_BYTES:
            for first in range(0, count, _STAGE_BYTES // width):
                last = min(first + _STAGE_BYTES // width, count)
                _copy_some(sources, first, last, np.int64(stage.ctypes.data), width)
                stream_bytes(target + (low + first) * width, np.int64(stage.ctypes.data), (last - first) * width)
        else:
            _copy_some(sources, 0, count, target + low * width, width)
    end_streaming()
    return from_first, from_any - from_first


@bare
def _locate(ids: np.ndarray, first_id: int, slots: np.ndarray, table: AddressTable, out: np.ndarray) -> tuple[int, int]:
    """Each row's address, or 0. Returns how many the first segment has, and how many all have."""
    lowest, limit, in_first, found = table.starts[0], table.starts[-1], 0, 0
    for k in range(len(ids)):
        slot = ids[k] - first_id
        if len(slots):
            slot = slots[U(slot)] if 0 <= slot < len(slots) else -1
        out[k] = slot
    for k in range(len(ids)):
        slot, address = out[k], 0
        if lowest <= slot < limit:
            segment = segment_of(table, slot)
            address = address_of(table, segment, slot)
            in_first, found = in_first + (segment == 0), found + 1
        out[k] = address
    return in_first, found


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
def _copy_words(sources: np.ndarray, count: int, target: int, width: int) -> None:
    """Rows of one number, such as labels. A copy of a constant size is an instruction, and any other a call."""
    for k in range(count):
        prefetch(sources[k + _PAGES_AHEAD])
        if sources[k] and width == 8:
            copy_bytes(target + k * 8, sources[k], 8)
        elif sources[k]:
            copy_bytes(target + k * 4, sources[k], 4)


@bare
def segment_of(table: AddressTable, slot: int) -> np.uint64:
    """For a slot that exists. Bisection would take longer than the cache miss that follows."""
    segment = U(table.guesses[U((slot - table.starts[0]) >> table.shift)])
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
