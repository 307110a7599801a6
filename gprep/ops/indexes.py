"""Indexes of the rows of a CSR matrix, with which a draw by time or by weight need not read its row.

An index is found by a digest of the arrays that it was made from, so one that a step has outdated is never used.
"""

import operator
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gprep.engine.engine import Engine, Work
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.edges import EdgeReader
from gprep.format.folder import Folder
from gprep.format.manifest import EdgeSet, Index, Manifest, NodeSet, Span
from gprep.format.manifest_io import digest_of
from gprep.format.reader import ArrayReader, bad_offsets, read_offsets
from gprep.format.writer import ArrayWriter
from gprep.model.indexing import index_dtype, owners, spans
from gprep.model.meaning import NO_TIME
from gprep.model.names import EdgeType, describe
from gprep.model.packed import blank, pack
from gprep.model.times import lacks_time
from gprep.ops.rows import take_rows
from gprep.progress import track

if TYPE_CHECKING:
    from gprep.ops.sorting.job import Block

# An edge's row, its source, its times and their sort keys, with the copies that a sort makes.
_EDGE_BYTES = 128
# So many blocks' worth of bytes are sorted at once.
_BLOCKS = 4
_SIGN = np.uint64(1 << 63)


class _Piece(NamedTuple):
    """Edges with their times. `late` says whether a source has made any of those later."""

    edges: np.ndarray
    times: np.ndarray
    late: bool


_Rows = Callable[[int, int], object]
_Read = Callable[[int, Span], _Piece]


def extremes(dtype: np.dtype) -> tuple[float, float]:
    """The times that stand in an index for "always" and "never"."""
    return (-np.inf, np.inf) if dtype.kind == "f" else (NO_TIME, np.iinfo(np.int64).max)


def edge_sets(manifest: Manifest, edge_type: EdgeType, time: str | None) -> list[EdgeSet]:
    """The graph's edges and, when sampling by the attribute that cut them, the history's, whose ids follow."""
    is_seen = manifest.history is not None and manifest.history.time == time
    later = [edges for edges in manifest.history_edges if is_seen and edges.type == edge_type and edges.count]
    return [manifest.edge_set(edge_type), *later]


def numbers_at(columns: Sequence[ColumnReader | ArrayReader], ids: np.ndarray) -> np.ndarray:
    """From columns of one number a row, laid end to end."""
    numbers, first = np.empty(len(ids), columns[0].dtype), 0
    for column in columns:
        own = np.flatnonzero((ids >= first) & (ids < first + len(column)))
        read = column.rows_at if isinstance(column, ColumnReader) else column.take
        numbers[own] = np.asarray(read(ids[own] - first)).reshape(-1)
        first += len(column)
    return numbers


