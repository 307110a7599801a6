"""What the files' own headers add to a spec: which of them list nodes, and the types of nodes and edges."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import structs

from gprep.columns.context import Context
from gprep.errors import UsageError, unknown
from gprep.ingest.tables.opening import declaring_tables
from gprep.ingest.tables.spec import EdgeSpec, NodeSpec, Spec, TableSpec, as_list
from gprep.model.names import EDGE, NODE
from gprep.readers.table import Role, Table


class _Files(NamedTuple):
    """Those with the same node types, and the first one's table."""

    paths: list[Any]
    table: Table | None


def with_declared(spec: Spec, context: Context) -> Spec:
    """Whatever the user has said goes first."""
    if spec.is_collection or not spec.edges:
        return spec
    nodes, edges = dict(spec.nodes), []
    features: list[Any] = []
    for given in spec.edges:
        of_edges, of_nodes = _sorted(given, context)
        if not of_edges or given.src is not None:
            edges.append(given)
            continue
        for files in of_nodes.values():
            old = nodes.get(NODE) or NodeSpec(**{key: getattr(given, key) for key in ("encoding", "na", "decimal")})
            nodes[NODE] = structs.replace(old, path=[*old.path, *files.paths])
        if of_nodes:  # As beside any node table, the features that it has are the nodes'.
            own = [name for name in given.features or () if _have(of_nodes.values(), name)]
            rest = [name for name in given.features or () if name not in own]
            given, features = structs.replace(given, features=rest or None), features + own
        for types, files in of_edges.items():
            paths = given.path if len(of_edges) == 1 and not of_nodes else files.paths
            edges.append(_edge_spec(structs.replace(given, path=paths), types, files.table, len(spec.edges) == 1))
    ends = list(dict.fromkeys(name for each in edges for name in each.type[::2]))
    typed: dict[str, NodeSpec] = {}
    for name, given_nodes in nodes.items():
        specs = {name: given_nodes} if spec.is_relational else _node_specs(name, given_nodes, ends, features, context)
        for node_type, table in specs.items():
            if typed.setdefault(node_type, table) is not table:
                raise UsageError(f"Two tables list the nodes of {node_type!r}. Give both with the same type.")
    if strays := [name for name in typed if name not in ends and not spec.is_relational]:
        raise unknown("node type", strays[0], ends)
    return structs.replace(spec, edges=edges, nodes=typed)


def declared_types(spec: TableSpec, context: Context) -> tuple[list[tuple[str, str]], dict[str, list[Any]]]:
    """The types of the ends in the files of edges, and the files of nodes by their types."""
    of_edges, of_nodes = _sorted(spec, context)
    return list(of_edges), {name: files.paths for name, files in of_nodes.items()}


def _sorted(spec: TableSpec, context: Context) -> tuple[dict[tuple[str, str], _Files], dict[str, _Files]]:
    """The files of edges by the types of their ends, and those of nodes by theirs."""
    of_edges: dict[tuple[str, str], _Files] = {}
    of_nodes: dict[str, _Files] = {}
    last = None
    for path, table in declaring_tables(spec, context):
        if table is not None and table.with_role("src"):
            last = of_edges.setdefault((_type_of(table, "src"), _type_of(table, "dst")), _Files([], table))
        elif table is not None and table.with_role("id"):
            last = of_nodes.setdefault(_type_of(table, "id"), _Files([], table))
        if last is None:
            return {}, {}
        last.paths.append(path)  # A file without such a header goes on from the one before.
    return of_edges, of_nodes


def _have(files: Iterable[_Files], column: str | int) -> bool:
    return any(each.table is not None and each.table.has(str(column)) for each in files)


def _type_of(table: Table, role: Role) -> str:
    return table.headings[table.with_role(role)[0]].node_type or NODE


def _edge_spec(spec: EdgeSpec, ends: tuple[str, str], table: Table | None, is_alone: bool) -> EdgeSpec:
    if not spec.has_type and (is_alone or spec.type == EDGE):
        spec = structs.replace(spec, type=(ends[0], spec.type[1], ends[1]), has_type=True)
    return _with_type_column(spec, table) if spec.type[1] == EDGE[1] and spec.reverse is None else spec


def _node_specs(
    name: str, spec: NodeSpec, ends: list[str], features: list[Any], context: Context
) -> dict[str, NodeSpec]:
    """A table that was given without a type has that of its ids, or else the only one that there is."""
    if name != NODE:
        return {name: spec}
    _, found = _sorted(spec, context)
    specs = {}
    for node_type, files in (found or {NODE: _Files(spec.path, None)}).items():
        if node_type not in ends and len(ends) == 1 and len(found) <= 1:
            node_type = ends[0]
        if node_type == NODE and NODE not in ends:
            raise UsageError(f"Say which of {', '.join(ends)} the node table lists, as in `--nodes {ends[0]}=FILE`.")
        own = spec if len(found) <= 1 else structs.replace(spec, path=files.paths)
        if len(found) > 1:
            own = _with_own_columns(own, files, list(found.values()))
        if columns := [column for column in features if _have([files], column)]:
            own = structs.replace(own, features=columns)
        specs[node_type] = _with_type_column(own, files.table) if node_type == NODE else own
    return specs


def _with_own_columns(spec: NodeSpec, files: _Files, every: list[_Files]) -> NodeSpec:
    """Without the labels and features that only other types have. A column that none has stays, to be reported."""

    def own(columns: Any) -> Any:
        kept = [column for column in as_list(columns) if _have([files], column) or not _have(every, column)]
        return columns if len(kept) == len(as_list(columns)) else kept or None

    return structs.replace(spec, label=own(spec.label), features=own(spec.features))


def _with_type_column(spec: Any, table: Table | None) -> Any:
    if table is None or spec.type_column is not None or not table.with_role("type"):
        return spec
    position = table.with_role("type")[0]
    chosen = [column for column in spec.chosen_columns() if column == position or position in table.named(str(column))]
    return spec if chosen else structs.replace(spec, type_column=table.key_of(position))
