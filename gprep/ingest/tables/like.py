"""The spec for new files of a dataset: its own recorded one, with their paths and with what the user says of them."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from gprep.columns.attributes import FEAT
from gprep.columns.context import Context
from gprep.errors import DataError, GprepError, UsageError
from gprep.format.snapshot import Snapshot
from gprep.format.source import EdgeTable, NodeTable, Source, SourceTable
from gprep.ingest.tables import provenance
from gprep.ingest.tables.flags import ANY_TYPE, keys_by_table, keys_of_lone_table, node_files, with_flags
from gprep.ingest.tables.headers import declared_types, with_declared
from gprep.ingest.tables.opening import format_of, open_edges, open_keyed
from gprep.ingest.tables.options import FILE_LAYOUT, options_for, plain
from gprep.ingest.tables.spec import EdgeSpec, NodeSpec, Spec, T, TableSpec, as_list
from gprep.model.names import EdgeType, Group, describe
from gprep.model.packed import Encoding
from gprep.readers.table import Table, is_position

_ATTACHED = ("label", "time")
"""The roles that a table may have given its columns later, through `attach`."""
_OPTIONAL = ("label", "split_column")
_OF_THE_SPEC = ("relabel", "string_ids", "missing_nodes")
_TYPE_OPTIONS = ("src_type", "edge_type", "dst_type")


def spec_like(like: Snapshot, files: Spec, graphs: list[Any], options: dict[str, Any], context: Context) -> Spec:
    """For files that flags have named. `files` has the paths alone, since what they mean depends on the dataset."""
    files = _with_declared_nodes(like, files, options, context)
    if not files.nodes and options.keys() <= options_for("toml").keys():
        declared = with_declared(files, context)
        if declared.nodes or len(declared.edges) > 1:  # Their headers say which table each file is.
            declared = _as_recorded(declared, like.manifest.source)
            return described_like(like, with_flags(declared, options, "of the files' headers"), context)
    tables = {"edges": True, "nodes": bool(files.nodes), "graphs": bool(graphs)}
    keys = keys_by_table(options, [name for name, is_given in tables.items() if is_given])
    edges = [own for table in files.edges for own in _edge_specs(like, table.path, options, keys["edges"], context)]
    source = like.manifest.source
    types = [*like.node_types, *(name for table in edges for name in table.type[::2])]
    if mixed := [str(table.type) for table in source.nodes if table.type_column is not None]:
        types = [*(name for name in files.nodes if name in like.node_types), *mixed]
    paths = node_files({name: table.path for name, table in files.nodes.items()}, types)
    whole = (
        _whole_keys(source) | keys["spec"] | {key: getattr(files, key) for key in ("node_attr", "edge_attr", "split")}
    )
    return Spec(
        edges=edges,
        nodes={name: _table(NodeSpec, like, name, keys["nodes"] | {"path": paths[name]}, context) for name in paths},
        graphs=_table(NodeSpec, like, None, keys["graphs"] | {"path": graphs}, context) if graphs else None,
        **whole,
    )


def _with_declared_nodes(like: Snapshot, files: Spec, options: dict[str, Any], context: Context) -> Spec:
    """Files whose headers say that they list nodes need no --nodes, and no type if they name one of the dataset's."""
    if len(files.edges) == 1 and not files.nodes and "src" not in options:
        of_edges, of_nodes = declared_types(
            EdgeSpec(path=files.edges[0].path, encoding=options.get("encoding")), context
        )
        if of_nodes and not of_edges:
            files = structs.replace(files, edges=[], nodes={ANY_TYPE: NodeSpec(path=files.edges[0].path)})
    if list(files.nodes) != [ANY_TYPE] or len(like.node_types) == 1:
        return files
    _, found = declared_types(structs.replace(files.nodes[ANY_TYPE], encoding=options.get("encoding")), context)
    if not found or not found.keys() <= set(like.node_types):
        return files
    return structs.replace(files, nodes={name: NodeSpec(path=paths) for name, paths in found.items()})


def _as_recorded(declared: Spec, source: Source) -> Spec:
    """Options went before the headers at the import, so a table with the same ends keeps its relation."""

    def recorded(edges: EdgeSpec) -> EdgeSpec:
        alike = [table for table in source.edges if table.type[::2] == edges.type[::2]]
        if len(alike) != 1 or (alike[0].type_column is not None and edges.type_column is not None):
            return edges
        return structs.replace(edges, type=alike[0].type, type_column=None)

    return structs.replace(declared, edges=list(map(recorded, declared.edges)))


