"""A spec with all its files opened and all its columns found, so that a wrong name shows before a long read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.columns.attributes import FEAT
from gprep.columns.context import Context
from gprep.columns.ids import Bound, are_strings
from gprep.columns.relabel.space import IdSpace
from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader
from gprep.format.snapshot import Snapshot
from gprep.format.source import Source
from gprep.ingest.tables import attached, both, provenance
from gprep.ingest.tables.databases import copy_tables
from gprep.ingest.tables.edges import EdgeSource
from gprep.ingest.tables.headers import with_declared
from gprep.ingest.tables.keyed import KeyedTable
from gprep.ingest.tables.like import stored_of, types_within, with_recorded_columns
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.opening import open_edges, open_keyed, share_out
from gprep.ingest.tables.relations import Relations, with_keys
from gprep.ingest.tables.spec import EdgeSpec, NodeSpec, Spec
from gprep.model.names import ORIGINAL_ID, Group
from gprep.model.packed import TEXT, Encoding
from gprep.readers.table import Table, is_position

# The rest of the budget is for the blocks in flight, and for a table's old arrays while it grows.
ID_SHARE = 0.45


class ImportPlan:
    """`like` is a dataset whose attributes the new ones are to agree with. If it `extends`, its nodes come first."""

    def __init__(self, spec: Spec, context: Context, like: Snapshot | None = None, extends: bool = False) -> None:
        base, self.extends = like if extends else None, extends
        spec = _with_link_files(spec, context)
        copy_tables(spec.tables(), context)
        self._context, self._base, self._like = context, base, like
        if like is None:
            spec = with_declared(spec, context)
        opened = [open_edges(edges, spec, context) for edges in spec.edges]
        self.spec = spec
        tables: list[tuple[Table, Any]] = [(file.table, edges) for file, edges in opened]
        tables += [(open_keyed(keyed, context), keyed) for keyed in (*spec.nodes.values(), spec.graphs) if keyed]
        if like is not None:
            groups: list[Group] = [*(edges.type for edges in spec.edges), *spec.nodes, *([None] if spec.graphs else [])]
            tables = [
                (table, with_recorded_columns(own, table, spec, like, group))
                for (table, own), group in zip(tables, groups, strict=True)
            ]
        self.tables = [table for table, _ in tables]
        shared = zip(self.tables, share_out(spec, tables), strict=True)
        self.edges = [self._edge_source(*next(shared)) for _ in spec.edges]
        node_tables = {name: self._node_table(name, *next(shared)) for name in spec.nodes}
        self._file = opened[0][0] if len(opened) == 1 else None
        self.arrays = attached.find_attached(spec, self._file, context)
        self._check_arrays()
        self._limit = context.engine.budget * ID_SHARE / (len(spec.node_types) + spec.is_collection)
        self.nodes = {name: self._node_index(name, node_tables) for name in spec.node_types}
        self.graphs: NodeIndex | None = None
        if spec.graph_id is not None:
            self.graphs = self._graphs(next(shared, None), node_tables)
        self._check_not_tudataset()
        self.relations = Relations(spec, self.nodes, self.edges, base, self._limit, context)

    def source(self) -> Source:
        """The record of how the tables were read. Some columns have their roles only once they have been."""
        keys = provenance.params_of(structs.replace(self.spec, tasks={}))
        # A position is in one table's keys by now.
        time = None if self.spec.time is None or is_position(self.spec.time) else self.spec.time
        keys["time"] = time
        for key in keys.keys() & {"categories", "drop"}:
            keys[key] = [column for column in keys[key] if not is_position(column)]
        keys["edges"] = [provenance.resolved_keys(edges, time) for edges in self.edges]

        def of_keyed(table: KeyedTable) -> dict[str, Any]:
            return provenance.resolved_keys(table, time, table.attributes.get(FEAT))

        keys["nodes"] = {name: of_keyed(nodes.table) for name, nodes in self.nodes.items() if nodes.table}
        if self.graphs and self.graphs.table:
            keys["graphs"] = of_keyed(self.graphs.table)
        return Source.of_spec(keys)

    def _edge_source(self, table: Table, spec: EdgeSpec) -> EdgeSource:
        return EdgeSource(table, spec, self._context, self._stored(spec.type), self.spec)

    def _node_table(self, name: str, table: Table, spec: NodeSpec) -> KeyedTable:
        """If edges come from the same rows, they are opened anew, without what is the nodes' own."""
        whole, context = self.spec, self._context
        if whole.is_relational:
            spec = with_keys(name, table, spec, whole)
        alike = [at for at, edges in enumerate(self.edges) if both.have_same_rows(edges.spec, spec)]
        ends = {position for at in alike for position in both.ends_among(table, self.edges[at])}
        node_type = name if whole.is_relational else None
        nodes = KeyedTable(table, spec, context, self._stored(name), whole.graph_id, node_type=node_type, ends=ends)
        for at in alike:
            edges = both.without_node_columns(self.edges[at], self.tables[at], nodes, ends)
            self.edges[at] = self._edge_source(self.tables[at], edges)
        return nodes

    def _stored(self, group: Group) -> Mapping[str, Encoding]:
        return stored_of(self._like, group) if self._like else {}

    def _had_strings(self, group: Group) -> bool:
        return self._stored(group).get(ORIGINAL_ID) == TEXT

    def _node_index(self, name: str, node_tables: dict[str, KeyedTable]) -> NodeIndex:
        spec, source, table = self.spec, self.tables[0].name, node_tables.get(name)
        columns = [(table.table, table.id)] if table and table.has_id else []
        for other in node_tables.values():
            columns += [(other.table, p) for to, p in other.references.items() if to.target == name and to.key is None]
        for edges in self.edges:
            columns += [
                (edges.table, p) for p, end in zip(edges.ends, edges.spec.type[::2], strict=True) if end == name
            ]
        strings = _has_strings(columns, self._context) or spec.string_ids or self._had_strings(name)
        if self._base and name in self._base.manifest.nodes:
            nodes = inheriting(self._base, name, table, self._limit, self._context)
            if self._file and nodes.space is None and table is None and (self._file.num_nodes or 0) > nodes.count:
                nodes.bound = Bound(self._file.num_nodes or 0, source)  # A matrix's last nodes may have no edge.
            return nodes
        if self._base and (types := types_within(self._base, name)):
            return _inheriting_types(self._base, types, table, self._limit, self._context)
        if table and not table.has_id:
            if any(name in edges.spec.type[::2] for edges in self.edges):
                raise UsageError(f"Edges end at {name}, so [nodes.{name}] needs `id`: the column of its keys.")
            return NodeIndex(self._context, None, table)
        if strings and spec.num_nodes is not None:
            raise UsageError(f"--num-nodes is for integer ids, but {source} has strings. Use --nodes to list them.")
        if strings and not table and self.arrays.node:
            raise UsageError("With string ids, an array's rows belong to no node. List the ids in order with --nodes.")
        relabel = strings or spec.relabel or spec.is_typed or spec.is_collection
        nodes = NodeIndex(self._context, IdSpace(strings, self._limit, self._context) if relabel else None, table)
        if not strings and not (relabel and table):
            nodes.bound = self._bound(table is not None)
        return nodes

    def _bound(self, has_table: bool) -> Bound | None:
        """The bound on integer ids. Beside a node table, arrays follow its rows and bound nothing."""
        counts = [(self.spec.num_nodes, "--num-nodes")]
        if self._file:
            counts.append((self._file.num_nodes, self._file.table.name))
        if not has_table:
            counts += [(array.shape[0], array.name) for array in self.arrays.node.values()]
            counts += [(attached.mask_rows(array), array.name) for array in self.arrays.splits.values()]
        return next((Bound(count, origin) for count, origin in counts if count is not None), None)

    def _graphs(self, opened: tuple[Table, Any] | None, node_tables: dict[str, KeyedTable]) -> NodeIndex:
        (edges, *others), graph_id = self.edges, self.spec.graph_id
        has_types = others or edges.spec.reverse or any(table.type_column is not None for table in self.spec.tables())
        if self.spec.is_typed or has_types or edges.spec.split_column is not None:
            raise UsageError("With --graph-id, import makes graphs of one type, and takes their splits from --graphs.")
        if self.arrays.splits or (self.arrays.node and not node_tables):
            raise UsageError("With --graph-id, a node array needs --nodes to give its order, and splits need --graphs.")
        readers: list[EdgeSource | KeyedTable] = [edges, *node_tables.values()]
        columns = [(reader.table, reader.graph) for reader in readers if reader.graph is not None]
        table = None
        if opened:
            file, spec = opened
            if spec.id is None and isinstance(graph_id, str) and file.named(graph_id):
                spec = structs.replace(spec, id=graph_id)
            table = KeyedTable(file, spec, self._context, self._stored(None))
            columns.append((file, table.id))
        strings = _has_strings(columns, self._context) or self.spec.string_ids or self._had_strings(None)
        return NodeIndex(self._context, IdSpace(strings, self._limit, self._context), table, "graph")

    def _check_arrays(self) -> None:
        if (self.arrays.node or self.arrays.splits) and len(self.spec.node_types) > 1:
            raise UsageError("An array does not say which node type it is for. Import first, then use `gprep attach`.")
        if self.arrays.edge and len(self.edges) > 1:
            raise UsageError("An array does not say which edge type it is for. Import first, then use `gprep attach`.")

    def _check_not_tudataset(self) -> None:
        for edges in self.edges:
            name = edges.table.name
            has_graphs = name.endswith("_A.txt") and Path(name.removesuffix("A.txt") + "graph_indicator.txt").exists()
            if has_graphs and edges.spec.src is None:
                raise DataError(
                    f"{name} has the edges of all the graphs of a TUDataset. To get the graphs, import its folder. "
                    "To read it as one graph, pass `--src 0 --dst 1`."
                )


