"""How a dataset's own files were read, so that more of them can be read in the same way."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from gprep.columns.attributes import FEAT
from gprep.columns.context import Context
from gprep.errors import DataError, GprepError, UsageError
from gprep.format.snapshot import Snapshot
from gprep.format.source import Source, SourceTable
from gprep.ingest.tables.flags import keys_by_table, node_files
from gprep.ingest.tables.opening import open_edges
from gprep.ingest.tables.options import FILE_LAYOUT, plain
from gprep.ingest.tables.spec import EdgeSpec, NodeSpec, Spec, T, TableSpec, as_list
from gprep.model.names import EdgeType, Group, describe
from gprep.readers.table import Table, is_position

_ATTACHED = ("label", "time")
"""The roles that a table may have given its columns later, through `attach`."""


def spec_for(snapshot: Snapshot, files: Spec, options: dict[str, Any], context: Context) -> Spec:
    """The spec of the new `files`: what the user gave for the old ones, with `options` laid over it."""
    keys = keys_by_table(options, ["edges", "nodes"] if files.nodes else ["edges"])
    edges = [_edge_spec(snapshot, options, keys["edges"] | {"path": table.path}, context) for table in files.edges]
    types = [*snapshot.node_types, *(name for table in edges for name in table.type[::2])]
    paths = node_files({name: table.path for name, table in files.nodes.items()}, types)
    nodes = {name: _node_spec(snapshot, name, keys["nodes"] | {"path": paths[name]}) for name in paths}
    return Spec(nodes=nodes, edges=edges, **keys["spec"])


def _edge_spec(snapshot: Snapshot, options: dict[str, Any], given: dict[str, Any], context: Context) -> EdgeSpec:
    source, specs = snapshot.manifest.source, []
    for edge_type in _possible_types(snapshot, options):
        old = source.edge_table(edge_type)
        keys = _repeated_keys(old, EdgeSpec) if old and old.type_column is None else {}
        keys |= {"type": edge_type, "split_column": None, "features": _features(snapshot, edge_type, old) or None}
        if "src_type" in options:
            keys["has_type"] = True
        specs.append(EdgeSpec(**_laid_over(keys, given)))
    if len(specs) > 1:
        specs = [spec for spec in specs if _fits(spec, source, context)]
    if len(specs) != 1:
        choices = ", ".join(map(describe, snapshot.edge_types))
        raise UsageError(
            f"Choose the edges' type with --edge-type, and if need be --src-type and --dst-type, from: {choices}. "
            "All three together may name a new type."
        )
    return specs[0]


def _possible_types(snapshot: Snapshot, options: dict[str, Any]) -> list[EdgeType]:
    """The dataset's edge types that agree with the options, or the new one that they name. A reverse must be named."""
    src, relation, dst = (options.get(name) for name in ("src_type", "edge_type", "dst_type"))
    reverses = [table.reverse_type for table in snapshot.manifest.source.edges if table.type_column is None]
    types = [
        edge_type
        for edge_type in snapshot.edge_types
        if all(name in (None, own) for name, own in zip((src, relation, dst), edge_type, strict=True))
        and (relation or edge_type not in reverses)
    ]
    if not types and src is not None and relation is not None and dst is not None:
        return [(src, relation, dst)]
    return types


def _fits(spec: EdgeSpec, source: Source, context: Context) -> bool:
    """Whether the files have the columns by which this edge type was read."""
    try:
        table = open_edges(spec, Spec(), context)[0].table
    except GprepError:
        return False
    ends = with_recorded_columns(spec, table, Spec(), source, spec.type)
    columns = [name for name in (ends.src, ends.dst, spec.time, spec.relation) if name is not None]
    return bool(columns) and all(is_position(name) or table.named(str(name)) for name in columns)


