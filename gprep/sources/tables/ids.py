"""From the ids in a column to provisional codes: an integer id itself, or its code in an `IdSpace`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.errors import DataError
from gprep.format.manifest import MAX_COUNT, Column
from gprep.model.indexing import id_span, index_dtype
from gprep.model.packed import pack
from gprep.readers import cells
from gprep.readers.buffers import from_int64, from_strings
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table
from gprep.sources.tables.relabel.space import IdSpace
from gprep.sources.tables.sinks import Sink
from gprep.sources.tables.spec import TableSpec
from gprep.sources.tables.workbench import TEXT, Workbench, dense, to_packed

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


def are_strings(table: Table, position: int) -> bool:
    if table.headings[position].is_text:
        return True
    if table.headings[position].kind not in ("integer", "number", "empty"):
        raise DataError(f"{table.name}: {table.title(position)} holds neither integers nor strings, so it has no ids.")
    return False


class IdSink(Sink):
    """Without a `space`, ids are their own codes. With a `bound`, integer ids must lie below it."""

    def __init__(
        self, table: Table, position: int, spec: TableSpec, space: IdSpace | None, bound: Bound | None, bench: Workbench
    ) -> None:
        self.position, self.largest = position, -1
        self._table, self._space, self._bound, self._bench = table, space, bound, bench
        self._strings = space is not None and space.encoding == TEXT
        self.positions = (position,)
        self.spelled = self.positions if self._strings else ()
        # "NA" is an id, Namibia's for one, unless the user says otherwise.
        self._absent = ("", "\\N", *cells.ERROR_CELLS) if spec.na is None else ("", *spec.missing)
        self._writer = bench.writer(dense(np.int32))
        self._padded: str | None = None

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, int, str | None]:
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
        return codes.astype(index_dtype(largest + 1), copy=False), largest, self._first_padded(rows)

    def append(self, converted: tuple[np.ndarray, int, str | None]) -> None:
        codes, largest, padded = converted
        self.largest, self._padded = max(self.largest, largest), self._padded or padded
        if codes.dtype.itemsize > np.dtype(self._writer.encoding.dtype).itemsize:
            self._writer.retype(codes.dtype)
        self._writer.append(pack(codes))

    def close(self) -> Column:
        if self._padded:
            self._bench.warn(
                f"{self._table.name}: read the id {self._padded!r} as a number. If its zeros matter, pass --string-ids."
            )
        return self._writer.close()

    def _cells(self, rows: RowBlock) -> pa.Array:
        if not self._strings:
            return from_int64(self._integers(rows))
        ids = rows.columns[self.position].cast(pa.large_string())
        return ids.fill_null("") if ids.null_count else ids

    def _first_padded(self, rows: RowBlock) -> str | None:
        return None if self._strings else cells.first_padded(rows.columns[self.position])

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

    def __init__(self, table: Table, position: int, spec: TableSpec, space: IdSpace, bench: Workbench) -> None:
        super().__init__(table, position, spec, space, None, bench)
        self._writer, self._enlist = bench.writer(space.encoding), space.enlist

    def convert(self, rows: RowBlock) -> tuple[pa.Array, int, str | None]:
        ids = self._cells(rows)
        self._sound(rows, ids, np.arange(len(rows)))
        return ids, 0, self._first_padded(rows)

    def append(self, converted: tuple[pa.Array, int, str | None]) -> None:
        ids, _, padded = converted
        self._padded = self._padded or padded
        self._enlist(ids)
        self._writer.append(to_packed(ids))
