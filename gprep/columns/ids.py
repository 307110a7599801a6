"""From the ids in a column to provisional codes: an integer id itself, or its code in an `IdSpace`."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.columns.context import Context, Misread, dense
from gprep.columns.relabel.space import IdSpace
from gprep.columns.sinks import Sink
from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.manifest import MAX_COUNT, Column
from gprep.model.indexing import id_span, index_dtype
from gprep.model.packed import TEXT, pack
from gprep.readers import cells
from gprep.readers.buffers import from_int64, from_strings, to_packed
from gprep.readers.problems import quoted
from gprep.readers.table import Reading, RowBlock, Table, Wanted
from gprep.readers.text.options import TextOptions

_NONE = np.empty(0, np.int64)


class Bound(NamedTuple):
    """A stated number of nodes, and what stated it."""

    limit: int
    origin: str

    def objection(self, node: int) -> str:
        if node < 0:
            return f"node {node} is negative. Correct it, or pass --relabel."
        if not self.origin:
            return f"node {node} is too large to count nodes up to. Pass --relabel."
        return f"node {node} does not exist; {self.origin} gives {self.limit:,} nodes ({id_span(self.limit)})."


UNBOUNDED = Bound(MAX_COUNT, "")


def are_strings(table: Table, position: int, context: Context) -> bool:
    if table.is_empty:
        return False
    if table.headings[position].is_text or context.was_misread(table, position):
        return True
    if table.headings[position].kind not in ("integer", "number", "empty"):
        raise DataError(f"{table.name}: {table.title(position)} holds neither integers nor strings, so it has no ids.")
    return False


class IdSink(Sink):
    """Without a `space`, ids are their own codes. With a `bound`, integer ids must lie below it.

    07 and 7 are two ids, so one with a leading zero makes all strings, unless a stated bound makes them positions.
    """

    def __init__(
        self,
        table: Table,
        position: int,
        options: TextOptions,
        space: IdSpace | None,
        bound: Bound | None,
        context: Context,
    ) -> None:
        self.position, self.largest = position, -1
        self._table, self._space, self._bound, self._context = table, space, bound, context
        self._strings = space is not None and space.encoding == TEXT
        self.positions = (position,)
        self.spelled = self.positions if self._strings else ()
        self._absent = ("", *options.nulls)
        self._writer = context.writer(dense(np.int32))

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, int]:
        if self._space is None:
            codes = self._integers(rows)
        else:
            ids = self._cells(rows)
            codes = self._space.find(ids)
            # A bad id is never added, so only those that were not found need to be checked.
            if (new := np.flatnonzero(codes < 0)).size:
                new = self._sound(rows, ids, new)
                codes[new] = self._space.add(ids.take(from_int64(new)))
        largest = int(codes.max())
        return codes.astype(index_dtype(largest + 1), copy=False), largest

    def append(self, converted: tuple[np.ndarray, int]) -> None:
        codes, largest = converted
        self.largest = max(self.largest, largest)
        if codes.dtype.itemsize > np.dtype(self._writer.encoding.dtype).itemsize:
            self._writer.retype(codes.dtype)
        self._writer.append(pack(codes))

    def close(self) -> Column:
        return self._writer.close()

    def _cells(self, rows: RowBlock) -> pa.Array:
        if not self._strings:
            return from_int64(self._integers(rows))
        ids = rows.columns[self.position].cast(pa.large_string())
        return ids.fill_null("") if ids.null_count else ids

    def _check_padding(self, rows: RowBlock) -> None:
        padded = cells.first_padded(rows.columns[self.position])
        if padded is None or (self._bound and self._bound.origin):
            return
        if not self._context.was_misread(self._table, self.position):
            raise Misread(self._table, self.position)
        raise DataError(
            f"{rows.origin.name}: the id {padded!r} has a leading zero, which makes it a string, but the dataset's ids "
            "are integers. Remove the zeros, or import the dataset again with `gprep import --string-ids`."
        )

    def _sound(self, rows: RowBlock, ids: pa.Array, indices: np.ndarray) -> np.ndarray:
        """Those of `indices` that hold a good id. The others are reported."""
        if not self._strings:
            return indices
        ids = ids.take(from_int64(indices))
        absent = pc.is_in(ids, from_strings(self._absent))
        if absent.true_count:
            self._report_missing(rows, indices[np.flatnonzero(absent)])
            return indices[np.flatnonzero(pc.invert(absent))]
        if rows.origin.unit == "line" and (to_packed(ids).arrays["bytes"] == ord("\n")).any():
            broken = np.flatnonzero(pc.match_substring(ids, "\n"))
            message = f"the id {quoted(ids[int(broken[0])].as_py())} runs over several lines. Is a quote left open?"
            rows.report("such ids", indices[broken], message)
            return np.delete(indices, broken)
        return indices

    def _integers(self, rows: RowBlock) -> np.ndarray:
        column, absent = rows.columns[self.position], _NONE
        if cells.kind_of_type(column.type) == "text":
            self._check_padding(rows)
            column = pc.if_else(pc.is_in(column, pa.array(self._absent, column.type)), None, column)
        if column.null_count or pa.types.is_floating(column.type):
            absent = np.flatnonzero(column.is_null(nan_is_null=True))
        if absent.size:
            self._report_missing(rows, absent)
        ids, wrong = cells.integers(column)
        if (wrong := np.setdiff1d(wrong, absent) if wrong.size else wrong).size:
            cell = column[int(wrong[0])].as_py()
            message = (
                f"{quoted(cell)} in {rows.title(self.position)} is not an exact 64-bit integer. "
                f"Correct it, or pass --string-ids if the ids are names.{cells.grouping_advice(cell)}"
            )
            rows.report("ids that are not integers", wrong, message)
        if self._bound and ids.view(np.uint64).max() >= self._bound.limit:  # Seen as unsigned, a negative id is huge.
            for kind, outside in (("negative ids", ids < 0), ("ids out of range", ids >= self._bound.limit)):
                if (found := np.setdiff1d(np.flatnonzero(outside), np.union1d(absent, wrong))).size:
                    rows.report(kind, found, self._bound.objection(ids[found[0]]))
        return ids

    def _report_missing(self, rows: RowBlock, indices: np.ndarray) -> None:
        rows.report("missing ids", indices, f"the id in {rows.title(self.position)} is missing.")


class ListSink(IdSink):
    """The ids of a table that lists the nodes in their order. Its column holds the ids themselves."""

    def __init__(self, table: Table, position: int, options: TextOptions, space: IdSpace, context: Context) -> None:
        super().__init__(table, position, options, space, None, context)
        self._writer, self._enlist = context.writer(space.encoding), space.enlist

    def convert(self, rows: RowBlock) -> pa.Array:
        ids = self._cells(rows)
        self._sound(rows, ids, np.arange(len(rows)))
        return ids

    def append(self, converted: pa.Array) -> None:
        self._enlist(converted)
        self._writer.append(to_packed(converted))


class RowsWithIds(Table):
    """A table without the rows that lack an id in one of the columns `ends`. `dropped` counts those."""

    def __init__(self, table: Table, ends: tuple[int, int], options: TextOptions) -> None:
        super().__init__(table.name, table.unit, table.headings)
        self._table, self._ends, self._nulls, self.is_empty = table, ends, options.nulls, table.is_empty
        self._counts: list[int] = []

    @property
    def dropped(self) -> int:
        return sum(self._counts)

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        self._counts = []
        for read in self._table.readings(engine, Wanted({*wanted.columns, *self._ends}, wanted.spelled)):
            yield partial(self._filtered, read)

    def lone_sources(self) -> list[Table]:
        return self._table.lone_sources()

    def check(self) -> None:
        self._table.check()

    def _filtered(self, read: Reading) -> RowBlock:
        rows = read()
        absent = np.zeros(len(rows), bool)
        for ids in (rows.columns[position] for position in self._ends):
            ids = cells.without_missing(ids, self._nulls) if cells.kind_of_type(ids.type) == "text" else ids
            absent |= ids.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        if not absent.any():
            return rows
        self._counts.append(int(absent.sum()))
        columns = [None if column is None else column.filter(~absent) for column in rows.columns]
        return RowBlock(rows.origin, rows.headings, columns, rows.at(np.flatnonzero(~absent)))
