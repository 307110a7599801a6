"""What to import: the tables, and what their columns mean. A TOML file and the flags both come down to a `Spec`."""

import codecs
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from msgspec import Struct, structs

from gprep.errors import UsageError
from gprep.format.manifest import MAX_COUNT
from gprep.model.meaning import TimeUnit
from gprep.model.names import EDGE, EdgeType, describe
from gprep.readers.listing import STDIN
from gprep.readers.missing import MISSING, NULLS
from gprep.settings import checked, read_toml
from gprep.sources.tables.options import Chosen, Several
from gprep.storage.urls import named_in

T = TypeVar("T", bound="TableSpec")

_DELIMITERS = {"comma": ",", "semicolon": ";", "space": " ", "tab": "\t", "\\t": "\t"}


class TableSpec(Struct, kw_only=True, omit_defaults=True):
    """`path` becomes a list of files, folders, globs and tables in memory; each `Several` becomes a list."""

    path: Any = None
    time: Chosen = None
    features: Several = None
    categories: Several = None
    drop: Several = None
    split_column: Chosen = None
    type_column: Chosen = None
    delimiter: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    skip_rows: int | None = None
    comment: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    na: Several = None
    time_format: str | None = None
    time_unit: TimeUnit | None = None

    def __post_init__(self) -> None:
        self.path = as_list(self.path)
        self.features, self.categories, self.drop, self.na = map(
            items_of, (self.features, self.categories, self.drop, self.na)
        )
        if self.delimiter is not None:
            self.delimiter = _DELIMITERS.get(self.delimiter.lower(), self.delimiter)
            if len(self.delimiter) != 1 or not self.delimiter.isascii() or self.delimiter in '\0\r\n"':
                raise UsageError(f"--delimiter is {self.delimiter!r}; give one ASCII character, or 'tab' or 'space'.")
        if self.comment and not all("!" <= mark <= "~" and not mark.isdigit() for mark in self.comment):
            raise UsageError(f"--comment is {self.comment!r}; list the ASCII marks that start a comment, as in '#%'.")
        _check_count("--skip-rows", self.skip_rows)
        if self.encoding is not None:
            try:
                "".encode(self.encoding)  # It refuses codecs that are not for text.
                self.encoding = codecs.lookup(self.encoding).name
            except (LookupError, ValueError) as error:
                raise UsageError(f"--encoding is {self.encoding!r}; name a codec, such as cp1252.") from error

    @property
    def missing(self) -> tuple[str, ...]:
        """The words that stand for a missing number or time."""
        return (*MISSING, *map(str, self.na or ()))

    @property
    def nulls(self) -> tuple[str, ...]:
        """The words that stand for a missing id or name."""
        return NULLS if self.na is None else tuple(map(str, self.na))

    def chosen_columns(self) -> list[str | int]:
        """Every column that it names."""
        single = [column for column in (self.time, self.split_column, self.type_column) if column is not None]
        return [*single, *(self.features or ()), *(self.categories or ()), *(self.drop or ())]

    def map_paths(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, path=list(map(change, self.path)))


class NodeSpec(TableSpec, kw_only=True, omit_defaults=True):
    """A table with a row for each node, or for each graph."""

    id: Chosen = None
    label: Chosen | Several = None

    def chosen_columns(self) -> list[str | int]:
        labels = items_of(self.label) if isinstance(self.label, str) else self.label
        return [*as_list(self.id), *as_list(labels), *super().chosen_columns()]