def described_like(like: Snapshot, given: Spec, context: Context) -> Spec:
    """For a spec, which need say no more than each table's type and path."""
    keys = _whole_keys(like.manifest.source) | _given_keys(given)
    keys["edges"] = [_table(EdgeSpec, like, own.type, _given_keys(own), context) for own in given.edges]
    keys["nodes"] = {name: _table(NodeSpec, like, name, _given_keys(own), context) for name, own in given.nodes.items()}
    keys["graphs"] = given.graphs and _table(NodeSpec, like, None, _given_keys(given.graphs), context)
    return Spec(**keys)


def database_like(like: Snapshot, schema: Spec, options: dict[str, Any], context: Context) -> Spec:
    """For a database, of which `schema` lists the tables: those that the dataset has, whatever keys it declares."""
    source, names = like.manifest.source, {str(own.table).casefold(): own for own in schema.nodes.values()}
    path, nodes = next(iter(schema.nodes.values())).path, {}
    for table in source.nodes:
        if own := names.get(str(table.options.get("table", table.type)).casefold()):
            nodes[str(table.type)] = NodeSpec(path=path, table=own.table)
    edges = [EdgeSpec(path=path, type=t.type, table=t.options["table"]) for t in source.edges if "table" in t.options]
    if not nodes and not edges:
        raise DataError(f"The database has none of the dataset's tables, which are: {', '.join(like.node_types)}.")
    return described_like(like, with_flags(Spec(nodes=nodes, edges=edges), options, "of a database"), context)


def molecules_like(like: Snapshot, paths: list[Any], options: dict[str, Any], context: Context) -> NodeSpec:
    given = keys_of_lone_table(options) | {"path": paths} | ({"id": options["smiles"]} if "smiles" in options else {})
    return _table(NodeSpec, like, None, given, context)


def stored_of(like: Snapshot, group: Group) -> dict[str, Encoding]:
    """The attributes that a table is to agree with. With a column of types, it gave each of its types the same."""
    source = like.manifest.source
    if group not in like.columns and _recorded(source, group):
        others = (own for own in like.columns if isinstance(own, type(group)) and not _recorded(source, own, True))
        group = next(others, group)
    return {name: column.encoding for name, column in like.columns.get(group, {}).items()}


def types_within(like: Snapshot, name: str) -> list[str]:
    """The node types that the column of types in the table `name` gave."""
    source = like.manifest.source
    if (table := source.node_table(name)) is None or table.type_column is None:
        return []
    named = {end for edges in source.edges for end in edges.type[::2]} | {table.type for table in source.nodes}
    return [node_type for node_type in like.node_types if node_type not in named]


def _whole_keys(source: Source) -> dict[str, Any]:
    return {key: source.options[key] for key in _OF_THE_SPEC if key in source.options} | {"graph_id": source.graph_id}


def _given_keys(spec: TableSpec | Spec) -> dict[str, Any]:
    """Those that do not have their default."""
    defaults = structs.asdict(type(spec)())
    return {key: value for key, value in structs.asdict(spec).items() if key == "path" or value != defaults[key]}


def _recorded(source: Source, group: Group, exactly: bool = False) -> SourceTable | None:
    """The table that a type was read from. Unless `exactly`, it may be one whose column of types gave several."""
    if group is None:
        return source.graphs or source.molecules
    own = source.edge_table(group) if isinstance(group, tuple) else source.node_table(group)
    if own is not None or exactly:
        return own
    mixed = {table.type for table in source.nodes if table.type_column is not None}
    if isinstance(group, str):
        return next((table for table in source.nodes if table.type in mixed), None)
    for table in source.edges:
        is_open = (table.type[0] in mixed, table.type_column is not None, table.type[2] in mixed)
        if all(free or ours == theirs for free, ours, theirs in zip(is_open, table.type, group, strict=True)):
            return table
    return None


def _table(kind: type[T], like: Snapshot, group: Group, given: dict[str, Any], context: Context) -> T:
    """What the user said of the old table, and its features, with what is `given` laid over them."""
    source = like.manifest.source
    old = _recorded(source, group)
    keys = {} if old is None else _repeated_keys(old, kind, format_of(kind(**given), context))
    if old is not None and getattr(old, "type", group) != group:
        keys.pop("type_column", None)
    if old is not None or group in like.columns:
        feat = stored_of(like, group).get(FEAT)
        features = list(dict.fromkeys(feature.source for feature in feat.columns)) if feat else []
        keys["features"] = features if features or kind is NodeSpec else None
    if isinstance(group, tuple):
        keys["type"] = group
        declared = next((edges.reverse for edges in like.manifest.edges if edges.type == group), None)
        if declared is not None and (group[2], declared, group[0]) != group:
            keys["reverse"] = declared
    if any(table.type == group and table.time is not None for table in source.attached):
        keys["time"] = None  # Which of those tables' columns the new one has shows once it is open.
    if given.keys() & {"time_format", "time_unit"}:  # They may be two readings of the same digits.
        keys |= {"time_format": None, "time_unit": None}
    if given.get("static") or "time" in given:
        keys |= {"time": None, "static": False}
    spec = kind(**keys | given)
    layout = {option.key for option in FILE_LAYOUT if "text" in option.scope.formats} & keys.keys()
    if old is not None and layout and not _shows_columns(spec, old, context):
        spec = kind(**{key: value for key, value in keys.items() if key not in layout} | given)
    return _with_named_ends(spec, old, source, context) if isinstance(old, EdgeTable) else spec