def _node_spec(snapshot: Snapshot, node_type: str, given: dict[str, Any]) -> NodeSpec:
    source = snapshot.manifest.source
    old = source.node_table(node_type)
    keys = _repeated_keys(old, NodeSpec) if old else {}
    keys["features"] = _features(snapshot, node_type, old)
    for key in _ATTACHED:
        if any(table.type == node_type and getattr(table, key) is not None for table in source.attached):
            keys[key] = None  # Which of those tables' columns the new one has shows once it is open.
    return NodeSpec(**_laid_over(keys, given))


def _laid_over(old: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A time's format and its unit may be two readings of the same digits, so either one replaces both."""
    of_times = {"time_format": None, "time_unit": None} if given.keys() & {"time_format", "time_unit"} else {}
    return old | of_times | given


def _repeated_keys(table: SourceTable, kind: type[TableSpec]) -> dict[str, Any]:
    """What the user said of an old table that holds for a new one.

    The layout of each file is worked out anew: yesterday's may have been text, and today's Parquet.
    """
    left_out = {"path", "split", "type", *table.inferred, *(option.key for option in FILE_LAYOUT)}
    keys = {key: plain(value) for key, value in table.as_spec().items() if key not in left_out}
    if later := [key for key in keys if key not in kind.__struct_fields__]:
        raise DataError(f"The dataset was read with the option {later[0]!r}, which this gprep lacks. Upgrade gprep.")
    return keys


def _features(snapshot: Snapshot, group: Group, table: SourceTable | None) -> list[str | int] | None:
    """The columns for a group's "feat", which must not depend on what the new rows hold."""
    if group not in snapshot.columns:
        return None
    feat = snapshot.columns[group].get(FEAT)
    sources = dict.fromkeys(feature.source for feature in feat.encoding.columns) if feat is not None else {}
    # The columns of an array that others were attached to go by the name "feat" too.
    return [source for source in sources if source != FEAT or (table and FEAT in (table.features or ()))]


def with_recorded_columns(spec: T, table: Table, whole: Spec, source: Source, group: Group) -> T:
    """The spec of an open table, with the roles that its columns' names had in the dataset's own tables.

    It need not have those that were inferred, and what `spec` and `whole` say of a column goes first.
    """

    def present(*lists: Any) -> list[str | int]:
        columns = dict.fromkeys(column for listed in lists for column in listed or ())
        return [column for column in columns if is_position(column) or table.has(column)]

    categories, drop = present(spec.categories, source.categories), present(spec.drop, source.drop)
    spec = structs.replace(spec, categories=categories, drop=drop)
    for roles in _recorded_roles(source, group):
        is_open = all(getattr(spec, key) is None for key in roles)
        if is_open and all(_are_free(columns, table, spec, whole) for columns in roles.values()):
            spec = structs.replace(spec, **plain(roles))
    return spec


def _recorded_roles(source: Source, group: Group) -> Iterator[dict[str, Any]]:
    """Keys of a spec with the columns that they have meant, the latest first. The two ends go together."""
    for attached in reversed(source.attached):
        if attached.type == group:
            yield from ({key: getattr(attached, key)} for key in _ATTACHED)
    if isinstance(group, tuple) and (edges := source.edge_table(group)):
        yield from ({"src": edges.src, "dst": edges.dst}, {"time": edges.time}, {"relation": edges.relation})
    if isinstance(group, str) and (nodes := source.node_table(group)):
        yield from ({"id": nodes.id}, {"time": nodes.time}, {"label": nodes.label})
    yield {"time": source.time}


def _are_free(columns: Any, table: Table, spec: TableSpec, whole: Spec) -> bool:
    """Whether the table has one column of each of these names, and the specs give it no role."""
    chosen = structs.replace(spec, categories=None).chosen_columns()  # A label may be a category too.
    taken = set()
    for column in (*chosen, *as_list(whole.time), *(whole.drop or ()), *(whole.categories or ())):
        taken.update([int(column)] if is_position(column) else table.named(str(column)))
    found = [[] if is_position(column) else table.named(column) for column in as_list(columns)]
    return bool(found) and all(len(positions) == 1 and positions[0] not in taken for positions in found)
