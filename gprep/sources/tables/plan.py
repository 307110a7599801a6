"""A spec with all its files opened and all its columns found, so that a wrong name shows before a long read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader
from gprep.format.snapshot import Snapshot
from gprep.model.names import NODE, ORIGINAL_ID, Group
from gprep.model.packed import Encoding
from gprep.readers.table import Table
from gprep.sources.tables import attached, roles
from gprep.sources.tables.edges import EdgeSource
from gprep.sources.tables.ids import Bound, are_strings
from gprep.sources.tables.keyed import KeyedTable
from gprep.sources.tables.nodes import Census
from gprep.sources.tables.opening import open_edges, open_keyed, share_out
from gprep.sources.tables.relabel.space import IdSpace
from gprep.sources.tables.spec import Spec
from gprep.sources.tables.workbench import Workbench

# The rest of the budget is for the blocks in flight, and for a table's old arrays while it grows.
ID_SHARE = 0.45


class ImportPlan:
    """`base` is a dataset whose nodes keep their numbers, and whose attributes the new ones are to agree with."""

    def __init__(self, spec: Spec, bench: Workbench, base: Snapshot | None = None) -> None:
        self.spec = spec = _with_link_files(spec, bench)
        self._bench, self._base = bench, base
        opened = [open_edges(edges, spec, bench) for edges in spec.edges]
        keyed = [*spec.nodes.values(), *filter(None, [spec.graphs])]
        tables = [(file.table, edges) for file, edges in opened] + [(open_keyed(k, bench), k) for k in keyed]
        self.tables = [table for table, _ in tables]
        shared = zip(self.tables, share_out(spec, tables), strict=True)
        self.edges = [EdgeSource(*next(shared), bench, self._stored(edges.type), spec.graph_id) for edges in spec.edges]
        node_tables = {name: KeyedTable(*next(shared), bench, self._stored(name), spec.graph_id) for name in spec.nodes}
        self._file = opened[0][0] if len(opened) == 1 else None
        self.arrays = attached.find_attached(spec, self._file, bench)
        self._check_arrays()
        self._limit = bench.engine.budget * ID_SHARE / (len(spec.node_types) + spec.is_collection)
        self.nodes = {name: self._census(name, node_tables.get(name)) for name in spec.node_types}
        self.graphs: Census | None = None
        if spec.graph_id is not None:
            self.graphs = self._graphs(next(shared, None), node_tables)
        self._warn_of_misreadings()

    def _stored(self, group: Group) -> Mapping[str, Encoding]:
        columns: Mapping[str, ColumnReader] = self._base.columns.get(group, {}) if self._base else {}
        return {name: column.encoding for name, column in columns.items()}

    def _census(self, name: str, table: KeyedTable | None) -> Census:
        spec, source = self.spec, self.tables[0].name
        columns = [(table.table, table.id)] if table else []
        for edges in self.edges:
            columns += [
                (edges.table, p) for p, end in zip(edges.ends, edges.spec.type[::2], strict=True) if end == name
            ]
        strings = _has_strings(columns) or spec.string_ids
        if self._base and name in self._base.manifest.nodes:
            return inheriting(self._base, name, table, self._limit, self._bench)
        if strings and spec.num_nodes is not None:
            raise UsageError(f"--num-nodes is for integer ids, but {source} has strings. Use --nodes to list them.")
        if strings and not table and self.arrays.node:
            raise UsageError("With string ids, an array's rows belong to no node. List the ids in order with --nodes.")
        relabel = strings or spec.relabel or spec.is_typed or spec.is_collection
        nodes = Census(self._bench, IdSpace(strings, self._limit, self._bench) if relabel else None, table)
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

    def _graphs(self, opened: tuple[Table, Any] | None, node_tables: dict[str, KeyedTable]) -> Census:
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
            table = KeyedTable(file, spec, self._bench, {})
            columns.append((file, table.id))
        strings = _has_strings(columns) or self.spec.string_ids
        return Census(self._bench, IdSpace(strings, self._limit, self._bench), table, "graph")

    def _check_arrays(self) -> None:
        if (self.arrays.node or self.arrays.splits) and len(self.spec.node_types) > 1:
            raise UsageError("An array does not say which node type it is for. Import first, then use `gprep attach`.")
        if self.arrays.edge and len(self.edges) > 1:
            raise UsageError("An array does not say which edge type it is for. Import first, then use `gprep attach`.")

    def _warn_of_misreadings(self) -> None:
        for edges in self.edges:
            table, (src, dst) = edges.table, (edges.table.headings[position] for position in edges.ends)
            untyped = not self.spec.is_typed and not self._base and not self.nodes[NODE].strings
            if untyped and roles.name_two_types(src.name, dst.name):
                self._bench.warn(
                    f"{table.name}: {src.name!r} and {dst.name!r} share one set of ids, so 1 in both is one node. "
                    "If they are different things, name their types with --src-type and --dst-type."
                )
            indicator = table.name.removesuffix("_A.txt") + "_graph_indicator.txt"
            if table.name.endswith("_A.txt") and not self.spec.is_collection:
                folder = "its folder" if Path(indicator).exists() else "the folder with all its files"
                self._bench.warn(
                    f"{table.name} was read as one graph with ids from 0, but is named like a TUDataset's edges. "
                    f"To get its graphs, import {folder}."
                )


def inheriting(base: Snapshot, group: str | None, table: KeyedTable | None, limit: float, bench: Workbench) -> Census:
    """The nodes of a type, or the graphs, that a dataset has. They go by their original ids, if they have any."""
    ids: ColumnReader | None = base.columns[group].get(ORIGINAL_ID)
    space = None
    if ids is not None:
        strings = ids.encoding.kind == "string"
        if not strings and (ids.dtype.kind not in "iu" or ids.encoding.shape or ids.encoding.categories):
            raise DataError(f"The dataset's {ORIGINAL_ID} is {ids.encoding}; ids are integers or strings.")
        space = IdSpace(strings, limit, bench)
    elif table is not None and are_strings(table.table, table.id):
        raise DataError(f"{table.table.name} has string ids, but the dataset has no {ORIGINAL_ID} to find them in.")
    nodes = Census(bench, space, table, "graph" if group is None else "node")
    nodes.inherit(base.num_graphs if group is None else base.manifest.nodes[group].count, ids)
    return nodes


def _has_strings(columns: list[tuple[Table, int]]) -> bool:
    """It looks at all, since a column that can hold no ids is an error."""
    return True in [are_strings(table, position) for table, position in columns]


def _with_link_files(spec: Spec, bench: Workbench) -> Spec:
    """The splits that are tables of edges, moved to the edges."""
    links = {name: where for name, where in spec.split.items() if attached.is_table(where, bench)}
    if not links or len(spec.edges) != 1:
        return spec
    arrays = {name: where for name, where in spec.split.items() if name not in links}
    return structs.replace(
        spec, split=arrays, edges=[structs.replace(spec.edges[0], split=spec.edges[0].split | links)]
    )
