"""New edges among old ones that are sorted. The old ones are copied in runs, and never sorted again.

Only those that join the same nodes as a new edge are looked at, by the code that `dedup` and `csr` finish with.
"""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from msgspec import structs

from gprep.columns.conform import widened
from gprep.engine.engine import Engine, Work
from gprep.engine.jit import bare
from gprep.errors import DataError
from gprep.format.column import row_blocks
from gprep.format.draft import Draft
from gprep.format.edges import EdgeReader, find_owner
from gprep.format.manifest import EdgeSet, Span
from gprep.format.reader import read_offsets
from gprep.model.indexing import expand_ranges, offsets_of
from gprep.model.names import IS_REVERSE, describe
from gprep.model.packed import Packed, concat, pack
from gprep.ops.choosing import title
from gprep.ops.sorted_copy import EdgeTable
from gprep.ops.sorting.buckets import Sorted
from gprep.ops.sorting.equality import differing
from gprep.ops.sorting.job import Block, Job
from gprep.ops.sorting.kernels import U, combine, mark_new
from gprep.ops.sorting.merge import Piece, finish
from gprep.ops.sorting.sort import write_pieces
from gprep.progress import track
from gprep.units import counted

# An old edge's column and its marks, and with attributes its place. A new one also has keys, and goes through a sort.
_OLD_BYTES, _PLACE_BYTES, _NEW_BYTES = 8, 16, 32
# A piece holds its edges as they were read, joined, and in their new order.
_COPIES = 4
_READ_AT_ONCE = 1 << 12