class EdgeSpec(TableSpec, kw_only=True, omit_defaults=True):
    type: EdgeType = EDGE
    src: Chosen = None
    dst: Chosen = None
    relation: Chosen = None
    reverse: str | None = None
    edges: str | None = None
    edges_in: Literal["rows", "columns"] | None = None
    split: dict[str, Any] = {}
    """A file for each split. Those in `Spec.split` that turn out to be tables join these."""
    has_type: bool = False
    """Whether the user named the types of the ends, if only as "node"."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.src is None) != (self.dst is None):
            raise UsageError("Give both --src and --dst, or neither.")
        if "" in (*self.type, self.reverse):
            raise UsageError("A type needs a name.")

    @property
    def types(self) -> list[EdgeType]:
        """Its own, and the reverse."""
        return [self.type, (self.type[2], self.reverse, self.type[0])] if self.reverse else [self.type]

    def chosen_columns(self) -> list[str | int]:
        single = [column for column in (self.src, self.dst, self.relation) if column is not None]
        return [*single, *super().chosen_columns()]

    def map_paths(self, change: Callable[[Any], Any]) -> Self:
        changed = super().map_paths(change)
        return structs.replace(changed, split=_map_values(change, self.split))


class Spec(Struct, kw_only=True, omit_defaults=True):
    """`time`, `categories` and `drop` name columns of whichever tables have them."""

    nodes: dict[str, NodeSpec] = {}
    edges: list[EdgeSpec] = []
    graphs: NodeSpec | None = None
    graph_id: Chosen = None
    missing_nodes: Literal["error", "drop", "add"] | None = None
    relabel: bool = False
    string_ids: bool = False
    num_nodes: int | None = None
    time: Chosen = None
    time_unit: TimeUnit | None = None
    """For the tables that have none of their own."""
    categories: Several = None
    drop: Several = None
    node_attr: dict[str, Any] = {}
    edge_attr: dict[str, Any] = {}
    split: dict[str, Any] = {}

    def __post_init__(self) -> None:
        self.categories, self.drop = items_of(self.categories), items_of(self.drop)
        _check_count("--num-nodes", self.num_nodes)
        if self.num_nodes is not None and (self.relabel or self.string_ids or self.is_typed or self.is_collection):
            raise UsageError("--num-nodes is for integer ids that stay as they are; relabelling counts the nodes.")
        if sum(isinstance(path, str) and path == STDIN for table in self.tables() for path in table.path) > 1:
            raise UsageError("The edges and the node table cannot both come from stdin.")
        if "" in (*self.node_attr, *self.edge_attr, *self.split):
            raise UsageError("An attached array needs a name, as in feat=x.npy.")
        types = [edge_type for edges in self.edges for edge_type in edges.types]
        for edge_type in (edge_type for edge_type in types if types.count(edge_type) > 1):
            raise UsageError(f"The edge type {describe(edge_type)} is given twice. List all its files in one path.")
        if self.graphs is not None and self.edges and not self.is_collection:
            raise UsageError("A table of graphs is for a collection. Name the edges' column of graphs with --graph-id.")

    @property
    def node_types(self) -> list[str]:
        return list(dict.fromkeys([*self.nodes, *(name for edges in self.edges for name in edges.type[::2])]))

    @property
    def is_typed(self) -> bool:
        return self.node_types != [EDGE[0]] or any(nodes.type_column is not None for nodes in self.nodes.values())

    @property
    def is_collection(self) -> bool:
        return self.graph_id is not None

    def tables(self) -> Iterator[TableSpec]:
        yield from self.edges
        yield from self.nodes.values()
        if self.graphs is not None:
            yield self.graphs

    def map_tables(self, change: Callable[[Any], Any]) -> Self:
        nodes = {name: change(table) for name, table in self.nodes.items()}
        graphs = None if self.graphs is None else change(self.graphs)
        return structs.replace(self, nodes=nodes, edges=list(map(change, self.edges)), graphs=graphs)

    def map_paths(self, change: Callable[[Any], Any]) -> Self:
        """With `change` applied to every path, table in memory and attached array."""
        arrays = {field: _map_values(change, getattr(self, field)) for field in ("node_attr", "edge_attr", "split")}
        return structs.replace(self.map_tables(lambda table: table.map_paths(change)), **arrays)


def _map_values(change: Callable[[Any], Any], files: dict[str, Any]) -> dict[str, Any]:
    return {name: change(file) for name, file in files.items()}


def read_spec(path: Path, origin: str | None = None) -> Spec:
    """The spec in a TOML file, with its paths made relative to where we are. The file may be a copy of `origin`."""
    try:
        content = read_toml(path)
        if "source" in content:
            raise UsageError("it is a recipe. Start it with `gprep run`.")
        if not isinstance(content.get("edges"), list) or not content["edges"]:
            raise UsageError("each edge type needs the heading [[edges]], with two pairs of brackets.")
        nodes = content.get("nodes", {})
        if not isinstance(nodes, dict) or not all(isinstance(table, dict) for table in nodes.values()):
            raise UsageError("each node type needs a heading with its name, such as [nodes.user].")
        tables: list[tuple[Any, type, str]] = [(table, NodeSpec, f"[nodes.{name}]") for name, table in nodes.items()]
        tables += [(table, EdgeSpec, f"[[edges]] {number}") for number, table in enumerate(content["edges"], 1)]
        if "graphs" in content:
            tables.append((content["graphs"], NodeSpec, "[graphs]"))
        for table, kind, where in tables:
            paths = checked(table, kind, where).path
            if not all(isinstance(name, str) for name in paths) or not (paths or table.get("split")):
                raise UsageError(f"{where} needs a path: a file, a folder or a glob, or a list of them.")
        spec: Spec = checked(content, Spec, "the top level")
        for edges, table in zip(spec.edges, content["edges"], strict=True):
            edges.has_type = "type" in table
        ends = {name for edges in spec.edges for name in edges.type[::2]}
        for name in (name for name in spec.nodes if name not in ends):
            raise UsageError(f"no edge type has [nodes.{name}] at an end. They join: {', '.join(sorted(ends))}.")
        for table in spec.tables():
            table.time_unit = table.time_unit or spec.time_unit
        return spec.map_paths(lambda name: named_in(origin or path, _checked_path(name)))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _checked_path(name: Any) -> str:
    if not isinstance(name, str):
        raise UsageError(f"{name!r} should be the path of a file.")
    return name


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def items_of(value: Several) -> list[str | int] | None:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _check_count(flag: str, count: int | None) -> None:
    if count is not None and not 0 <= count <= MAX_COUNT:
        raise UsageError(f"{flag} is {count}; it must lie between 0 and {MAX_COUNT:,}.")
