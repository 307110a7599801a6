"""An attribute's old rows and new ones, in one column."""

from collections.abc import Iterator, Mapping
from itertools import chain, pairwise

import numpy as np

from gprep.columns.attributes import FEAT
from gprep.columns.conform import Common, Conformer, decides_nothing, raw_encoding, widened
from gprep.columns.context import NO_CODE, Context, filler, with_gaps
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Column
from gprep.format.snapshot import Snapshot
from gprep.ingest.conform import OWN_MARKS, is_optional
from gprep.model.indexing import spans
from gprep.model.names import ORIGINAL_ID, Group
from gprep.model.packed import Encoding, Packed, concat, pack
from gprep.model.scaling import Rescaler
from gprep.ops.choosing import domain, title
from gprep.ops.rows import repeat_row
from gprep.steps.like.fitted import fitted

_FILLERS = "NaN for a number, zeros in feat, -1 for a category, no time, and empty text"
# A block is read, joined to the new rows, and put in order.
_COPIES = 3


class Joiner:
    """Brings the new rows of a dataset's attributes into the form of the old, and joins the two."""

    def __init__(self, snapshot: Snapshot, context: Context) -> None:
        self._snapshot, self._context = snapshot, context
        self.conformer = Conformer(context)

    def stored(self, group: Group) -> dict[str, ColumnReader]:
        """The old attributes, apart from hops, which are computed and not appended."""
        columns: Mapping[str, ColumnReader] = self._snapshot.columns.get(group, {})
        return {name: column for name, column in columns.items() if column.encoding.propagation is None}

    def conformed(self, group: Group, columns: dict[str, Column]) -> dict[str, Column]:
        """Temporary columns of raw rows, with the old ones' columns and codes."""
        old, reader = self.stored(group), self._context.reader
        hops = self._snapshot.columns.get(group, {}).keys() - old.keys()
        return {
            name: (self.conformer(group, name, reader(column), old[name]) if name in old else None) or column
            for name, column in columns.items()
            if name not in hops
        }

    def fitted(self, group: Group, name: str, raw: ColumnReader) -> ColumnReader:
        column = fitted(group, name, raw, self._snapshot.manifest, self._context)
        return raw if column is None else self._context.reader(column)

    def encoding(
        self, group: Group, name: str, old: ColumnReader | None, new: ColumnReader | None, gaps: bool
    ) -> Encoding:
        """What holds the rows of both and, if there are `gaps`, the row that stands for none."""
        sides = [side for side in (old, new) if side is not None]
        if len(sides) == 2 and decides_nothing(sides[0]):
            del sides[0]
        gaps = gaps and name not in OWN_MARKS
        first, *others = (with_gaps(name, side, self._context) if gaps else side.encoding for side in sides)
        if others and first.categories and others[0].categories:  # The new names begin with the old ones.
            return first._replace(categories=max(first.categories, others[0].categories, key=len))
        return Common(first, others[0], f"the {title(group, name)}", self._context).encoding if others else first

    def raw_gaps(self, group: Group, name: str, count: int) -> Column:
        """A temporary column for new rows that lack an old attribute."""
        stored = self.encoding(group, name, self.stored(group)[name], None, gaps=True)
        row = _raw_gap(name, stored)
        return self._context.store(repeat_row(row, count, self._context.engine), row.encoding)

    def with_room_for_gaps(self, group: Group, name: str, column: Column) -> Column:
        reader = self._context.reader(column)
        encoding = with_gaps(name, reader, self._context)
        return self._context.store(self.blocks(group, name, reader, len(reader), encoding), encoding)

    def gap(self, name: str, encoding: Encoding) -> Packed:
        """The row of a node or an edge that was given none, scaled and cast like any other."""
        return widened(Rescaler(encoding.scalings, encoding.cast)(_raw_gap(name, encoding), str), encoding, name)

    def warn_of_gaps(self, group: Group, lacking: list[str], extra: list[str]) -> None:
        what = f"{domain(group)}s"
        if lacking := [name for name in lacking if not is_optional(name)]:
            self._context.warn(f"The new {what} have no {', '.join(lacking)}, and get {_FILLERS}.")
        if extra := [name for name in extra if not is_optional(name)]:
            self._context.warn(f"The old {what} have no {', '.join(extra)}, and get {_FILLERS}.")

    def blocks(
        self, group: Group, name: str, column: ColumnReader | None, count: int, encoding: Encoding
    ) -> Iterator[Packed]:
        """All its `count` rows in this encoding. Without a column, they are gaps."""
        if column is None or not count:
            return repeat_row(self.gap(name, encoding), count, self._context.engine) if count else iter(())
        return (widened(rows, encoding, f"the {title(group, name)}") for rows in self._context.blocks(column))

    def followed(
        self, group: Group, name: str, old: tuple[ColumnReader | None, int], new: tuple[ColumnReader | None, int]
    ) -> tuple[Encoding, Iterator[Packed]]:
        """The old rows and then the new. Each side is its column, or None, and its number of rows."""
        gaps = any(column is None and count for column, count in (old, new))
        encoding = self.encoding(group, name, old[0], new[0], gaps)
        return encoding, chain(*(self.blocks(group, name, *side, encoding) for side in (old, new)))

    def updated(
        self, group: str, name: str, old: ColumnReader | None, new: ColumnReader, numbers: np.ndarray, count: int
    ) -> tuple[Encoding, Iterator[Packed]]:
        """`count` rows: the new ones at the ascending `numbers`, and elsewhere the old ones or gaps."""
        before, limit = 0 if old is None else len(old), self._context.engine.block_bytes / _COPIES
        gaps = np.count_nonzero(numbers >= before) < count - before
        encoding, where = self.encoding(group, name, old, new, bool(gaps)), f"the {title(group, name)}"
        cuts = {0, count, before, *(start for start, _ in spans(count, int(limit / (16 + new.row_bytes)) + 1, before))}
        cuts.update(int(numbers[start]) for start, _ in row_blocks([new], len(new), limit, 16))
        cuts.update(start for start, _ in row_blocks([old] if old else [], before, limit, 16))

        def block(span: tuple[int, int]) -> Packed:
            (start, stop), (first, last) = span, numbers.searchsorted(span).tolist()
            given = widened(new.read(first, last), encoding, where)
            if old is not None and stop <= before:
                rest, order = widened(old.read(start, stop), encoding, where), np.arange(stop - start)
            elif last - first < stop - start:
                rest, order = self.gap(name, encoding), np.zeros(stop - start, np.int64)
            else:
                return given
            if first == last and stop <= before:
                return rest
            order[numbers[first:last] - start] = len(rest) + np.arange(last - first)
            return concat([rest, given]).take(order)

        return encoding, self._context.engine.map(block, pairwise(sorted(cuts)), local=True)


def _raw_gap(name: str, stored: Encoding) -> Packed:
    if name == ORIGINAL_ID and not stored.ragged:
        return widened(pack(np.full((1, *stored.shape), NO_CODE)), stored, name)  # As `dedup` gives the edges it adds.
    raw = raw_encoding(stored, Encoding("dense", "float32"))
    return filler(name, raw, 0 if name == FEAT or stored.kind == "int8" else np.nan)
