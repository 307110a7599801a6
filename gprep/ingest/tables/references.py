"""Foreign keys: the node that each row refers to, and the edges that this gives."""

from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.columns.context import Context, dense
from gprep.columns.ids import IdSink
from gprep.columns.relabel.space import IdSpace
from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader
from gprep.format.manifest import Column, Span
from gprep.ingest.tables.edges import EdgeRows
from gprep.ingest.tables.keyed import KeyedTable, shown_id
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.reference_rows import NO_PARENT, ReferenceRows, SortedRows
from gprep.ingest.tables.spec import Reference
from gprep.model.indexing import index_dtype, spans
from gprep.model.packed import pack
from gprep.readers import cells
from gprep.readers.buffers import from_strings, to_arrow, to_numpy
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock
from gprep.units import counted


class _KeySink(IdSink):
    """A null key has the code `NO_PARENT`."""

    def __init__(self, table: KeyedTable, position: int, space: IdSpace, context: Context) -> None:
        super().__init__(table.table, position, table.spec, space, None, context)
        self._nulls = table.spec.nulls if self._strings else table.spec.missing

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, int]:
        keys = rows.columns[self.position]
        if cells.kind_of_type(keys.type) == "text":
            keys = cells.without_missing(keys, self._nulls)
        if not keys.null_count and not pa.types.is_floating(keys.type):
            return super().convert(rows)
        is_given = pc.invert(keys.is_null(nan_is_null=True))
        given = np.flatnonzero(to_numpy(is_given))
        if not given.size:
            return np.full(len(rows), NO_PARENT, np.int32), NO_PARENT
        columns = [keys.filter(is_given)] * len(rows.headings)  # Only its own is looked at.
        found, largest = super().convert(RowBlock(rows.origin, rows.headings, columns, rows.at(given)))
        codes = np.full(len(rows), NO_PARENT, found.dtype)
        codes[given] = found
        return codes, largest


class UniqueKey:
    """A key beside the id, which is a text attribute that is empty for a node without one.

    It numbers the keys as a `NodeIndex` numbers ids. After `settle`, `nodes` has the node of each that a row has.
    """

    def __init__(self, limit: float, context: Context) -> None:
        self.space, self._context = IdSpace(True, limit, context), context
        self.nodes = np.empty(0, np.int64)

    def enlist(self, where: str, old: ColumnReader | None, new: Column | None, count: int) -> None:
        """`old` has the keys of a dataset's nodes, and `new` those of all `count` nodes, of which the later count."""
        context, first = self._context, 0 if old is None else len(old)
        blocks = [] if old is None else [context.blocks(old)]
        if new is not None:
            reader, step = context.reader(new), context.engine.block_rows(context.reader(new).row_bytes + 16)
            blocks.append(reader.read(*span) for span in spans(count, step, first))
        nodes, start = [np.empty(0, index_dtype(count))], 0
        for keys in map(to_arrow, chain(*blocks)):
            is_given = pc.not_equal(keys, from_strings([""])[0])
            self.space.enlist(keys.filter(is_given))
            nodes.append((np.flatnonzero(is_given) + start).astype(nodes[0].dtype))
            start += len(keys)
        self.nodes, self._where, self._columns = np.concatenate(nodes), where, (old, new)

    def settle(self) -> None:
        for _ in self.space.finish():
            pass
        if self.space.repeats.count:
            node, (old, new) = int(self.nodes[self.space.repeats.row]), self._columns
            column = self._context.reader(new) if new and (old is None or node >= len(old)) else old
            assert column is not None
            raise DataError(
                f"{self._where} is referred to, but {quoted(to_arrow(column.read(node, node + 1))[0].as_py())} is in "
                "several of its rows. Refer to a key that tells the rows apart."
            )


