"""Indexes of the rows of a CSR matrix, with which a draw by time or by weight need not read its row.

An index is found by a digest of the arrays that it was made from, so one that a step has outdated is never used.
"""

import operator
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gprep.engine.engine import Engine, Work
from gprep.engine.jit import bare
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.edges import EdgeReader, find_owner
from gprep.format.folder import Folder
from gprep.format.manifest import Index, Span
from gprep.format.manifest_io import digest_of
from gprep.format.reader import ArrayReader, read_offsets
from gprep.format.writer import ArrayWriter
from gprep.model.indexing import index_dtype, spans
from gprep.model.meaning import NO_TIME
from gprep.model.names import describe
from gprep.model.packed import blank, pack
from gprep.model.times import lacks_time
from gprep.ops.rows import take_rows
from gprep.ops.sorting.buckets import BlockBudget, EqualKeys, sorted_pieces, stable_order
from gprep.ops.sorting.job import Block
from gprep.progress import track

# An edge's row, its source, its times and their sort keys, with the copies that a sort makes.
_EDGE_BYTES = 128
# So many blocks' worth of bytes are sorted at once.
_BLOCKS = 4
_SIGN = np.uint64(1 << 63)

Times = Callable[[int, int], np.ndarray]
"""Gives a time for each of the edges [start, stop)."""


def extremes(dtype: np.dtype) -> tuple[float, float]:
    """The times that stand in an index for "always" and "never"."""
    return (-np.inf, np.inf) if dtype.kind == "f" else (NO_TIME, np.iinfo(np.int64).max)


