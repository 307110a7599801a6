"""How a dataset was read from a user's files, so that more of them can be read in the same way.

The fields have the names of a spec's keys. Files go by their names alone, with no folder.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import msgspec
from msgspec import Struct, structs

from gprep.model.names import EDGE, EdgeType

Chosen = str | int
"""A column, by its name or by its position from 0."""


class _Keys(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`options` has the spec's other keys, such as the delimiter, as far as the user gave them."""

    time: Chosen | None = None
    categories: tuple[Chosen, ...] = ()
    drop: tuple[Chosen, ...] = ()
    options: dict[str, Any] = {}

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self:
        given = {key: value for key, value in keys.items() if value is not None}
        fields = {key: value for key, value in given.items() if key in cls.__struct_fields__}
        options = {key: value for key, value in given.items() if key not in fields}
        return msgspec.convert(fields | {"options": options}, cls)


class SourceTable(_Keys, frozen=True, kw_only=True):
    """One table. `inferred` lists the keys that gprep filled in; the user gave the others.

    `attributes` are its columns that were kept under their own names, which a later table must have too.
    """

    path: tuple[str, ...] = ()
    features: tuple[Chosen, ...] | None = None
    split_column: Chosen | None = None
    type_column: Chosen | None = None
    inferred: tuple[str, ...] = ()
    attributes: tuple[Chosen, ...] = ()

    def as_spec(self) -> dict[str, Any]:
        fields = structs.asdict(self)
        del fields["options"], fields["inferred"], fields["attributes"]
        return self.options | {key: value for key, value in fields.items() if value is not None}


class NodeTable(SourceTable, frozen=True, kw_only=True):
    """A table with a row for each node of `type`, or for each graph if that is None."""

    type: str | None = None
    id: Chosen | tuple[Chosen, ...] | None = None
    """Several columns are a composite key. With none, the rows were numbered."""
    references: dict[str, Any] = {}
    label: Chosen | tuple[Chosen, ...] | None = None


class EdgeTable(SourceTable, frozen=True, kw_only=True):
    """`has_type` says that the types of the ends were named, if only as "node"."""

    type: EdgeType
    has_type: bool = False
    reverse: str | None = None
    src: Chosen | None = None
    dst: Chosen | None = None
    relation: Chosen | None = None

    @property
    def reverse_type(self) -> EdgeType | None:
        return None if self.reverse is None else (self.type[2], self.reverse, self.type[0])


class Source(_Keys, frozen=True, kw_only=True):
    """Its own `time`, `categories` and `drop` are names that hold for any table that has such a column."""

    origin: str = ""
    """The folder, archive or URL of a layout that needs no spec, such as OGB's."""
    nodes: tuple[NodeTable, ...] = ()
    edges: tuple[EdgeTable, ...] = ()
    graphs: NodeTable | None = None
    graph_id: Chosen | None = None
    molecules: NodeTable | None = None
    """Its `id` is the column of SMILES."""
    attached: tuple[NodeTable, ...] = ()
    """What `attach` has joined since, oldest first."""

    @classmethod
    def of_spec(cls, keys: Mapping[str, Any]) -> Self:
        """From a whole spec in plain values."""
        tables = {
            "nodes": [NodeTable.of(table | {"type": name}) for name, table in keys.get("nodes", {}).items()],
            "edges": [EdgeTable.of({"type": EDGE} | table) for table in keys.get("edges", ())],
            "graphs": NodeTable.of(keys["graphs"]) if "graphs" in keys else None,
        }
        return cls.of({**keys, **tables})

    def node_table(self, node_type: str) -> NodeTable | None:
        return next((table for table in self.nodes if table.type == node_type), None)

    def edge_table(self, edge_type: EdgeType) -> EdgeTable | None:
        return next((table for table in self.edges if table.type == edge_type), None)

    def names(self) -> Iterator[str]:
        """The files, folders or URL that the graph was read from."""
        if self.origin:
            yield self.origin
        for table in (*self.nodes, *self.edges, self.graphs, self.molecules):
            if table is not None:
                yield from table.path