class Link:
    """One reference of a table. After `resolve`, `parents` has the node that each node refers to, or `NO_PARENT`.

    `dropped` counts the keys that referred to no row, and were taken for null.
    """

    def __init__(
        self, reference: Reference, nodes: NodeIndex, target: NodeIndex, key: UniqueKey | None, context: Context
    ) -> None:
        assert nodes.table is not None
        if key is None and target.space is None:
            raise UsageError(f"{reference.title} refers to {reference.target}, whose rows have no ids.")
        self.reference, self.nodes, self.table = reference, nodes, nodes.table
        self._target, self._key, self._context = target, key, context
        self._position = nodes.table.references[reference]
        self.dropped = self.count = 0

    def sink(self) -> IdSink:
        space = self._key.space if self._key else self._target.space
        assert space is not None
        self._space, self._sink = space, _KeySink(self.table, self._position, space, self._context)
        return self._sink

    def resolve(self, missing_nodes: str) -> None:
        """Once the nodes are settled."""
        context, parents = self._context, self._sink.close()
        known = len(self._key.nodes) if self._key else self._target.count
        dtype = index_dtype(self._target.count)
        if self._key or self._space.count > self._space.listed or self._space.has_spilled or parents.dtype != dtype:
            parents = self._numbered(parents, known, missing_nodes)
        self.parents = context.take_rows(parents, self.nodes.rows, self.nodes.count, pack(np.array([NO_PARENT], dtype)))

    def edges(self) -> EdgeRows:
        """From each node that has a parent to that parent, in the order of the nodes."""
        context, dtype = self._context, index_dtype(self.nodes.count)
        src, dst = context.writer(dense(dtype)), context.writer(self.parents.encoding)
        for start, stop in self._spans(self.parents):
            nodes, parents = np.arange(start, stop, dtype=dtype), context.values(self.parents, start, stop)
            if parents.min() == NO_PARENT:
                nodes, parents = nodes[parents != NO_PARENT], parents[parents != NO_PARENT]
            src.append(pack(nodes))
            dst.append(pack(parents))
        context.discard(self.parents)
        self.count = src.rows
        return EdgeRows(src.close(), dst.close(), {})

    def sorted_rows(self) -> tuple[SortedRows, SortedRows]:
        """In place of `edges`: those edges and their reverses."""
        both = ReferenceRows(self.parents, self._target.count, self._context).both_ways()
        self.count = both[0].indices.shape[0]
        return both

    def _numbered(self, codes: Column, known: int, missing_nodes: str) -> Column:
        context, first = self._context, None
        writer = context.writer(dense(index_dtype(self._target.count)))
        for start, stop in self._spans(codes):
            parents = context.values(codes, start, stop).astype(np.int64)
            given = np.flatnonzero(parents != NO_PARENT)
            numbers = self._space.numbers(parents[given])
            is_known = numbers < known
            if first is None and not is_known.all():
                first = start + int(given[is_known.argmin()])
            self.dropped += len(given) - int(np.count_nonzero(is_known))
            parents[given] = NO_PARENT
            parents[given[is_known]] = self._key.nodes[numbers[is_known]] if self._key else numbers[is_known]
            writer.append(pack(parents.astype(writer.encoding.dtype)))
        if first is not None and missing_nodes != "drop":
            raise self._dangling(first)
        context.discard(codes)
        return writer.close()

    def _dangling(self, row: int) -> DataError:
        table, reference = self.table.table, self.reference
        file, place, cell = table.look_up(row, self._position, self._context.engine)
        where = f"{file.name}, {file.unit} {place}"
        if self.table.has_id and file.unit == "row":  # No editor goes to a row by its number.
            where += (
                f" (id {shown_id(table.look_up(row, self.table.id, self._context.engine)[2], table, self.table.id)})"
            )
        total = f" ({counted(self.dropped, 'such key')} in all.)" if self.dropped > 1 else ""
        add = "" if self._key else ", or `--missing-nodes add` to add the nodes"
        return DataError(
            f"{where}: {reference.title} is {shown_id(cell, table, self._position)}, but no "
            f"row of {reference.target} has that key. Pass `--missing-nodes drop` to give such rows no edge{add}."
            f"{total}"
        )

    def _spans(self, column: Column) -> list[Span]:
        return spans(column.shape[0], self._context.engine.block_rows(2 * np.int64().itemsize))
