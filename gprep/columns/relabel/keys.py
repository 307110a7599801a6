"""Sets of distinct ids, numbered in the order in which they are added. Ids are int64 or strings, without nulls.

One thread at a time may add, while any number find.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.model.indexing import offsets_of, spans
from gprep.readers.buffers import from_int64, from_text, to_int64, to_packed

_ABSENT = from_int64(np.array([-1]))[0]
_WORD = 8
_MAX_LOAD = 0.65
_GROWTH = 1.5
# What sorting takes for each key. The slots take less, and are gone by then.
_SORT_BYTES = 32
_GROUP_BITS = 7
_GROUP, _GAP = 1 << _GROUP_BITS, 255
# Up to this many integers for each id, a byte for each takes less than the hash table would.
_SPREAD = 16


class FewKeys:
    """An Arrow array. Each look-up hashes all of it, but there is no compiler to load."""

    def __init__(self, kind: pa.DataType) -> None:
        self.ids = pa.nulls(0, kind)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def nbytes(self) -> int:
        return self.ids.nbytes

    def find(self, ids: pa.Array) -> np.ndarray:
        """Each id's number, or -1."""
        return to_int64(pc.index_in(ids.cast(self.ids.type), self.ids).cast(pa.int64()).fill_null(_ABSENT)).copy()

    def add(self, ids: pa.Array) -> np.ndarray:
        self.ids = pc.unique(pa.concat_arrays([self.ids, ids.cast(self.ids.type)]))
        return self.find(ids)

    def drain(self, first: int, block_bytes: int) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """The ids that have the numbers from `first` on, in ascending order, with those numbers."""
        order = pc.sort_indices(self.ids[first:]).cast(pa.int64())
        yield self.ids[first:].take(order), to_int64(order) + first