def _shows_columns(spec: Any, old: SourceTable, context: Context) -> bool:
    """Whether the old file's delimiter, header and rows to skip suit this one. If not, it has its own worked out."""
    try:
        table = open_edges(spec, Spec(), context)[0].table if isinstance(spec, EdgeSpec) else open_keyed(spec, context)
    except GprepError:
        return False
    names = [name for key in ("src", "dst", "id") for name in as_list(getattr(old, key, None))]
    return len(table.headings) > 1 and all(_has(table, name) for name in names)


def _with_named_ends(spec: Any, old: EdgeTable, source: Source, context: Context) -> Any:
    """A short file may not show by itself that its first row is a header, but the names of the old ends do."""
    if spec.src is not None or not (isinstance(old.src, str) and isinstance(old.dst, str)):
        return spec
    try:
        table = open_edges(structs.replace(spec, src=old.src, dst=old.dst), Spec(), context)[0].table
    except GprepError:
        return spec
    found = _with_roles(spec, table, Spec(), source, spec.type)
    return structs.replace(spec, src=found.src, dst=found.dst)


def _repeated_keys(table: SourceTable, kind: type[TableSpec], format: str | None) -> dict[str, Any]:
    """Yesterday's file may have been text and today's Parquet, which has no delimiter or header to repeat."""
    other_layouts = (option.key for option in FILE_LAYOUT if format not in option.scope.formats)
    left_out = {"path", "split", "type", *_OPTIONAL, *table.inferred, *other_layouts}
    keys = {key: plain(value) for key, value in table.as_spec().items() if key not in left_out}
    if later := [key for key in keys if key not in kind.__struct_fields__]:
        raise DataError(f"The dataset was read with the option {later[0]!r}, which this gprep lacks. Upgrade gprep.")
    return keys


def _edge_specs(
    like: Snapshot, paths: list[Any], options: dict[str, Any], keys: dict[str, Any], context: Context
) -> list[EdgeSpec]:
    """A spec for each edge type that some of the files fit."""
    types, typed = _possible_types(like, options), {"has_type": True} if "src_type" in options else {}

    def spec(edge_type: EdgeType, own: list[Any]) -> EdgeSpec:
        return _table(EdgeSpec, like, edge_type, keys | typed | {"path": own}, context)

    if "src" not in options and "src_type" not in options and len(like.node_types) > 1:
        ends, _ = declared_types(EdgeSpec(path=paths, encoding=options.get("encoding")), context)
        if len(ends) == 1 and set(ends[0]) <= set(like.node_types):
            types = [edge_type for edge_type in types if edge_type[::2] == ends[0]]
    if len(types) == 1:
        return [spec(types[0], paths)]
    by_type: dict[EdgeType, list[Any]] = {}
    for path in paths:
        fitting = [edge_type for edge_type in types if _fits(spec(edge_type, [path]), like, context)]
        name = provenance.file_name(path) if isinstance(path, str) else None
        named = [each for each in fitting if (old := like.manifest.source.edge_table(each)) and name in old.path]
        if len(named or fitting) != 1:
            raise _no_one_type(like, name or "the table")
        by_type.setdefault((named or fitting)[0], []).append(path)
    return [spec(edge_type, own) for edge_type, own in by_type.items()]


def _no_one_type(like: Snapshot, name: str) -> UsageError:
    source = like.manifest.source
    if referring := [table.type for table in source.nodes if table.references and not source.edges]:
        return UsageError(
            f"The dataset's edges come from the references of its tables. Say which table {name} is, as in "
            f"`--nodes {referring[0]}=FILE`."
        )
    return UsageError(
        f"Choose the type of the edges in {name} with --edge-type, and if need be --src-type and --dst-type, from: "
        f"{', '.join(map(describe, like.edge_types))}. All three together may name a new type."
    )


