"""A table that gives both nodes and edges. The nodes' labels stay off the edges, and the ends out of feat."""

from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.errors import UsageError
from gprep.ingest.tables.edges import EdgeSource
from gprep.ingest.tables.keyed import KeyedTable
from gprep.ingest.tables.spec import EdgeSpec, TableSpec, as_list
from gprep.readers.listing import STDIN, files_of
from gprep.readers.table import Table


def have_same_rows(edges: TableSpec, nodes: TableSpec) -> bool:
    """Whether a file, a database's table or a table in memory is in the paths of both."""
    return edges.table == nodes.table and not _files(edges).isdisjoint(_files(nodes))


def ends_among(nodes: Table, edges: EdgeSource) -> set[int]:
    return set(_same_columns(edges.table, edges.ends, nodes))


def without_node_columns(edges: EdgeSource, table: Table, nodes: KeyedTable, others: set[int]) -> EdgeSpec:
    """The edges' spec, which now drops the labels, splits and keys of `nodes` that it does not name.

    `others` are the columns of `nodes` that are the ends of some edges.
    """
    spec, named = edges.spec, set(table.positions(_with_roles(edges.spec), "A column"))
    if leaked := set(_same_columns(nodes.table, as_list(nodes.positions["label"]), table)) & set(edges.ends):
        raise UsageError(
            f"{table.name}: {table.title(leaked.pop())} is both the label of its nodes and an end of its edges, so the "
            "edges would give the labels away. Leave out one of the two."
        )
    own = set(_same_columns(nodes.table, nodes.never_shared | others, table)) - named - set(edges.ends)
    src, dst = map(table.key_of, edges.ends)
    return structs.replace(spec, src=src, dst=dst, drop=[*(spec.drop or ()), *map(table.key_of, sorted(own))])


def _with_roles(spec: EdgeSpec) -> list[str | int]:
    """--categories holds for every table that has the column, so it does not ask for the column on the edges."""
    return structs.replace(spec, categories=None).chosen_columns()


def _files(spec: TableSpec) -> set[Any]:
    def identities(path: Any) -> list[Any]:
        if not isinstance(path, str):
            return [id(path) if hasattr(path, "columns") else path]
        return [] if path == STDIN else [Path(file.path).resolve() for file in files_of(path)]

    paths = [*spec.path, *getattr(spec, "split", {}).values()]
    return {identity for path in paths for identity in identities(path)}


def _same_columns(table: Table, positions: Any, other: Table) -> list[int]:
    """Where `other` has these columns. Its files may be named after their splits, which adds a column."""
    names = {position: table.headings[position].name for position in positions}
    found = [other.named(name) if name else [position] for position, name in names.items()]
    return [position for alike in found for position in alike if position < len(other.headings)]