@dataclass(frozen=True)
class TimeOrder:
    """Each row's edges by time and then by position. An edge's time is the later of its `own` and its `source`'s.

    An edge whose own time is missing comes never, and a source whose time is missing has always been there.
    """

    edges: EdgeReader
    own: ColumnReader | None
    source: ColumnReader | None

    @cached_property
    def key(self) -> str:
        return digest_of(["time", *map(_digests, (self.edges, self.own, self.source))])

    @cached_property
    def dtype(self) -> np.dtype:
        floats = any(column is not None and column.dtype.kind == "f" for column in (self.own, self.source))
        return np.dtype(np.float64 if floats else np.int64)

    def times_at(self, edges: np.ndarray) -> np.ndarray:
        own = None if self.own is None else self.own.rows_at(edges)
        source = None if self.source is None else self.source.rows_at(self.edges.arrays["indices"].take(edges))
        return self._later(own, source)[0]

    def write(self, draft: Draft, engine: Engine) -> Index:
        read = partial(self._times, self._source_times(draft, engine))
        edges = _writer(draft, self.key, "edges", index_dtype(self.edges.count))
        times, late = _writer(draft, self.key, "times", self.dtype), False
        with track(f"Indexing {describe(self.edges.type)} by time", self.edges.count, " edges") as advance:
            for piece in engine.map(operator.call, self._pieces(read, engine), local=True):
                edges.append(piece[0])
                times.append(piece[1])
                late |= piece[2]
                advance(len(piece[0]))
        return Index(late=late, arrays={"edges": edges.close(), "times": times.close()})

    def _later(self, own: object, source: object) -> tuple[np.ndarray, bool]:
        """The edges' times, and whether a source has made any of them later."""
        always, never = extremes(self.dtype)
        if own is None:
            return self._filled(source, always), False
        times = self._filled(own, never)
        if source is None:
            return times, False
        later = np.maximum(times, self._filled(source, always))
        return later, not np.array_equal(later, times)

    def _filled(self, values: object, filler: float) -> np.ndarray:
        stored = np.asarray(values).reshape(-1)
        times = stored.astype(self.dtype)
        times[lacks_time(stored)] = filler
        return times

    def _times(self, source_times: Times | None, start: int, stop: int) -> tuple[np.ndarray, bool]:
        own = None if self.own is None else self.own.rows(start, stop)
        return self._later(own, None if source_times is None else source_times(start, stop))

    def _source_times(self, draft: Draft, engine: Engine) -> Times | None:
        """From the nodes' times in memory if they fit, and otherwise from a copy on disk with one for each edge."""
        column, edges = self.source, self.edges
        if column is None:
            return None
        if len(column) * self.dtype.itemsize <= engine.budget // 4:
            times = np.asarray(column.rows(0, len(column)))
            return lambda start, stop: times[edges.read(start, stop, ["src"])["src"]]
        temporary = draft.temporary(self.key)
        writer = temporary.column(edges.type, "time", column.encoding)
        for span in spans(edges.count, engine.budget // _EDGE_BYTES):
            for rows in take_rows(column, edges.read(*span, ["src"])["src"], blank(column.encoding), engine):
                writer.append(rows)
        copy = temporary.attribute(writer.close())
        return lambda start, stop: np.asarray(copy.rows(start, stop))

    def _pieces(self, read: "_Read", engine: Engine) -> Iterator[Callable[[], "_Piece"]]:
        step, start = _BLOCKS * engine.block_rows(_EDGE_BYTES), 0
        while start < self.edges.count:
            stop = min(start + step, self.edges.count)
            first, end = _row_around(self.edges, stop - 1)
            if end - first <= step:
                stop = end
                yield partial(_sorted_rows, self.edges, read, start, stop)
            elif first > start:
                stop = first
                yield partial(_sorted_rows, self.edges, read, start, stop)
            else:
                stop = end
                yield from _hub_pieces(read, self.dtype, spans(stop, step, start), engine)
            start = stop


@dataclass(frozen=True)
class WeightSums:
    """The running sum of each row's weights, in `order` or else as stored.

    It rises at every weight above 0, however small. From a weight that is negative or not finite on, it is NaN.
    """

    edges: EdgeReader
    weights: ColumnReader
    order: TimeOrder | None = None

    @cached_property
    def key(self) -> str:
        return digest_of(["weight", _digests(self.edges), _digests(self.weights), self.order and self.order.key])

    def write(self, draft: Draft, engine: Engine, ordered: np.ndarray | None = None) -> Index:
        """`ordered` has the edges in `order`."""

        def read(span: Span) -> tuple[np.ndarray, np.ndarray]:
            weights = self.weights.rows(*span) if ordered is None else self.weights.rows_at(ordered[slice(*span)])
            return self.edges.read(*span, ["dst"])["dst"].astype(np.int64), np.array(weights, np.float64).reshape(-1)

        writer, row, total = _writer(draft, self.key, "sums", np.dtype(np.float64)), -1, 0.0
        with track(f"Indexing {describe(self.edges.type)} by weight", self.edges.count, " edges") as advance:
            for rows, sums in engine.map(read, spans(self.edges.count, engine.block_rows(8)), local=True):
                _accumulate(rows, sums, row, total)
                writer.append(sums)
                row, total = int(rows[-1]), float(sums[-1])
                advance(len(sums))
        return Index(arrays={"sums": writer.close()})


_Read = Callable[[int, int], tuple[np.ndarray, bool]]
_Piece = tuple[np.ndarray, np.ndarray, bool]
"""Edges in order, their times, and whether a source has made any of those later."""


def _digests(reader: EdgeReader | ColumnReader | None) -> list[object]:
    arrays: dict[str, ArrayReader] = {} if reader is None else reader.arrays
    return [[name, arrays[name].dtype.name, [part.digest for part in arrays[name].parts]] for name in sorted(arrays)]


def _writer(draft: Draft, key: str, name: str, dtype: np.dtype) -> ArrayWriter:
    return ArrayWriter(draft.folder, f"indexes/{key}.{name}.npy", dtype)


def _row_around(edges: EdgeReader, edge: int) -> Span:
    """Where the row that has this edge starts and stops."""
    indptr = edges.arrays["indptr"]
    row = max(find_owner(indptr, edge), 0)
    first, end = read_offsets(indptr, row, row + 1, edges.count).tolist()
    if not first <= edge < end:
        raise indptr.damaged("its offsets disagree with the number of edges", row)
    return first, end


def _sort_keys(times: np.ndarray) -> np.ndarray:
    """Unsigned integers in the same order."""
    if times.dtype.kind != "f":
        return times.view(np.uint64) ^ _SIGN
    bits = (times + 0.0).view(np.uint64)  # The sum turns -0.0 into 0.0.
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _sorted_rows(edges: EdgeReader, read: _Read, start: int, stop: int) -> _Piece:
    """Whole rows, by stable sorts from the lowest bits of the time up to the row."""
    (times, late), rows = read(start, stop), edges.read(start, stop, ["dst"])["dst"]
    order, width = np.arange(len(times)), 64 - len(times).bit_length()
    for keys in (_sort_keys(times), rows.astype(np.uint64)):
        keys -= keys.min()
        for shift in range(0, int(keys.max()).bit_length(), width):
            order = order[stable_order(keys[order] >> np.uint64(shift) & np.uint64((1 << width) - 1), width)]
    return order + start, times[order], late


def _hub_pieces(read: _Read, dtype: np.dtype, blocks: list[Span], engine: Engine) -> Iterator[Callable[[], _Piece]]:
    """One row that is too long for a block, through the sort on disk. That may use a cluster, so it reads a file."""
    assert engine.scratch
    writer, ends, late = ArrayWriter(engine.scratch, f"hub-{uuid.uuid4().hex}.npy", dtype), list[np.ndarray](), False
    for times, is_late in engine.map(lambda span: read(*span), blocks, local=True):
        writer.append(times)
        ends.append(_sort_keys(np.array([times.min(), times.max()])))
        late |= is_late
    copy, first, least = ArrayReader(Folder(engine.scratch), writer.close()), blocks[0][0], np.min(ends)
    budget, bits = BlockBudget(_BLOCKS * engine.block_bytes, _EDGE_BYTES), int(np.max(ends) - least).bit_length()
    sources = [Work(partial(_keyed, copy, first, least, span), budget.limit, "A block of times") for span in blocks]
    for task in sorted_pieces(sources, len(copy), max(bits, 1), 0, budget, engine):
        for each in task.blocks if isinstance(task, EqualKeys) else [task]:
            yield partial(_as_piece, each, late)


def _keyed(copy: ArrayReader, first: int, least: np.uint64, span: Span) -> Block:
    times = copy.read(span[0] - first, span[1] - first)
    return Block(_sort_keys(times) - least, {"edges": pack(np.arange(*span)), "times": pack(times)})


def _as_piece(task: Work, late: bool) -> _Piece:
    attributes = task().attributes
    return attributes["edges"].arrays["values"], attributes["times"].arrays["values"], late


@bare
def _accumulate(rows: np.ndarray, weights: np.ndarray, row: int, total: float) -> None:
    """Replace `weights` with their sums, going on from the `total` of `row` so far."""
    for at in range(len(rows)):
        if rows[at] != row:
            row, total = rows[at], 0.0
        if weights[at] > 0:
            total += max(weights[at], total * 2.0**-52)
        if not (weights[at] >= 0 and total < np.inf):
            total = np.nan
        weights[at] = total