def _possible_types(like: Snapshot, options: dict[str, Any]) -> list[EdgeType]:
    """Those that agree with the options, or the new one that they name.

    Unless they are named, a type that was made from another, and those that one table's columns gave, are left out.
    """
    source, wanted = like.manifest.source, [options.get(name) for name in _TYPE_OPTIONS]
    types = [
        each for each in like.edge_types if all(name in (None, own) for name, own in zip(wanted, each, strict=True))
    ]
    if not types and None not in wanted:
        return [(str(wanted[0]), str(wanted[1]), str(wanted[2]))]
    if wanted[1] is not None:
        return types
    if source.edges and wanted == [None] * len(wanted):
        return [table.type for table in source.edges]
    referring = {table.type for table in source.nodes if table.references}
    found: list[EdgeType] = []
    for edges in sorted(map(like.manifest.edge_set, types), key=lambda edges: not source.edge_table(edges.type)):
        is_reference = not source.edge_table(edges.type) and not referring.isdisjoint(edges.type[::2])
        if edges.reverse_type not in found and not is_reference:
            found.append(edges.type)
    return found


def _fits(spec: EdgeSpec, like: Snapshot, context: Context) -> bool:
    """Whether the files have the columns by which this edge type was read."""
    try:
        table = open_edges(spec, Spec(), context)[0].table
    except GprepError:
        return False
    ends = _with_roles(spec, table, Spec(), like.manifest.source, spec.type)
    columns = [name for name in (ends.src, ends.dst, spec.time, spec.relation) if name is not None]
    return bool(columns) and all(_has(table, name) for name in columns)


def with_recorded_columns(spec: T, table: Table, whole: Spec, like: Snapshot, group: Group) -> T:
    """The spec of an open table, whose columns get the roles and the spelling that they had in the dataset's own."""
    source = like.manifest.source
    old, spec = _recorded(source, group), _with_roles(spec, table, whole, source, group)
    needed = [*(spec.features or ()), *(old.attributes if old else ())]
    if isinstance(old, NodeTable) and old.time is not None and spec.time is whole.time is None and not spec.static:
        needed.append(old.time)
    if not table.is_empty and (missing := [column for column in needed if not _has(table, column)]):
        attach = " To change only some columns of old nodes, use `gprep attach`." if isinstance(group, str) else ""
        raise DataError(
            f"{table.name} lacks the column {missing[0]!r}, which the dataset was made of. Add it, with empty cells "
            f"where a value is not known.{attach}"
        )
    for name in stored_of(like, group):
        if len(positions := table.named(name)) == 1 and name in (old.attributes if old else ()):
            table.rename(positions[0], name)
    return spec


def _has(table: Table, column: str | int) -> bool:
    return int(column) < len(table.headings) if is_position(column) else table.has(str(column))


def _with_roles(spec: T, table: Table, whole: Spec, source: Source, group: Group) -> T:
    """The table need not have labels, splits or columns that were inferred. What the specs say goes first."""

    def present(*lists: Any) -> list[str | int]:
        return [column for column in dict.fromkeys(c for listed in lists for c in listed or ()) if _has(table, column)]

    categories, drop = present(spec.categories, source.categories), present(spec.drop, source.drop)
    spec = structs.replace(spec, categories=categories, drop=drop)
    old = _recorded(source, group)
    for roles in _recorded_roles(source, group):
        is_open = all(getattr(spec, key) is None for key in roles) and not ("time" in roles and spec.static)
        # A position that gprep chose says nothing of another file.
        given = old is not None and roles.keys() <= set(_OPTIONAL) and roles.keys().isdisjoint(old.inferred)
        if is_open and all(_are_free(columns, table, spec, whole, given) for columns in roles.values()):
            spec = structs.replace(spec, **plain(roles))
    return spec


def _recorded_roles(source: Source, group: Group) -> Iterator[dict[str, Any]]:
    """Keys of a spec with the columns that they have meant, the latest first. The two ends go together."""
    for attached in reversed(source.attached):
        if attached.type == group:
            yield from ({key: getattr(attached, key)} for key in _ATTACHED)
    if old := _recorded(source, group):
        for keys in (("src", "dst"), ("id",), ("time",), ("relation",), *((key,) for key in _OPTIONAL)):
            if hasattr(old, keys[0]):
                yield {key: getattr(old, key) for key in keys}
    yield {"time": source.time}


def _are_free(columns: Any, table: Table, spec: TableSpec, whole: Spec, positions_too: bool) -> bool:
    """Whether the table has one column of each of these names, and the specs give it no role."""

    def positions(column: str | int) -> list[int]:
        return [int(column)] * _has(table, column) if is_position(column) else table.named(str(column))

    chosen = structs.replace(spec, categories=None).chosen_columns()  # A label may be a category too.
    taken = {
        p
        for column in (*chosen, *as_list(whole.time), *(whole.drop or ()), *(whole.categories or ()))
        for p in positions(column)
    }
    found = [positions(column) if positions_too or not is_position(column) else [] for column in as_list(columns)]
    return bool(found) and all(len(own) == 1 and own[0] not in taken for own in found)
