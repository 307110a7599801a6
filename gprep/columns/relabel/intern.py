"""A hash table of byte strings, which numbers them in the order in which they are added.

Keys come as Arrow holds them: bytes and offsets. The table is two arrays of 64-bit words. `arena` has a record for
each key: its length and its number in one word, and then its bytes, padded with zeros. A slot is 0, or holds the top
bits of a key's hash above the place of its record. So a look-up misses the cache twice, and both misses are
overlapped with those of other keys.
"""

import numpy as np

from gprep.engine.jit import bare, jit
from gprep.engine.prefetch import prefetch

U = np.uint64
WORD = 8
FIRST_RECORD = 1
"""No record is at 0, so that no slot in use is 0."""

_PLACE = U((1 << 40) - 1)
_HALF = U(32)
_NUMBER = U((1 << 32) - 1)
_ODD = U(0x9E3779B97F4A7C15)
_BATCH = 64
_FEW = 32


@bare
def _word(data: np.ndarray, at: np.uint64, stop: np.uint64) -> np.uint64:
    """Up to eight bytes from `at`, but none from `stop` on."""
    word, length = U(0), min(stop - at, U(WORD))
    if at + U(WORD) <= U(len(data)):
        for byte in range(WORD):  # The compiler makes one load of this.
            word |= U(data[at + U(byte)]) << U(8 * byte)
    else:
        for byte in range(np.int64(length)):
            word |= U(data[at + U(byte)]) << U(8 * byte)
    return word & (~U(0) >> (U(64) - U(8) * length))


@bare
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state ^ word) * _ODD
    return state ^ (state >> _HALF)


@bare
def _words_in(header: np.uint64) -> np.uint64:
    return ((header >> _HALF) + U(WORD - 1)) // U(WORD)


@jit
def look_up(
    slots: np.ndarray,
    arena: np.ndarray,
    used: int,
    count: int,
    data: np.ndarray,
    offsets: np.ndarray,
    add: bool,
    out: np.ndarray,
) -> tuple[int, int]:
    """Put each key's number in `out`: -1 for one that is not there, unless `add`. Returns the new `used` and `count`.

    The first `used` words of `arena` hold `count` records. Later ones are skipped, so one thread may add while
    others look. To add, there must be room for every key.
    """
    mask, end = U(len(slots) - 1), U(used)
    slots_at, arena_at = np.int64(slots.ctypes.data), np.int64(arena.ctypes.data)
    hashes = np.empty(_BATCH, U)
    for first in range(0, len(out), _BATCH):
        size = min(_BATCH, len(out) - first)
        for i in range(size):
            at, stop = U(offsets[U(first + i)]), U(offsets[U(first + i + 1)])
            state = stop - at
            while at < stop:
                state = _mix(state, _word(data, at, stop))
                at += U(WORD)
            hashes[i] = state = _mix(state, U(0))
            prefetch(slots_at + np.int64(state & mask) * WORD)
        for i in range(size):
            slot = hashes[i] & mask
            while slots[slot] and (slots[slot] ^ hashes[i]) > _PLACE:
                slot = (slot + U(1)) & mask
            record_at = arena_at + np.int64(slots[slot] & _PLACE) * WORD
            prefetch(record_at)
            prefetch(record_at + WORD + offsets[U(first + i + 1)] - offsets[U(first + i)] - 1)
        for i in range(size):
            start, stop = U(offsets[U(first + i)]), U(offsets[U(first + i + 1)])
            slot, number = hashes[i] & mask, -1
            while slots[slot]:
                entry = slots[slot]
                place = entry & _PLACE
                if (entry ^ hashes[i]) <= _PLACE and place < end and arena[place] >> _HALF == stop - start:
                    at, word, difference = start, place, U(0)
                    while at < stop:
                        word += U(1)
                        difference |= arena[word] ^ _word(data, at, stop)
                        at += U(WORD)
                    if not difference:
                        number = np.int64(arena[place] & _NUMBER)  # type: ignore[assignment]
                        break
                slot = (slot + U(1)) & mask
            if add and number < 0:
                slots[slot] = (hashes[i] & ~_PLACE) | end
                arena[end] = ((stop - start) << _HALF) | U(count)
                end += U(1)
                while start < stop:
                    arena[end] = _word(data, start, stop)
                    start += U(WORD)
                    end += U(1)
                number, count = count, count + 1
            out[U(first + i)] = number
    return np.int64(end), count  # type: ignore[return-value]


