"""The folder that `export --format parquet` writes, read back as the graph that it was."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from gprep.columns.context import Context, dense
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.export import receipt
from gprep.export.layout import GroupTable, Layout, TaskTables
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.draft import Draft
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.format.manifest import ID, Column, History, Manifest, NodeTask
from gprep.format.split_fields import Ids, SplitField, splits_from
from gprep.ingest.tables import collection
from gprep.ingest.tables.assembly import Assembly
from gprep.ingest.tables.edges import EdgeRows
from gprep.ingest.tables.exported_columns import read_columns
from gprep.ingest.tables.exported_names import layout_from_names
from gprep.ingest.tables.subtypes import NodeRows
from gprep.model.names import ORIGINAL_ID, SIDES, EdgeType, end_type
from gprep.model.packed import pack
from gprep.ops.lookup import ID_BYTES, find_rows
from gprep.readers.buffers import to_arrow, to_int64


def read(path: Path, draft: Draft, engine: Engine) -> Manifest:
    if (found := receipt.read(path)) is None or found.format != "parquet":
        raise UsageError(f"{path} is an export, but not as Parquet. Import its files one by one, or export it again.")
    context, layout = Context(draft, engine), found.layout
    if layout is None:
        layout = layout_from_names(path, list(found.files), draft.scratch)
        if len({table.scheme for table in layout.splits}) > 1:
            context.warn(f"{path} does not say which split scheme is the default. Took {layout.splits[0].scheme!r}.")
    if layout.partial:
        raise UsageError(f"{path} has some attributes alone, and no whole graph. Export the dataset again with all.")
    return _Export(path, layout, context).read()


class _Export:
    def __init__(self, path: Path, layout: Layout, context: Context) -> None:
        self._path, self._layout, self._context = path, layout, context
        self._originals: dict[str, ColumnReader] = {}
        self._counts: dict[str, int] = {}

    def read(self) -> Manifest:
        context, tables = self._context, {table.type: table for table in self._layout.groups}
        graphs, count = {}, 1
        if None in tables:
            graphs = self._columns(tables[None].file)
            count = graphs.pop("id").shape[0]
            graphs = _attributes(graphs, tables[None])
        assembly, in_graphs = Assembly(context), dict[Any, np.ndarray]()
        for name in (name for name in tables if isinstance(name, str)):
            columns = self._columns(tables[name].file)
            ids = columns.pop("id")
            self._counts[name] = ids.shape[0]
            if (
                "id" in tables[name].renamed
                or ids.kind != "dense"
                or (context.values(ids) != np.arange(ids.shape[0])).any()
            ):
                if count > 1:
                    raise UsageError(f"{self._path} is a collection with original ids. Export it without them.")
                columns[ORIGINAL_ID], self._originals[name] = ids, context.reader(ids)
            if count > 1:
                in_graphs[name] = context.values(columns.pop("graph"))
            assembly.add_nodes(name, NodeRows(ids.shape[0], _attributes(columns, tables[name]), {}))
        for edge_type in (name for name in tables if isinstance(name, tuple)):
            table = tables[edge_type]
            src, dst, columns = self._edges(edge_type, table)
            if count > 1:
                in_graphs[edge_type] = context.values(columns.pop("graph"))
            assembly.add_edges(edge_type, EdgeRows(src, dst, _attributes(columns, table)), Declarations.of(table))
        # These come before the original ids move into the dataset.
        fields, history = list(self._split_fields()), self._history()
        tasks = {name: self._task(name, tables) for name, tables in self._layout.tasks.items()}
        manifest = assembly.publish() if count == 1 else self._collection(assembly, in_graphs, count)
        graphs, splits = context.publish(None, graphs), splits_from(fields, manifest)
        return structs.replace(manifest, graph=graphs, splits=splits, history=history, tasks=tasks)

    def _edges(self, edge_type: EdgeType, table: GroupTable) -> tuple[Column, Column, dict[str, Column]]:
        """Both ends, and the other columns."""
        columns = self._columns(table.file)
        src, dst = (self._numbers(columns.pop(side), end_type(edge_type, side), table.file) for side in SIDES)
        return src, dst, columns

    def _history(self) -> History | None:
        if (history := self._layout.history) is None:
            return None
        draft, temporary = self._context.draft.history, self._context.temporary
        writer = GraphWriter(draft)
        for name, count in self._counts.items():
            writer.append_sizes(name, [count])
        for table in history.edges:
            if not isinstance(table.type, tuple):
                raise DataError(f"{self._path} lists {table.file} as history, but it holds no edges.")
            src, dst, columns = self._edges(table.type, table)
            writer.append_sizes(table.type, [src.shape[0]])
            writer.move_ends(table.type, "src", src, temporary)
            writer.move_ends(table.type, "dst", dst, temporary)
            for name, column in _attributes(columns, table).items():
                moved = draft.move_column(column, temporary, draft.path_of(table.type, name))
                writer.add_attributes(table.type, {name: moved})
        return History(time=history.time, since=history.since, edges=writer.close().edges)

    def _task(self, name: str, tables: TaskTables) -> NodeTask:
        keys, splits = structs.asdict(tables), {}
        for split, file in keys.pop("files").items():
            rows = self._columns(file)
            rows[ID] = self._numbers(rows[ID], tables.type, file)
            splits[split] = self._context.publish_task(name, split, rows)
        return NodeTask(splits=splits, **keys)

    def _collection(self, assembly: Assembly, in_graphs: dict[Any, np.ndarray], count: int) -> Manifest:
        context, writer = self._context, GraphWriter(self._context.draft)
        context.engine.require_memory(
            collection.ROW_BYTES * sum(map(len, in_graphs.values())),
            "Holding the ids of a collection's edges and nodes",
        )
        groupings = {group: collection.Grouping.of(graphs, count) for group, graphs in in_graphs.items()}
        writer.append_sizes(None, np.ones(count, np.int64))
        for name, rows in assembly.nodes.items():
            collection.write_grouped(writer, name, groupings[name], rows.attributes, context)
        for edge_type, (src, dst, attributes, *_) in assembly.edges.items():
            ends = [groupings[t].local[context.values(end)] for t, end in zip(edge_type[::2], (src, dst), strict=True)]
            collection.write_grouped(writer, edge_type, groupings[edge_type], attributes, context)
            collection.write_grouped_ends(writer, edge_type, groupings[edge_type], ends)
            writer.declare(edge_type, assembly.declarations[edge_type])
        return writer.close()

    def _split_fields(self) -> Iterator[SplitField]:
        found: dict[tuple[str, str], dict[str | None, list[Column]]] = {}
        for table in self._layout.splits:
            found.setdefault((table.scheme, table.name), {})[table.field] = list(self._columns(table.file).values())
        # All are numbered first, since publishing a field moves its file, and another may name its rows' types.
        columns = []
        for table in self._layout.splits:
            fields = found[table.scheme, table.name]
            if table.ids and table.ids.space == "nodes" and self._originals:
                columns.append(self._split_numbers(table.field, table.ids, fields, f"The split {table.name!r}"))
            else:
                columns.append(fields[table.field][0])
        for table, column in zip(self._layout.splits, columns, strict=True):
            column = self._context.publish_split(table.scheme, table.name, table.field, column)
            yield SplitField(scheme=table.scheme, name=table.name, field=table.field, ids=table.ids, column=column)

    def _split_numbers(self, field: str | None, ids: Ids, fields: dict[str | None, list[Column]], where: str) -> Column:
        """A split's original ids as numbers. Text ids come in a column for each node of a row."""
        pieces = fields[field]
        reader, count = self._context.reader, pieces[0].shape[0]
        values = np.stack([np.asarray(reader(piece).rows(0, count)) for piece in pieces], axis=1)
        one_negative_each = pieces[0].kind == "string" and str(field).endswith("_neg")
        if len(pieces) == 1 and not one_negative_each:
            values = values[:, 0]
        types = (
            np.asarray(reader(fields[ids.type_field][0]).rows(0, count))
            if ids.type_field
            else np.full(count, ids.node_type)
        )
        numbers = np.empty(values.shape, np.int64)
        for name in set(types):
            chosen = values[types == name]
            numbers[types == name] = self._find(pa.array(chosen.reshape(-1)), name, where).reshape(chosen.shape)
        return self._context.put(numbers)

    def _numbers(self, ends: Column, node_type: str, file: str) -> Column:
        context, where = self._context, str(self._path / file)
        # Each look-up reads all the nodes' ids, so it is worth a large block.
        reader = context.reader(ends)
        blocks = row_blocks([reader], len(reader), context.engine.budget / 4, ID_BYTES)
        numbers = (pack(self._find(to_arrow(reader.read(*span)), node_type, where)) for span in blocks)
        return context.store(numbers, dense(np.int64))

    def _find(self, ids: pa.Array, node_type: str, where: str) -> np.ndarray:
        if node_type in self._originals:
            try:
                numbers = find_rows(ids, self._originals[node_type], self._context.engine.block_bytes)
            except UsageError as error:
                raise DataError(f"{where}: {error} Export the dataset without original ids.") from error
        else:
            numbers = to_int64(ids.cast(pa.int64()))
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < self._counts.get(node_type, 0):
            raise DataError(f"{where} names a node that the export does not list.")
        return numbers

    def _columns(self, name: str) -> dict[str, Column]:
        return read_columns(self._path, name, self._context)


def _attributes(columns: dict[str, Column], table: GroupTable) -> dict[str, Column]:
    return {table.renamed.get(name, name): column for name, column in columns.items()}