@dataclass(frozen=True)
class Merge:
    """`job` has the new edges, sorted along the same rows as the `old` ones, and the rules for duplicates.

    `inexact` says why, for the attributes whose merged value cannot be worked out from the stored one. An old self-loop
    with the values `fill` was added by `dedup`, and gives way to a new one.
    """

    old: EdgeTable
    job: Job
    inexact: Mapping[str, str]
    fill: Mapping[str, Packed] | None = None

    def write(self, draft: Draft, engine: Engine) -> EdgeSet:
        old, most = self.old.edges.record, self.old.edges.count + self.job.edges.count
        assert old.order is not None
        with track(f"Merging {describe(old.type)}", most, " edges") as advance:

            def pieces() -> Iterator[Piece]:
                for piece in engine.map(operator.call, self._tasks(engine)):
                    advance(len(piece.columns))
                    yield piece

            result = write_pieces(self.job, engine.own(pieces()), most, draft, engine)
        for name, count in sorted(result.tally.disagreed.items()):
            draft.warnings.append(
                f"{counted(count, 'new edge')} repeated an old one with another {name!r}, which was left out."
            )
        new = result.edges
        order = structs.replace(old.order, distinct=old.order.distinct and result.tally.groups == new.count)
        return structs.replace(
            old, count=new.count, ptr=new.ptr, order=order, arrays=new.arrays, attributes=new.attributes
        )

    def _tasks(self, engine: Engine) -> Iterator[Work[Piece]]:
        """Both sides are cut at the same pairs of nodes, so that parallel edges stay together."""
        old_bytes = _OLD_BYTES + _PLACE_BYTES * bool(self.old.attributes)
        sides = ((self.old, old_bytes), (EdgeTable(self.job.edges, self.job.attributes), _NEW_BYTES))
        pairs = {
            _pair_at(table.edges, start)
            for table, overhead in sides
            for start, _ in row_blocks(table.attributes.values(), table.edges.count, engine.block_bytes, overhead)
        }
        cuts = [[*(_first_from(table.edges, *pair) for pair in sorted(pairs)), table.edges.count] for table, _ in sides]
        for both in zip(*map(pairwise, cuts), strict=True):
            nbytes = sum(
                (stop - start) * overhead + sum(column.nbytes(start, stop) for column in table.attributes.values())
                for (table, overhead), (start, stop) in zip(sides, both, strict=True)
            )
            yield Work(partial(self._piece, *both), _COPIES * nbytes, "The edges between two nodes")

    def _piece(self, old_span: Span, new_span: Span) -> Piece:
        job, (first, offsets) = self.job, _rows_of(self.old.edges, *old_span)
        columns = self.old.edges.arrays["indices"].read(*old_span)
        attributes = {
            name: widened(self.old.attributes[name].read(*old_span), encoding, f"the {title(job.edges.type, name)}")
            for name, encoding in job.encodings.items()
        }
        new = job.stored(*new_span)
        pairs = new.keys[mark_new(new.keys, np.zeros(1, np.int64), 0)]
        rows, wanted = self._ends(pairs)
        # For each pair of nodes that gains edges, the range of the old edges that it has.
        starts, stops = (offsets[(rows - first + end).clip(0, len(offsets) - 1)] for end in (0, 1))
        _narrow_to(columns, wanted, starts, stops)
        touched, _ = expand_ranges(starts, stops)
        met = Block(pairs.repeat(stops - starts), {name: values.take(touched) for name, values in attributes.items()})
        merged = self._finished(met, new)

        lengths = np.diff(merged.starts, append=len(merged.columns))
        keys = combine(merged.rows.repeat(lengths), merged.columns, job.row_shift, 0, 0)
        ends = keys.searchsorted(pairs, "right")

        def spliced(old: np.ndarray, added: np.ndarray) -> np.ndarray:
            values = np.empty(len(old) - len(touched) + len(added), added.dtype)
            _splice(old, starts, stops, added, ends, values)
            return values

        if attributes:
            order = spliced(np.arange(len(columns)), len(columns) + np.arange(len(keys)))
            attributes = {name: concat([old, merged.attributes[name]]).take(order) for name, old in attributes.items()}
        old_rows = first + np.arange(len(offsets) - 1)
        filled, sizes = _sums_by_row((old_rows, np.diff(offsets)), (rows, starts - stops), (merged.rows, lengths))
        tally = replace(merged.tally, groups=merged.tally.groups + len(columns) - len(touched))
        return Piece(filled, offsets_of(sizes)[:-1], spliced(columns, merged.columns), attributes, tally)

    def _ends(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys, shift = keys.astype(np.uint64), np.uint64(self.job.row_shift)
        return (keys >> shift).astype(np.int64), (keys & ((np.uint64(1) << shift) - np.uint64(1))).astype(np.int64)

    def _finished(self, old: Block, new: Block) -> Piece:
        """The edges of some pairs of nodes, in order and without duplicates. Old ones come before new ones."""
        job, old = self.job, self._without_added_loops(old)
        both = Block(
            np.concatenate([old.keys, new.keys]),
            {name: concat([old.attributes[name], values]) for name, values in new.attributes.items()},
        )
        both = both.take(both.keys.argsort(kind="stable"))
        has_marks = IS_REVERSE in (job.rules or ())
        attributes = self._toggled(both.attributes, *self._ends(both.keys)) if has_marks else both.attributes
        piece = finish(job, Sorted(both.keys, np.array([0, len(both.keys)]), np.zeros(1, np.uint64), attributes))
        if self.inexact and len(piece.columns) < len(both.keys):
            name, reason = next(iter(self.inexact.items()))
            raise DataError(
                f"A new edge repeats an old one, but the {title(job.edges.type, name)} {reason}, so their values "
                "cannot be merged. Append before that step, or prepare all the files together."
            )
        if not has_marks:
            return piece
        rows = piece.rows.repeat(np.diff(piece.starts, append=len(piece.columns)))
        return replace(piece, attributes=self._toggled(piece.attributes, rows, piece.columns))

    def _toggled(self, attributes: dict[str, Packed], rows: np.ndarray, columns: np.ndarray) -> dict[str, Packed]:
        """Between the marks of reverses and the way that each event ran, which both its directions agree in."""
        marks = attributes[IS_REVERSE].arrays["values"] ^ self.job.runs_down(rows, columns)
        return attributes | {IS_REVERSE: pack(marks)}

    def _without_added_loops(self, old: Block) -> Block:
        if self.fill is None:
            return old
        rows, columns = self._ends(old.keys)
        stays, last = rows != columns, np.full(len(rows), len(rows))
        for name, values in old.attributes.items():
            stays |= differing(concat([values, self.fill[name]]), np.arange(len(rows)), last)
        return old.take(np.flatnonzero(stays))


def _pair_at(edges: EdgeReader, position: int) -> tuple[int, int]:
    return find_owner(edges.arrays["indptr"], position), edges.arrays["indices"].read(position, position + 1).item()


def _first_from(edges: EdgeReader, row: int, column: int) -> int:
    """The position of the first edge that is not before this pair, by bisection on disk."""
    indptr, indices = edges.arrays["indptr"], edges.arrays["indices"]
    if row >= len(indptr) - 1:
        return edges.count
    start, stop = read_offsets(indptr, row, row + 1, edges.count).tolist()
    while stop - start > _READ_AT_ONCE:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if indices.read(middle, middle + 1).item() < column else (start, middle)
    return start + int(indices.read(start, stop).searchsorted(column))


def _rows_of(edges: EdgeReader, start: int, stop: int) -> tuple[int, np.ndarray]:
    """The first row of the edges [start, stop), and the offsets among them of that row and the later ones."""
    if start == stop:
        return 0, np.zeros(1, np.int64)
    indptr = edges.arrays["indptr"]
    first, last = find_owner(indptr, start), find_owner(indptr, stop - 1)
    return first, read_offsets(indptr, first, last + 1, edges.count).clip(start, stop) - start


def _sums_by_row(*counts: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """From rows with a count for each, the rows whose total is not zero, and those totals."""
    rows, sizes = (np.concatenate(arrays) for arrays in zip(*counts, strict=True))
    first = rows.min()
    totals = np.bincount(rows - first, sizes).astype(np.int64)
    filled = np.flatnonzero(totals)
    return first + filled, totals[filled]


@bare
def _splice(
    old: np.ndarray, starts: np.ndarray, stops: np.ndarray, added: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> None:
    """`old`, with each range replaced by the next run of `added`. Unsigned indices let the copies be vectorised."""
    source, other, target = U(0), U(0), U(0)
    for pair in range(len(starts) + 1):
        count = U(starts[pair] if pair < len(starts) else len(old)) - source
        for i in range(count):
            out[target + i] = old[source + i]
        target += count
        if pair < len(starts):
            count = U(ends[pair]) - other
            for i in range(count):
                out[target + i] = added[other + i]
            source, other, target = U(stops[pair]), other + count, target + count


@bare
def _narrow_to(columns: np.ndarray, wanted: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
    """Narrow each range of sorted `columns` to those that equal its `wanted` one, or to where that would be."""
    for i in range(len(wanted)):
        low, high = starts[i], stops[i]
        while low < high:
            middle = (low + high) // 2
            if columns[middle] < wanted[i]:
                low = middle + 1
            else:
                high = middle
        while high < stops[i] and columns[high] == wanted[i]:
            high += 1
        starts[i], stops[i] = low, high