@bare
def find_records(arena: np.ndarray, places: np.ndarray) -> None:
    """Fill `places` with where each record lies, in the order of their numbers."""
    place = U(FIRST_RECORD)
    for number in range(len(places)):
        places[number] = place
        place += U(1) + _words_in(arena[place])


@jit
def fill_slots(slots: np.ndarray, arena: np.ndarray, count: int) -> None:
    """Enter all records in empty slots."""
    mask, place, slots_at = U(len(slots) - 1), U(FIRST_RECORD), np.int64(slots.ctypes.data)
    hashes, places = np.empty(_BATCH, U), np.empty(_BATCH, U)
    for first in range(0, count, _BATCH):
        size = min(_BATCH, count - first)
        for i in range(size):
            places[i], state = place, arena[place] >> _HALF
            for _ in range(np.int64(_words_in(arena[place]))):
                place += U(1)
                state = _mix(state, arena[place])
            place += U(1)
            hashes[i] = state = _mix(state, U(0))
            prefetch(slots_at + np.int64(state & mask) * WORD)
        for i in range(size):
            slot = hashes[i] & mask
            while slots[slot]:
                slot = (slot + U(1)) & mask
            slots[slot] = (hashes[i] & ~_PLACE) | places[i]


@bare
def copy_keys(arena_bytes: np.ndarray, places: np.ndarray, offsets: np.ndarray, data: np.ndarray) -> None:
    """Put the keys of the records at `places` in `data`, where `offsets` say."""
    arena_at = np.int64(arena_bytes.ctypes.data)
    for i in range(len(places)):
        prefetch(arena_at + places[min(i + _FEW, len(places) - 1)] * WORD)
        source = (places[i] + 1) * WORD - offsets[i]
        for at in range(offsets[i], offsets[i + 1]):
            data[U(at)] = arena_bytes[U(source + at)]


@bare
def _load_words(arena: np.ndarray, places: np.ndarray, index: int, words: np.ndarray) -> None:
    """Each key's word at `index`, first byte highest. Keys that have all ended can differ only in length."""
    ended = True
    for i in range(len(places)):
        word, swapped = U(0), U(0)
        if U(index) < _words_in(arena[places[i]]):
            word, ended = arena[places[i] + 1 + index], False
        for byte in range(WORD):
            swapped |= ((word >> U(8 * byte)) & U(255)) << U(56 - 8 * byte)
        words[i] = swapped
    if ended:
        for i in range(len(places)):
            words[i] = arena[places[i]] >> _HALF


@jit
def sort_records(arena: np.ndarray, places: np.ndarray) -> None:
    """Order `places` by their records' bytes: a radix sort from the first byte, on one word of each at a time."""
    words, spare_words, spare_places = np.empty(len(places), U), np.empty(len(places), U), np.empty_like(places)
    ends = np.empty(256, np.int64)
    waiting = [(0, len(places), 0)]
    while waiting:
        low, high, depth = waiting.pop()
        if depth % WORD == 0:
            _load_words(arena, places[low:high], depth // WORD, words[low:high])
        if high - low <= _FEW:
            for i in range(low + 1, high):
                word, place, j = words[i], places[i], i
                while j > low and words[j - 1] > word:
                    words[j], places[j] = words[j - 1], places[j - 1]
                    j -= 1
                words[j], places[j] = word, place
            for i in range(low + 1, high + 1):
                if i == high or words[i] != words[low]:
                    if i - low > 1:
                        waiting.append((low, i, (depth // WORD + 1) * WORD))
                    low = i
            continue
        shift = U(56 - 8 * (depth % WORD))
        ends[:] = 0
        for i in range(low, high):
            ends[(words[i] >> shift) & U(255)] += 1
        if ends[(words[low] >> shift) & U(255)] == high - low:
            waiting.append((low, high, depth + 1))
            continue
        start = low
        for byte in range(256):
            size, ends[byte] = ends[byte], start
            if size > 1:
                waiting.append((start, start + size, depth + 1))
            start += size
        for i in range(low, high):
            bucket = (words[i] >> shift) & U(255)
            spare_words[ends[bucket]], spare_places[ends[bucket]] = words[i], places[i]
            ends[bucket] += 1
        for i in range(low, high):
            words[i], places[i] = spare_words[i], spare_places[i]