@dataclass(frozen=True)
class TimeOrder:
    """Each row's edges in all the `parts`, by time and then by id.

    An edge's time is the later of its `own`, which has a column for each part, and its `source`'s. An edge whose own
    time is missing comes never, and a source whose time is missing has always been there.
    """

    parts: list[EdgeReader]
    own: list[ColumnReader]
    source: ColumnReader | None

    @classmethod
    def of(cls, folder: Folder, manifest: Manifest, edge_type: EdgeType, time: str | None) -> "TimeOrder | None":
        """None if the stored order serves, since there are neither times nor a history."""
        sets = edge_sets(manifest, edge_type, time)
        own, source = _numbers(folder, sets, time), _numbers(folder, [manifest.nodes[edge_type[0]]], time)
        if not (sum(edges.count for edges in sets) and (own or source or len(sets) > 1)):
            return None
        return cls([EdgeReader(folder, manifest, edges) for edges in sets], own, source[0] if source else None)

    @cached_property
    def key(self) -> str:
        sources = [self.source] if self.source else []
        return digest_of(["time", _digests(self.parts), _digests(self.own), _digests(sources)])

    @cached_property
    def dtype(self) -> np.dtype:
        floats = any(column is not None and column.dtype.kind == "f" for column in (*self.own, self.source))
        return np.dtype(np.float64 if floats else np.int64)

    def times_at(self, edges: np.ndarray) -> np.ndarray:
        own, source = numbers_at(self.own, edges) if self.own else None, None
        if self.source is not None:
            source = self.source.rows_at(numbers_at([part.arrays["indices"] for part in self.parts], edges))
        return self._later(len(edges), own, source)[0]

    def write(self, draft: Draft, engine: Engine) -> Index:
        count = sum(part.count for part in self.parts)
        read = partial(self._read, self._source_times(draft, engine))
        edges = _writer(draft, self.key, "edges", index_dtype(count))
        times, late = _writer(draft, self.key, "times", self.dtype), False
        with track(f"Indexing {describe(self.parts[0].type)} by time", count, " edges") as advance:
            for piece in engine.map(operator.call, self._pieces(read, engine), local=True):
                edges.append(piece.edges)
                times.append(piece.times)
                late |= piece.late
                advance(len(piece.edges))
        return Index(late=late, arrays={"edges": edges.close(), "times": times.close()})

    def _later(self, count: int, own: object, source: object) -> tuple[np.ndarray, bool]:
        """The edges' times, and whether a source has made any of them later."""
        always, never = extremes(self.dtype)
        born = np.full(count, always, self.dtype) if source is None else self._filled(source, always)
        if own is None:
            return born, False
        times = self._filled(own, never)
        return np.maximum(times, born), bool((born > times).any())

    def _filled(self, values: object, filler: float) -> np.ndarray:
        stored = np.asarray(values).reshape(-1)
        times = stored.astype(self.dtype)
        times[lacks_time(stored)] = filler
        return times

    def _read(self, source_times: list[_Rows], part: int, span: Span) -> _Piece:
        own = self.own[part].rows(*span) if self.own else None
        times, late = self._later(span[1] - span[0], own, source_times[part](*span) if source_times else None)
        return _Piece(np.arange(*span) + sum(earlier.count for earlier in self.parts[:part]), times, late)

    def _source_times(self, draft: Draft, engine: Engine) -> list[_Rows]:
        """For each part's edges: from the nodes' times in memory if they fit, and otherwise from a copy on disk."""
        if (column := self.source) is None:
            return []
        if len(column) * self.dtype.itemsize <= engine.budget // 4:
            times = np.asarray(column.rows(0, len(column)))
            return [partial(_at_sources, times, edges) for edges in self.parts]
        temporary, copies = draft.temporary(self.key), list[_Rows]()
        for part, edges in enumerate(self.parts):
            writer = temporary.column(edges.type, str(part), column.encoding)
            for span in spans(edges.count, engine.budget // _EDGE_BYTES):
                for rows in take_rows(column, edges.read(*span, ["src"])["src"], blank(column.encoding), engine):
                    writer.append(rows)
            copies.append(temporary.attribute(writer.close()).rows)
        return copies

    def _pieces(self, read: _Read, engine: Engine) -> Iterator[Callable[[], _Piece]]:
        step = _BLOCKS * engine.block_rows(_EDGE_BYTES)
        for offsets in _row_blocks(self.parts, step):
            if (offsets[:, -1] - offsets[:, 0]).sum() <= step:
                yield partial(_sorted_rows, read, offsets)
            else:
                ranges = enumerate(offsets.tolist())
                blocks = [partial(read, part, span) for part, (low, high) in ranges for span in spans(high, step, low)]
                yield from _hub_pieces(blocks, engine)


@dataclass(frozen=True)
class WeightSums:
    """The running sum of each row's weights, in `order` or else as stored. `weights` has a column for each part.

    It rises at every weight above 0, however small. From a weight that is negative or not finite on, it is NaN.
    """

    parts: list[EdgeReader]
    weights: list[ColumnReader]
    order: TimeOrder | None

    @classmethod
    def of(
        cls, folder: Folder, manifest: Manifest, edge_type: EdgeType, weight: str | None, order: TimeOrder | None = None
    ) -> "WeightSums | None":
        parts = order.parts if order else [EdgeReader(folder, manifest, manifest.edge_set(edge_type))]
        weights = _numbers(folder, [part.record for part in parts], weight)
        return cls(parts, weights, order) if sum(map(len, weights)) else None

    @cached_property
    def key(self) -> str:
        return digest_of(["weight", _digests(self.parts), _digests(self.weights), self.order and self.order.key])

    def write(self, draft: Draft, engine: Engine, ordered: np.ndarray | None = None) -> Index:
        """`ordered` has the edges in `order`."""
        from gprep.ops.row_sums import sum_in_rows

        count, step = sum(map(len, self.weights)), engine.block_rows(8)
        writer, total = _writer(draft, self.key, "sums", np.dtype(np.float64)), 0.0
        with track(f"Indexing {describe(self.parts[0].type)} by weight", count, " edges") as advance:
            for offsets in (block.sum(axis=0) for block in _row_blocks(self.parts, step)):
                for start, stop in spans(offsets[-1], step, offsets[0]):
                    if ordered is None:
                        sums = np.array(self.weights[0].rows(start, stop), np.float64).reshape(-1)
                    else:
                        sums = numbers_at(self.weights, ordered[start:stop]).astype(np.float64)
                    sum_in_rows(offsets.clip(start, stop) - start, sums, total if start > offsets[0] else 0.0)
                    writer.append(sums)
                    total = sums.item(-1)
                    advance(len(sums))
        return Index(arrays={"sums": writer.close()})


def _numbers(folder: Folder, owners: Sequence[EdgeSet | NodeSet], name: str | None) -> list[ColumnReader]:
    """Each one's attribute of this name, or none if it is not one number a row."""
    columns = [ColumnReader(folder, owner.attributes[name]) for owner in owners if name and name in owner.attributes]
    return columns if all(column.is_one_number for column in columns) else []


def _digests(readers: Sequence[EdgeReader | ColumnReader]) -> list[object]:
    arrays = [(name, reader.arrays[name]) for reader in readers for name in sorted(reader.arrays)]
    return [[name, array.dtype.name, [part.digest for part in array.parts]] for name, array in arrays]


def _writer(draft: Draft, key: str, name: str, dtype: np.dtype) -> ArrayWriter:
    return ArrayWriter(draft.folder, f"indexes/{key}.{name}.npy", dtype)


def _at_sources(values: np.ndarray, edges: EdgeReader, start: int, stop: int) -> np.ndarray:
    return values[edges.read(start, stop, ["src"])["src"]]


def _row_blocks(parts: list[EdgeReader], step: int) -> Iterator[np.ndarray]:
    """The offsets in each part of some rows that have at most `step` edges together, or of one row that has more."""
    num_rows = parts[0].sizes["dst"]
    for part in parts:
        indptr = part.arrays["indptr"]
        if (indptr.read(0, 1).item(), indptr.read(num_rows).item()) != (0, part.count):
            raise bad_offsets(indptr, part.count)
    for span in spans(num_rows, step):
        offsets = np.stack([read_offsets(part.arrays["indptr"], *span, part.count) for part in parts])
        totals, first = offsets.sum(axis=0), 0
        while totals[first] < totals[-1]:
            last = max(first + 1, int(totals.searchsorted(totals[first] + step, "right")) - 1)
            if totals[first] < totals[last]:
                yield offsets[:, first : last + 1]
            first = last


def _sort_keys(times: np.ndarray) -> np.ndarray:
    """Unsigned integers in the same order."""
    if times.dtype.kind != "f":
        return times.view(np.uint64) ^ _SIGN
    bits = (times + 0.0).view(np.uint64)  # The sum turns -0.0 into 0.0.
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _sorted_rows(read: _Read, offsets: np.ndarray) -> _Piece:
    """Whole rows, by stable sorts from the lowest bits of the time up to the row."""
    pieces = [read(part, (own.item(0), own.item(-1))) for part, own in enumerate(offsets)]
    if len(pieces) == 1 and _rises_in_rows(pieces[0].times, offsets[0]):
        return pieces[0]
    from gprep.ops.sorting.buckets import stable_order  # It loads Numba.

    edges, times = np.concatenate([piece.edges for piece in pieces]), np.concatenate([piece.times for piece in pieces])
    order, width = np.arange(len(times)), 64 - len(times).bit_length()
    for keys in (_sort_keys(times), np.concatenate([owners(own, 0, np.uint64) for own in offsets])):
        keys -= keys.min()
        for shift in range(0, int(keys.max()).bit_length(), width):
            order = order[stable_order(keys[order] >> np.uint64(shift) & np.uint64((1 << width) - 1), width)]
    return _Piece(edges[order], times[order], any(piece.late for piece in pieces))


def _rises_in_rows(times: np.ndarray, offsets: np.ndarray) -> bool:
    """As they do if a table's rows came in the order of time."""
    falls = np.append(times[1:] < times[:-1], False)
    falls[offsets - offsets[0] - 1] = False
    return not falls.any()


def _hub_pieces(blocks: Sequence[Callable[[], _Piece]], engine: Engine) -> Iterator[Callable[[], _Piece]]:
    """One row that is too long for a block, through the sort on disk. That may use a cluster, so it reads files."""
    from gprep.ops.sorting.buckets import BlockBudget, EqualKeys, sorted_pieces

    assert engine.scratch
    copies, ends, late = list[tuple[int, ArrayReader]](), list[np.ndarray](), False
    for piece in engine.map(operator.call, blocks, local=True):
        writer = ArrayWriter(engine.scratch, f"hub-{uuid.uuid4().hex}.npy", piece.times.dtype)
        writer.append(piece.times)
        copies.append((piece.edges.item(0), ArrayReader(Folder(engine.scratch), writer.close())))
        ends.append(_sort_keys(np.array([piece.times.min(), piece.times.max()])))
        late |= piece.late
    least, count = np.min(ends), sum(len(times) for _, times in copies)
    budget, bits = BlockBudget(_BLOCKS * engine.block_bytes, _EDGE_BYTES), int(np.max(ends) - least).bit_length()
    sources = [Work(partial(_keyed, *copy, least), budget.limit, "A block of times") for copy in copies]
    for task in sorted_pieces(sources, count, max(bits, 1), 0, budget, engine):
        for each in task.blocks if isinstance(task, EqualKeys) else [task]:
            yield partial(_as_piece, each, late)


def _keyed(first: int, copy: ArrayReader, least: np.uint64) -> "Block":
    from gprep.ops.sorting.job import Block

    times = copy.read()
    return Block(_sort_keys(times) - least, {"edges": pack(first + np.arange(len(times))), "times": pack(times)})


def _as_piece(task: Work, late: bool) -> _Piece:
    attributes = task().attributes
    return _Piece(attributes["edges"].arrays["values"], attributes["times"].arrays["values"], late)
