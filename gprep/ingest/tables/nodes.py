"""The nodes of one type: which there are, the number of each, and its row in their table."""

from itertools import chain

import numpy as np
import pyarrow as pa

from gprep.columns.attributes import FEAT
from gprep.columns.context import Context, dense, filler
from gprep.columns.ids import UNBOUNDED, Bound, IdSink, ListSink
from gprep.columns.relabel.space import IdSpace
from gprep.errors import DataError
from gprep.format.column import ColumnReader
from gprep.format.manifest import Column
from gprep.ingest.tables import roles
from gprep.ingest.tables.keyed import KeyedTable, repeats_among
from gprep.ingest.tables.spec import TableSpec
from gprep.model.indexing import index_dtype
from gprep.model.names import ORIGINAL_ID
from gprep.model.packed import TEXT
from gprep.ops.lookup import NOT_FOUND, find_rows
from gprep.readers.buffers import to_arrow, to_packed
from gprep.readers.problems import quoted
from gprep.readers.table import Table
from gprep.readers.text.header import word


class NodeIndex:
    """Use it in this order: `inherit`, `read_table`, `sink` for each column that names these nodes, and `settle`.

    Without a `space`, integer ids are the numbers. Node `i` has the row `rows[i]` of the table and of attached
    arrays, or none if that is -1 or `rows` is too short; without `rows`, it has row `i`. `ids` are the original ids.
    """

    def __init__(self, context: Context, space: IdSpace | None, table: KeyedTable | None, noun: str = "node") -> None:
        self.space, self.table, self.noun = space, table, noun
        self.bound: Bound | None = None
        self.rows: np.ndarray | None = None
        self.ids: Column | None = None
        self.count = self.inherited = self.added = 0
        self.old_types: dict[str, int] = {}
        """If a column of types divides these nodes, how many of the inherited ones each type has."""
        self._context, self._listed = context, 0
        self._sinks: list[IdSink] = []

    @property
    def strings(self) -> bool:
        return self.space is not None and self.space.encoding == TEXT

    def inherit(self, count: int, ids: ColumnReader | None) -> None:
        """Begin with the nodes of a dataset, which keep their numbers."""
        self.count = self.inherited = self._listed = count
        if self.space is not None and ids is not None:
            self._enlist(ids)
            self._check_distinct()

    def read_table(self) -> None:
        """The nodes are those of the table: in its order if they are relabelled, and otherwise by id."""
        if (table := self.table) is None:
            return
        if not table.has_id:
            table.read([])
            self.count += table.count
            if self.inherited:
                self.place(np.arange(self.inherited, self.count))
        elif self.space is None or self.inherited:
            numbers = self.join()
            self.count = max(self.inherited, self.bound.limit if self.bound else int(numbers.max(initial=-1)) + 1)
            if 2 * len(numbers) < self.count - self.inherited:
                raise DataError(
                    f"{table.table.name} has rows for only {len(numbers):,} of the ids 0 to {self.count - 1}. "
                    "Pass --relabel."
                )
            self.place(numbers)
            if self.space is not None and self.ids is not None:
                self.space = self.space.renewed()
                self._enlist(self._context.reader(self.ids))
        else:
            table.read([sink := ListSink(table.table, table.id, table.spec, self.space, self._context)])
            self.ids, self.count = sink.close(), table.count
            self._check_distinct()
            self._check_last_row(self.ids)
        self._listed = self.count

    def join(self) -> np.ndarray:
        """Read the table, and give the number of each row's node. New ids come after the inherited ones."""
        assert self.table is not None
        self.table.read([sink := self.sink(self.table.table, self.table.id, self.table.spec)])
        self._finish(keep_new=True)
        numbers = self._context.values(self.numbered(sink.close()))
        if (repeats := repeats_among(numbers)).count:
            self.table.refuse_repeats(repeats, self.noun)
        return numbers

    def place(self, numbers: np.ndarray) -> None:
        """Note that these nodes have the table's rows, as far as they exist."""
        rows, exist = np.full(self.count, -1, index_dtype(len(numbers))), numbers < self.count
        rows[numbers[exist]] = np.flatnonzero(exist)
        in_order = len(numbers) == self.count and (rows == np.arange(self.count)).all()
        self.rows = None if in_order else rows

    def sink(self, table: Table, position: int, spec: TableSpec) -> IdSink:
        bound = self.bound or (UNBOUNDED if self.space is None else None)
        self._sinks.append(IdSink(table, position, spec, self.space, bound, self._context))
        return self._sinks[-1]

    def settle(self, add: bool) -> None:
        """Count the nodes. With `add`, those that only an edge names are among them."""
        self._finish(keep_new=add)
        if self.space is not None:
            self.count = self.space.count if add else self._listed
        elif self.bound:
            self.count = self.bound.limit
        elif add:
            self.count = max([self.count, *(sink.largest + 1 for sink in self._sinks)])
        self.added = self.count - self._listed
        if self.space is not None and self.bound and self.ids is not None:
            self.rows = self._context.values(self.ids)  # Arrays have a row for each id, used or not.

    def numbered(self, codes: Column) -> Column:
        """A column of codes as one of numbers, which are `count` or more for some unknown nodes."""
        if self.space is None:
            return codes
        return self._context.map_values(codes, self.space.numbers, dense(index_dtype(self.space.count)))

    def unknown(self, numbers: np.ndarray) -> np.ndarray:
        """Which of these nodes are neither inherited nor in the table."""
        unknown = numbers >= self._listed
        if self.space is None and self.rows is not None and len(self.rows):
            unknown |= (numbers >= self.inherited) & (self.rows.take(numbers, mode="clip") < 0)
        return unknown

    def arranged(self, columns: dict[str, Column], number: float = 0) -> dict[str, Column]:
        """Columns in the order of the table, put in that of the nodes. `number` is the float for one without a row."""
        return {
            name: self._context.take_rows(column, self.rows, self.count, filler(name, column.encoding, number))
            for name, column in columns.items()
        }

    def where(self, mask: np.ndarray) -> np.ndarray:
        """The nodes whose rows are in `mask`, in ascending order."""
        return np.flatnonzero(mask if self.rows is None else np.append(mask, False)[self.rows])

    def look_up(self, ids: np.ndarray, file: str) -> np.ndarray:
        """The numbers of the nodes with these ids, which `file` lists."""
        if ids.dtype == object and not self.strings:
            raise DataError(f"{file} lists strings, but the ids of the {self.noun}s are integers.")
        if self.ids is None:
            numbers = np.where((ids < self.count) & (ids >= 0), ids, -1)
            if self.table is not None and self.rows is not None and not self.inherited and not self.added:
                numbers[self.unknown(numbers)] = -1
        else:
            numbers = find_rows(pa.array(ids), self._context.reader(self.ids), self._context.engine.block_bytes)
            numbers[numbers >= self.count] = NOT_FOUND
        if (numbers < 0).any():
            node = ids[numbers < 0].tolist()[0]
            if self.ids is None and not 0 <= node < self.count:
                raise DataError(f"{file}: {(self.bound or Bound(self.count, 'the graph')).objection(node)}")
            raise DataError(
                f"{file}: node {quoted(node)} is not in {self.table.table.name if self.table else 'the graph'}."
            )
        return numbers.astype(np.int64)

    def _enlist(self, ids: ColumnReader) -> None:
        assert self.space is not None
        writer = self._context.writer(self.space.encoding)
        for rows in self._context.blocks(ids):
            self.space.enlist(to_arrow(rows))
            writer.append(rows)
        self.ids = writer.close()

    def _finish(self, keep_new: bool) -> None:
        if self.space is None:
            return
        new = map(to_packed, self.space.finish())
        if keep_new:
            listed = () if self.ids is None else self._context.blocks(self._context.reader(self.ids))
            self.ids = self._context.store(chain(listed, new), self.space.encoding)
        for _ in new:
            pass
        self._check_distinct()

    def _check_distinct(self) -> None:
        if self.space is None or not self.space.repeats.count:
            return
        if self.inherited or self.table is None:
            raise DataError(f"The dataset's {ORIGINAL_ID} repeats an id, so it does not tell its {self.noun}s apart.")
        self.table.refuse_repeats(self.space.repeats, self.noun)

    def _check_last_row(self, ids: Column) -> None:
        if self.table is not None and self.strings and self.count:
            last = np.asarray(self._context.reader(ids).rows(self.count - 1, self.count))[0]
            if word(last) in roles.TOTALS and self._last_row_has_sums(self.table):
                raise DataError(f"{self.table.table.name}: the last row, {quoted(last)}, has sums. Remove it.")

    def _last_row_has_sums(self, table: KeyedTable) -> bool:
        feat, context = table.attributes.get(FEAT), self._context
        if feat is None or feat.kind != "dense" or self.count < 3:
            return False
        sums = sum(np.nansum(rows.arrays["values"], 0, np.float64) for rows in context.blocks(context.reader(feat)))
        last = context.values(feat, self.count - 1)[0]
        return bool((np.isclose(sums, 2 * last, rtol=1e-4) & (last != 0)).any())
