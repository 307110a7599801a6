"""One set of ids, such as those of a node type.

While files are read, each id gets a provisional code. Then `finish` gives the final numbers: listed ids in the order
of their list, and the others after them in ascending order. So the numbers depend on neither threads nor budget.

When the ids outgrow their memory, they go to disk as a sorted run, and the codes go on in an empty table. An id may
then have a code in several runs, which `finish` merges.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.columns.context import Context, dense
from gprep.columns.relabel.keys import FewKeys, ManyKeys, SerialKeys
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Column
from gprep.model.indexing import index_dtype, spans
from gprep.model.packed import TEXT, pack
from gprep.readers.buffers import from_int64, to_arrow, to_int64, to_packed

FEW = 1 << 16
"""Up to this many ids, Arrow is done before Numba has loaded."""
_ADDED_AT_ONCE = 1 << 15
_MAX_KEYS = 1 << 31
# A merge holds its keys a few times over, and several indices for each.
_MERGE_COPIES = 6
_MERGE_ROW_BYTES = 16


@dataclass
class Repeats:
    """How many listed ids had been listed before. `row` is the first of them, and `earlier` the row that it repeats."""

    count: int = 0
    row: int = 0
    earlier: int = 0

    def add(self, count: int, row: int, earlier: int) -> None:
        if not self.count or row < self.row:
            self.row, self.earlier = int(row), int(earlier)
        self.count += int(count)


class _SortedRun(NamedTuple):
    ids: ColumnReader
    codes: Column
    first_code: int


class IdSpace:
    """`limit` is the memory that it may take. `count` is known after `finish`."""

    def __init__(self, strings: bool, limit: float, context: Context) -> None:
        self.encoding = TEXT if strings else dense(np.int64)
        self.listed = self.count = 0
        self.repeats = Repeats()
        self._type = pa.large_string() if strings else pa.int64()
        self._limit, self._context, self._lock = limit, context, threading.Lock()
        self._current: tuple[int, FewKeys | ManyKeys] = 0, FewKeys(self._type)
        self._serial = None if strings else SerialKeys()
        """It has all the ids instead, for as long as it can."""
        self._runs: list[_SortedRun] = []
        self._numbers: np.ndarray | Column | None = None

    def find(self, ids: pa.Array) -> np.ndarray:
        """The codes of the ids that are in memory, and -1 for the others."""
        if serial := self._serial:
            return serial.find(ids)
        first, keys = self._current
        codes = keys.find(ids)
        return np.where(codes < 0, codes, codes + first) if first else codes

    def add(self, ids: pa.Array) -> np.ndarray:
        codes = np.empty(len(ids), np.int64)
        for start, stop in spans(len(ids), _ADDED_AT_ONCE):
            with self._lock:
                self._leave_serial()
                codes[start:stop] = self._add(ids[start:stop])
        return codes

    def enlist(self, ids: pa.Array) -> None:
        """Add the next ids of the list, before any others. Unless there are `repeats`, their codes are their rows."""
        if not len(ids) or (self._serial is not None and self._serial.extend(ids, self._limit)):
            self.listed += len(ids)
            return
        self._leave_serial()
        before = self._num_codes
        codes = self.add(ids)
        if repeated := len(ids) - (self._num_codes - before):
            row = int(np.argmax(codes != np.arange(before, before + len(ids))))
            self.repeats.add(repeated, self.listed + row, codes[row])
        self.listed += len(ids)

    def finish(self) -> Iterator[pa.Array]:
        """Settle the numbers, and give the ids that were not listed, in their order."""
        self.count = self.listed
        if self._serial:
            self._serial = None
            return
        if self._runs:
            self._spill()
            yield from self._merge()
            return
        keys = self._current[1]
        self._numbers = np.arange(len(keys), dtype=index_dtype(len(keys)))
        for ids, codes in keys.drain(self.listed, self._context.engine.block_bytes):
            self._numbers[codes] = np.arange(self.count, self.count + len(ids))
            self.count += len(ids)
            yield ids
        self._current = 0, FewKeys(self._type)

    def all_repeats(self) -> Repeats:
        """The `repeats` of a list that is complete. Those between runs show only in a merge, which ends the space."""
        if self._runs and not self.repeats.count:
            for _ in self.finish():
                pass
        return self.repeats

    def renewed(self) -> "IdSpace":
        return IdSpace(self.encoding == TEXT, self._limit, self._context)

    def numbers(self, codes: np.ndarray) -> np.ndarray:
        """The numbers for codes that were given at about the same time, as those of a block were."""
        if self._numbers is None:
            return codes
        if isinstance(self._numbers, np.ndarray):
            return self._numbers.take(codes)
        numbers, starts = np.empty(len(codes), np.int64), [run.first_code for run in self._runs]
        runs = np.searchsorted(starts, codes, "right")
        for run in np.flatnonzero(np.bincount(runs)):
            chosen = codes[within := runs == run]
            low = int(chosen.min())
            numbers[within] = self._context.values(self._numbers, low, int(chosen.max()) + 1)[chosen - low]
        return numbers

    @property
    def has_spilled(self) -> bool:
        """Unless it has, the code of a listed id is its number."""
        return bool(self._runs)

    @property
    def _num_codes(self) -> int:
        return self._current[0] + len(self._current[1])

    def _add(self, ids: pa.Array) -> np.ndarray:
        self._make_room()
        first, keys = self._current
        return keys.add(ids) + first

    def _leave_serial(self) -> None:
        """Its ids keep their codes, so other threads may go on finding them there meanwhile."""
        for ids in self._serial.blocks(_ADDED_AT_ONCE) if self._serial else ():
            self._add(ids)
        self._serial = None

    def _make_room(self) -> None:
        first, keys = self._current
        if len(keys) and (keys.nbytes > self._limit or len(keys) > _MAX_KEYS):
            self._spill()
        elif isinstance(keys, FewKeys) and len(keys) > FEW:
            self._current = first, ManyKeys(keys)

    def _spill(self) -> None:
        first, keys = self._current
        empty = FewKeys(self._type)
        self._current = first + len(keys), ManyKeys(empty) if isinstance(keys, ManyKeys) else empty
        ids, codes = self._context.writer(self.encoding), self._context.writer(dense(np.int64))
        for block, numbers in keys.drain(0, self._context.engine.block_bytes):
            ids.append(to_packed(block))
            codes.append(pack(numbers))
        self._runs.append(_SortedRun(self._context.reader(ids.close()), codes.close(), first))

    def _merge(self) -> Iterator[pa.Array]:
        context, done = self._context, [0] * len(self._runs)
        writers = [context.writer(dense(np.int64)) for _ in self._runs]
        while heads := {i: self._head(run, done[i]) for i, run in enumerate(self._runs) if done[i] < len(run.ids)}:
            # Every id up to the least of the last ones is among these, in all the runs that have it.
            bound = min((head[-1] for head in heads.values()), key=lambda last: last.as_py())
            heads = {i: head[: pc.less_equal(head, bound).true_count] for i, head in heads.items()}
            codes = [
                context.values(self._runs[i].codes, done[i], done[i] + len(head)) + self._runs[i].first_code
                for i, head in heads.items()
            ]
            numbers, unlisted = self._number(pa.concat_arrays(heads.values()), np.concatenate(codes))
            for i, head in heads.items():
                writers[i].append(pack(numbers[: len(head)]))
                numbers, done[i] = numbers[len(head) :], done[i] + len(head)
            yield unlisted
        by_code = context.writer(dense(index_dtype(self.count)))
        for run, writer in zip(self._runs, writers, strict=True):
            numbers = np.empty(len(run.ids), by_code.encoding.dtype)
            numbers[context.values(run.codes)] = context.values(writer.close())
            by_code.append(pack(numbers))
        self._numbers = by_code.close()

    def _head(self, run: _SortedRun, start: int) -> pa.Array:
        limit = self._limit / _MERGE_COPIES / len(self._runs)
        stop = min(len(run.ids), start + int(limit // _MERGE_ROW_BYTES) + 1)
        return to_arrow(run.ids.read(*next(row_blocks([run.ids], stop, limit, _MERGE_ROW_BYTES, start))))

    def _number(self, ids: pa.Array, codes: np.ndarray) -> tuple[np.ndarray, pa.Array]:
        """The number of each id, and those that are new. The sort is stable, so an id's lowest code comes first."""
        order = to_int64(pc.sort_indices(ids).cast(pa.int64()))
        ids, codes = ids.take(from_int64(order)), codes[order]
        is_first = np.append(1, to_int64(pc.not_equal(ids[1:], ids[:-1]).cast(pa.int64()))).astype(bool)
        groups, lowest = np.cumsum(is_first) - 1, codes[is_first]
        if (again := np.flatnonzero(~is_first & (codes < self.listed))).size:
            earliest = again[codes[again].argmin()]
            self.repeats.add(len(again), codes[earliest], lowest[groups[earliest]])
        is_new = lowest >= self.listed
        numbers = np.empty(len(ids), np.int64)
        numbers[order] = np.where(is_new, self.count + np.cumsum(is_new) - 1, lowest)[groups]
        self.count += int(is_new.sum())
        return numbers, ids.take(from_int64(np.flatnonzero(is_first)[is_new]))
