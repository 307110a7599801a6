"""How a dataset's own files were read, so that more of them can be read in the same way."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from gprep.errors import DataError, GprepError, UsageError
from gprep.format.snapshot import Snapshot
from gprep.format.source import Source, SourceTable
from gprep.model.names import EdgeType, Group, describe
from gprep.readers.table import Table, is_position
from gprep.sources.tables.attributes import FEAT
from gprep.sources.tables.flags import node_files, pick, plain
from gprep.sources.tables.opening import open_edges
from gprep.sources.tables.options import OF_ALL_FILES
from gprep.sources.tables.spec import EdgeSpec, NodeSpec, Spec, T, TableSpec, as_list
from gprep.sources.tables.workbench import Workbench

_OF_EDGES = ("src", "dst", "relation", "reverse", "header", "skip_rows", "edges", "edges_in")
# The layout of each file is worked out anew: yesterday's may have been text, and today's Parquet.
_OF_ONE_FILE = ("path", "split", "edges", "edges_in", "delimiter", "header", "skip_rows")
_ATTACHED = ("label", "time")
"""The roles that a table may have given its columns later, through `attach`."""


class Recalled:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._source = snapshot, snapshot.manifest.source

    def _features(self, group: Group, table: SourceTable | None) -> list[str | int] | None:
        """The columns for a group's "feat", which must not depend on what the new rows hold."""
        if group not in self._snapshot.columns:
            return None
        feat = self._snapshot.columns[group].get(FEAT)
        sources = dict.fromkeys(feature.source for feature in feat.encoding.columns) if feat is not None else {}
        # The columns of an array that others were attached to go by the name "feat" too.
        return [source for source in sources if source != FEAT or (table and FEAT in (table.features or ()))]

    def spec_for(self, files: Spec, options: dict[str, Any], bench: Workbench) -> Spec:
        """The spec of the new `files`: what the user gave for the old ones, with `options` laid over it."""
        edges = [self._edges(table.path, options, bench) for table in files.edges]
        types = [*self._snapshot.node_types, *(name for table in edges for name in table.type[::2])]
        paths = node_files({"nodes": {name: table.path for name, table in files.nodes.items()}}, types)
        nodes = {name: self._nodes(name, found, options) for name, found in paths.items()}
        if edges and not nodes:
            edges = [structs.replace(edges[0], **pick(options, ["features"]))]
        return Spec(nodes=nodes, edges=edges, **pick(options, ("time", "categories", "drop", "missing_nodes")))

    def _edges(self, paths: list[Any], options: dict[str, Any], bench: Workbench) -> EdgeSpec:
        given = {"path": paths, **pick(options, (*OF_ALL_FILES, *_OF_EDGES))}
        wanted = options.get("src_type"), options.get("edge_type"), options.get("dst_type")
        tables = {table.type: table for table in self._source.edges if table.type_column is None}
        reverses = [table.reverse_type for table in tables.values()]
        types: list[EdgeType] = [
            edge_type
            for edge_type in self._snapshot.edge_types
            if all(name in (None, own) for name, own in zip(wanted, edge_type, strict=True))
            and (edge_type not in reverses or wanted[1])
        ]
        if not types and None not in wanted:
            types = [wanted]  # type: ignore[list-item]
        specs = [_spec_of(tables.get(t), EdgeSpec, {"type": t, "split_column": None, **given}) for t in types]
        if len(specs) > 1:
            specs = [spec for spec in specs if self._fits(spec, bench)]
        if len(specs) != 1:
            choices = ", ".join(map(describe, self._snapshot.edge_types))
            raise UsageError(
                f"Choose the edges' type with --edge-type, and if need be --src-type and --dst-type, from: {choices}. "
                "All three together may name a new type."
            )
        spec = structs.replace(specs[0], has_type=specs[0].has_type or "src_type" in options)
        return structs.replace(spec, features=self._features(spec.type, tables.get(spec.type)) or None)

    def _fits(self, spec: EdgeSpec, bench: Workbench) -> bool:
        """Whether the files have the columns by which this edge type was read."""
        try:
            table = open_edges(spec, Spec(), bench)[0].table
        except GprepError:
            return False
        ends = with_recorded_columns(spec, table, Spec(), self._source, spec.type)
        columns = [name for name in (ends.src, ends.dst, spec.time, spec.relation) if name is not None]
        return bool(columns) and all(is_position(name) or table.named(str(name)) for name in columns)

    def _nodes(self, name: str, paths: list[Any], options: dict[str, Any]) -> NodeSpec:
        old = self._source.node_table(name)
        attached = [table for table in self._source.attached if table.type == name]
        given = {"path": paths, "features": self._features(name, old)}
        # Which of several tables' columns the new one has shows when it is open.
        given |= {key: None for key in _ATTACHED if any(getattr(table, key) is not None for table in attached)}
        given |= pick(options, (*OF_ALL_FILES, "label", "features"))
        if "node_id" in options:
            given["id"] = options["node_id"]
        return _spec_of(old, NodeSpec, given)


def _spec_of(table: SourceTable | None, kind: type[T], given: dict[str, Any]) -> T:
    """What the user said of an old table and is likely to hold for a new one, with `given` laid over it."""
    keys = {} if table is None else table.keys()
    for key in (*_OF_ONE_FILE, "type", *(table.inferred if table else ())):
        keys.pop(key, None)
    if later := sorted(keys.keys() - set(kind.__struct_fields__)):
        raise DataError(f"The dataset was read with the option {later[0]!r}, which this gprep lacks. Upgrade gprep.")
    return kind(**plain(keys) | given)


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