class SerialKeys:
    """Integers that were listed in ascending order with few gaps, as a database's are. They need no hashing.

    Each integer in their range has a byte: its place among those of its group, or `_GAP`. Nobody may find while they
    are added.
    """

    def __init__(self) -> None:
        self._count = self._low = self._span = 0
        self._places, self._firsts = np.empty(0, np.uint8), np.empty(0, np.int64)

    def __len__(self) -> int:
        return self._count

    def extend(self, ids: pa.Array, limit: float) -> bool:
        """Add these ids, unless they do not follow the others closely enough, or would take more than `limit` bytes."""
        values = to_int64(ids)
        low = self._low if self._count else int(values[0])
        span, count = int(values[-1]) - low + 1, self._count + len(values)
        is_dense = span <= min(_SPREAD * count + _GROUP, limit / _GROWTH)
        if not (is_dense and int(values[0]) - low >= self._span and (values[1:] > values[:-1]).all()):
            return False
        if span >= len(self._places):  # One gap stays at the end, for the ids beyond.
            groups = int(span * _GROWTH) // _GROUP + 1
            self._places = np.append(self._places, np.full(groups * _GROUP - len(self._places), _GAP, np.uint8))
            self._firsts = np.append(self._firsts, np.zeros(groups - len(self._firsts), np.int64))
        offsets, new_groups = values - low, np.arange(-(-self._span // _GROUP), -(-span // _GROUP))
        self._firsts[new_groups] = self._count + np.searchsorted(offsets, new_groups * _GROUP)
        self._places[offsets] = np.arange(self._count, count) - self._firsts.take(offsets >> _GROUP_BITS)
        self._count, self._low, self._span = count, low, span
        return True

    def find(self, ids: pa.Array) -> np.ndarray:
        # Seen as unsigned, an id below the range is beyond it.
        offsets = (to_int64(ids) - self._low).view(np.uint64)
        offsets = np.minimum(offsets, np.uint64(self._span), out=offsets).view(np.int64)
        places = self._places.take(offsets)
        numbers = self._firsts.take(np.right_shift(offsets, _GROUP_BITS, out=offsets))
        numbers += places
        if places.max(initial=0) == _GAP:
            numbers[places == _GAP] = -1
        return numbers

    def blocks(self, size: int) -> Iterator[pa.Array]:
        """The ids, in their order."""
        for start, stop in spans(self._span, size):
            yield from_int64(np.flatnonzero(self._places[start:stop] != _GAP) + (self._low + start))


class _State(NamedTuple):
    slots: np.ndarray
    arena: np.ndarray
    used: int
    keys: int


class ManyKeys:
    """The hash table of intern.py, whose functions do not hold the interpreter's lock."""

    def __init__(self, few: FewKeys) -> None:
        from gprep.columns.relabel import intern

        self._kernels, self._integers = intern, few.ids.type == pa.int64()
        self._state = _State(np.zeros(1, np.uint64), np.zeros(intern.FIRST_RECORD, np.uint64), intern.FIRST_RECORD, 0)
        self.add(few.ids)

    def __len__(self) -> int:
        return self._state.keys

    @property
    def nbytes(self) -> int:
        """The most that it takes from now on, if nothing is added."""
        return self._state.used * _WORD + len(self) * _SORT_BYTES

    def find(self, ids: pa.Array) -> np.ndarray:
        numbers = np.empty(len(ids), np.int64)
        self._kernels.look_up(*self._state, *self._buffers(ids), False, numbers)
        return numbers

    def add(self, ids: pa.Array) -> np.ndarray:
        (data, offsets), numbers = self._buffers(ids), np.empty(len(ids), np.int64)
        slots, arena, used, keys = self._state
        # A record has a word of its own, and may have to be padded.
        if (needed := used + len(data) // _WORD + 2 * len(ids)) > len(arena):
            arena = np.empty(int(needed * _GROWTH), np.uint64)
            arena[:used] = self._state.arena[:used]
        if keys + len(ids) > len(slots) * _MAX_LOAD:
            slots = np.zeros(1 << int((keys + len(ids)) / _MAX_LOAD).bit_length(), np.uint64)
            self._kernels.fill_slots(slots, arena, keys)
        self._state = _State(
            slots, arena, *self._kernels.look_up(slots, arena, used, keys, data, offsets, True, numbers)
        )
        return numbers

    def drain(self, first: int, block_bytes: int) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """As for `FewKeys`, in blocks. Afterwards it finds nothing."""
        arena, keys = self._state.arena, len(self)
        self._state = _State(np.zeros(1, np.uint64), arena[:0], 0, keys)
        places = np.empty(keys, np.int64)
        self._kernels.find_records(arena, places)
        places = places[first:]
        if self._integers:
            places = places[np.argsort(arena[places + 1].view(np.int64))]
        else:
            self._kernels.sort_records(arena, places)
        for start, stop in spans(len(places), block_bytes // _SORT_BYTES + 1):
            lengths, numbers = np.divmod(arena[places[start:stop]].view(np.int64), 1 << 32)
            cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // block_bytes)) + 1
            for piece in zip(*(np.split(array, cuts) for array in (places[start:stop], lengths, numbers)), strict=True):
                yield self._keys_at(arena, *piece[:2]), piece[2]

    def _keys_at(self, arena: np.ndarray, places: np.ndarray, lengths: np.ndarray) -> pa.Array:
        offsets = offsets_of(lengths)
        data = np.empty(offsets[-1], np.uint8)
        self._kernels.copy_keys(arena.view(np.uint8), places, offsets, data)
        return from_int64(data.view(np.int64)) if self._integers else from_text(offsets, data)

    def _buffers(self, ids: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        if self._integers:
            data, offsets = to_int64(ids).view(np.uint8), np.arange(0, _WORD * len(ids) + 1, _WORD)
        else:
            rows = to_packed(ids)
            data, offsets = rows.arrays["bytes"], np.asarray(rows.offsets)
        data.flags.writeable = False  # Or Numba would compile the kernel for both kinds of array.
        return data, offsets
