"""Copying rows by id out of many arrays at once, as if they were one."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gprep.engine.jit import bare, jit
from gprep.engine.prefetch import CACHE_LINE, prefetch
from gprep.engine.threads import run_parts
from gprep.model.indexing import even_cuts, offsets_of

# Waking a thread takes about as long as copying this much.
_THREAD_BYTES = 1 << 20
# Addresses are found for this many rows before any is copied, so that their cache misses overlap.
_BATCH = 512
_ROWS_AHEAD = 8
# Within a longer row, the hardware's own prefetcher takes over.
_PREFETCH_BYTES = 512
_NO_SLOTS = np.empty(0, np.int32)


class AddressTable(NamedTuple):
    """For kernels: segment `s` lies at `addresses[s]`, and holds the rows from `starts[s]` up to `starts[s + 1]`."""

    starts: np.ndarray
    addresses: np.ndarray
    row_bytes: int


class Segments:
    """C-contiguous arrays with rows of one size, shared, whose rows fill the slots from `first` on."""

    def __init__(self, arrays: Sequence[np.ndarray], first: int = 0) -> None:
        self._arrays = arrays  # The addresses are good only while these live.
        self.table = AddressTable(
            first + offsets_of([len(array) for array in arrays]),
            np.array([array.ctypes.data for array in arrays], np.int64),
            arrays[0].itemsize * math.prod(arrays[0].shape[1:]),
        )

    def gather(
        self, ids: np.ndarray, out: np.ndarray, threads: int, slots: np.ndarray | None = None, first_id: int = 0
    ) -> np.ndarray:
        """Copy the row in the slot `slots[id - first_id]`, or without `slots` in `id - first_id`, for each id.

        `out` is C-contiguous bytes of shape (len(ids), bytes in a row). Where no array has the slot, its row is
        left as it was. Returns how many rows came from each array.
        """
        slots = _NO_SLOTS if slots is None else slots
        starts, addresses, _ = self.table
        parts = min(threads, out.nbytes // _THREAD_BYTES)
        if parts < 2:
            return _copy_rows(ids, first_id, slots, starts, addresses, out)
        hits = []

        def copy(start: int, stop: int) -> bool:
            hits.append(_copy_rows(ids[start:stop], first_id, slots, starts, addresses, out[start:stop]))
            return True

        run_parts(copy, even_cuts(len(ids), parts), threads)
        return sum(hits[1:], hits[0])


@intrinsic
def copy_bytes(typing: Any, target: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, *pointers, args[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@jit
def _copy_rows(
    ids: np.ndarray, first_id: int, slots: np.ndarray, starts: np.ndarray, addresses: np.ndarray, out: np.ndarray
) -> np.ndarray:
    width, target = out.shape[1], np.int64(out.ctypes.data)
    hits, sources = np.zeros(len(addresses), np.int64), np.empty(_BATCH, np.int64)
    for low in range(0, len(ids), _BATCH):
        count = min(_BATCH, len(ids) - low)
        for k in range(count):
            slot = ids[low + k] - first_id
            if len(slots):
                slot = slots[slot] if 0 <= slot < len(slots) else -1
            sources[k] = slot
        for k in range(count):
            slot, sources[k] = sources[k], 0
            if starts[0] <= slot < starts[-1]:
                segment = segment_of(starts, slot)
                sources[k] = addresses[segment] + (slot - starts[segment]) * width
                hits[segment] += 1
        if width in (4, 8):
            _copy_words(sources[:count], target + low * width, width)
            continue
        for k in range(count):
            if k + _ROWS_AHEAD < count and sources[k + _ROWS_AHEAD]:
                for offset in range(0, min(width, _PREFETCH_BYTES), CACHE_LINE):
                    prefetch(sources[k + _ROWS_AHEAD] + offset)
            if sources[k]:
                copy_bytes(target + (low + k) * width, sources[k], width)
    return hits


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
def segment_of(starts: np.ndarray, slot: int) -> int:
    """Bisection without branches, which random ids would mispredict half the time."""
    segment, count = 0, len(starts) - 1
    while count > 1:
        half = count // 2
        segment += half * (starts[segment + half] <= slot)
        count -= half
    return segment


@bare
def count_ids(ids: np.ndarray, first_id: int, counts: np.ndarray) -> None:
    """Add 1 to `counts[id - first_id]` for each id that has a place there."""
    for node in ids:
        if 0 <= node - first_id < len(counts):
            counts[node - first_id] += 1