def inheriting(
    base: Snapshot, group: str | None, table: KeyedTable | None, limit: float, context: Context
) -> NodeIndex:
    """The nodes of a type, or the graphs, that a dataset has. They go by their original ids, if they have any."""
    ids: ColumnReader | None = base.columns[group].get(ORIGINAL_ID)
    space = None
    if ids is not None:
        strings = ids.encoding.kind == "string"
        if not strings and (ids.dtype.kind not in "iu" or ids.encoding.shape or ids.encoding.categories):
            raise DataError(f"The dataset's {ORIGINAL_ID} is {ids.encoding}; ids are integers or strings.")
        space = IdSpace(strings, limit, context)
    elif table is not None and table.has_id and table.table.headings[table.id].is_text and not table.table.is_empty:
        raise DataError(f"{table.table.name} has string ids, but the dataset has no {ORIGINAL_ID} to find them in.")
    nodes = NodeIndex(context, space, table, "graph" if group is None else "node")
    nodes.inherit(base.num_graphs if group is None else base.manifest.nodes[group].count, ids)
    return nodes


def _inheriting_types(
    base: Snapshot, types: list[str], table: KeyedTable | None, limit: float, context: Context
) -> NodeIndex:
    """The nodes that a column of types made of one table. They share one set of ids, and come type by type."""
    columns = [base.columns[name][ORIGINAL_ID] for name in types]
    ids = context.store((rows for column in columns for rows in context.blocks(column)), columns[0].encoding)
    nodes = NodeIndex(context, IdSpace(ids.kind == "string", limit, context), table)
    nodes.inherit(ids.shape[0], context.reader(ids))
    nodes.old_types = dict(zip(types, map(len, columns), strict=True))
    return nodes


def _has_strings(columns: list[tuple[Table, int]], context: Context) -> bool:
    """It looks at all, since a column that can hold no ids is an error."""
    return True in [are_strings(table, position, context) for table, position in columns]


def _with_link_files(spec: Spec, context: Context) -> Spec:
    """The splits that are tables of edges, moved to the edges."""
    links = {name: where for name, where in spec.split.items() if attached.is_table(where, context)}
    if not links or len(spec.edges) != 1:
        return spec
    arrays = {name: where for name, where in spec.split.items() if name not in links}
    return structs.replace(
        spec, split=arrays, edges=[structs.replace(spec.edges[0], split=spec.edges[0].split | links)]
    )
