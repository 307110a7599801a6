"""What to import: the tables, and what their columns mean. A TOML file and the flags both come down to a `Spec`.

A field with an `Option` and a `Scope` is also a flag, a keyword and a key of a recipe.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Self, TypedDict, TypeVar

from msgspec import Struct, structs

from gprep.errors import UsageError, unknown
from gprep.model.meaning import TimeUnit
from gprep.model.names import EDGE, EdgeType, describe
from gprep.options import ALL_USES, Option, Scope
from gprep.readers.databases.places import Server, as_server
from gprep.readers.listing import STDIN
from gprep.readers.text.options import Several, TextOptions, check_count, items_of, list_option
from gprep.settings import checked, read_toml
from gprep.storage.urls import is_url, named_in

T = TypeVar("T", bound="TableSpec")

Chosen = str | int | None
"""A column, by its name or by its position from 0."""

_OF_EDGES = Scope("edges", also=("append",))
_NOT_FOR_TASKS = ("features", "type_column", "references", "unique", "static")


class TableSpec(TextOptions, kw_only=True, omit_defaults=True):
    """`path` becomes a list of files, folders, globs and tables in memory; each `Several` becomes a list."""

    path: Any = None
    """A file, a folder, a glob, a list of those, or a database."""
    table: Annotated[
        str | None,
        Option("Read only this table or view of a database, as one would a file.", "NAME"),
        Scope("edges", also=("append", "attach", "smiles"), formats=("database",)),
    ] = None
    features: Annotated[
        Several,
        list_option("The columns of feat; text is one-hot.", default="a node's numbers"),
        Scope(
            "nodes or edges",
            also=("append", "attach", "smiles"),
            helps={"attach": "Columns to put in feat, beside those that it has. Any other keeps its name."},
        ),
    ] = None
    split_column: Annotated[
        Chosen,
        Option("Column that puts each edge in train, valid or test.", "COLUMN"),
        Scope("edges", also=("attach", "smiles"), helps={"attach": "Column that puts each row in a split."}),
    ] = None
    type_column: Chosen = None
    """Column that gives each row a type of its own."""
    time: Chosen = None
    """Column of times: integers or dates."""
    static: bool = False
    """Whether its rows hold at all times."""
    categories: Several = None
    """Columns to store as codes, with their names."""
    drop: Several = None
    """Columns to leave out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.path = list(map(as_server, as_list(self.path)))
        self.features, self.categories, self.drop = map(items_of, (self.features, self.categories, self.drop))
        if self.static and self.time is not None:
            raise UsageError(
                f"A static table has no time, but {self.time!r} is given as one. Leave out one of the two."
            )

    def chosen_columns(self) -> list[str | int]:
        """Every column that it names."""
        single = [column for column in (self.time, self.split_column, self.type_column) if column is not None]
        return [*single, *(self.features or ()), *(self.categories or ()), *(self.drop or ())]

    def map_paths(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, path=list(map(change, self.path)))


class Target(TypedDict):
    """The node type that a reference leads to and, unless that is its id, the key by which it does."""

    type: str
    key: NotRequired[str]


class Reference(NamedTuple):
    """A foreign key. Commas separate the names in `columns`, and those in `key`, which is None for the target's id."""

    source: str
    columns: str
    target: str
    key: str | None = None

    @property
    def title(self) -> str:
        return f"{self.source}.{self.columns}"

    @property
    def types(self) -> list[EdgeType]:
        """Its edge type, and the reverse."""
        relation = "_".join(map(str, items_of(self.columns) or ()))
        return [(self.source, relation, self.target), (self.target, f"rev_{relation}", self.source)]


class NodeSpec(TableSpec, kw_only=True, omit_defaults=True):
    """A table with a row for each node, or for each graph. An `id` of no columns numbers the rows."""

    id: Annotated[
        Chosen | Several,
        Option("The node table's column of ids.", "COLUMN", flag="--node-id"),
        Scope("nodes", also=("append", "attach")),
    ] = None
    """The column of ids, a list of columns for a composite key, or `[]` to number the rows."""
    label: Annotated[
        Chosen | Several,
        list_option("The columns of labels in the table of nodes or graphs."),
        Scope("graphs or nodes", also=("append", "attach", "smiles")),
    ] = None
    type_column: Annotated[
        Chosen, Option("The node table's column of types.", "COLUMN", flag="--node-type-column"), Scope("nodes")
    ] = None
    references: dict[str, str | Target | list[str | Target]] = {}
    """For each column, or columns between commas, the table that it refers to, or a list of tables. To refer to a
    unique key other than the id, write `{ type = "TABLE", key = "COLUMNS" }`."""
    unique: list[str] = []
    """The keys beside its id that references use. They are filled in when it is read, and stored as text."""

    def foreign_keys(self, node_type: str) -> list[Reference]:
        targets = [(columns, target) for columns, given in self.references.items() for target in as_list(given)]
        return [
            Reference(
                node_type, columns, *([target] if isinstance(target, str) else [target["type"], target.get("key")])
            )
            for columns, target in targets
        ]

    def chosen_columns(self) -> list[str | int]:
        labels = items_of(self.label) if isinstance(self.label, str) else self.label
        return [*as_list(self.id), *as_list(labels), *super().chosen_columns()]


class TaskSpec(NodeSpec, kw_only=True, omit_defaults=True):
    """Rows that each have a node of `type`, a time and a label. There is a `path`, or a table for each `split`."""

    type: str | None = None
    """The node type, if there are several."""
    split: dict[str, Any] = {}
    """A table for each split, in place of one `path` with a column of splits."""
    inclusive: bool | None = None
    """Whether a row also sees the events at exactly its time."""
    until: Any = None
    """A row with a later time sees only what a row with this time would."""
    remove_columns: Several = None
    """Columns that would give the labels away, each as `TYPE.COLUMN`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if stray := [key for key in _NOT_FOR_TASKS if getattr(self, key)]:
            raise UsageError(f"A task has ids, times and labels, so {stray[0]} does not apply to it.")
        if self.split and (self.path or self.split_column is not None):
            raise UsageError("Give a task one table with a column of splits, or a table for each split, but not both.")
        self.remove_columns = items_of(self.remove_columns)
        self.until = None if self.until is None else str(self.until)

    def map_paths(self, change: Callable[[Any], Any]) -> Self:
        split = {name: list(map(change, as_list(paths))) for name, paths in self.split.items()}
        return structs.replace(super().map_paths(change), split=split)


class EdgeSpec(TableSpec, kw_only=True, omit_defaults=True):
    type: EdgeType = EDGE
    """The source type, the relation and the destination type. A type without a table takes its ids from the edges."""
    src: Annotated[Chosen, Option("Column of sources: its name, or its position from 0.", "COLUMN"), _OF_EDGES] = None
    dst: Annotated[Chosen, Option("Column of destinations.", "COLUMN"), _OF_EDGES] = None
    relation: Annotated[Chosen, Option("Column of relations, as in a knowledge graph.", "COLUMN"), _OF_EDGES] = None
    reverse: Annotated[str | None, Option("Also make the reverse edge type, with this name.", "NAME"), _OF_EDGES] = None
    type_column: Annotated[
        Chosen, Option("The edge table's column of types.", "COLUMN", flag="--edge-type-column"), Scope("edges")
    ] = None
    edges: Annotated[
        str | None,
        Option("The array of an .npz file that holds the edges.", "MEMBER"),
        Scope("edges", also=("append",), formats=("npz",)),
    ] = None
    edges_in: Annotated[
        Literal["rows", "columns"] | None,
        Option("Whether an array's rows or columns are edges."),
        Scope("edges", also=("append",), formats=("npy", "npz")),
    ] = None
    adjacency: Annotated[
        bool | None,
        Option("Each line is a source and then its destinations."),
        Scope("edges", also=("append",), formats=("text",)),
    ] = None
    split: dict[str, Any] = {}
    """A file of links for each split, as in `{ valid = "FILE" }`."""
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
    """A heading `[nodes.TYPE]` for each table of nodes."""
    edges: list[EdgeSpec] = []
    """A heading `[[edges]]` for each table of edges."""
    graphs: NodeSpec | None = None
    """The heading `[graphs]`, for a table with a row for each graph of a collection."""
    tasks: dict[str, TaskSpec] = {}
    """A heading `[tasks.NAME]` for each task."""
    time: Annotated[
        Chosen,
        Option("Column of times: integers or dates.", "COLUMN"),
        Scope("spec", also=("append", "attach", "smiles")),
    ] = None
    time_unit: TimeUnit | None = None
    """For arrays, and for the tables that have none of their own."""
    categories: Annotated[
        Several, list_option("Columns to store as codes, with their names."), Scope("spec", also=ALL_USES)
    ] = None
    drop: Annotated[Several, list_option("Columns to leave out."), Scope("spec", also=ALL_USES)] = None
    missing_nodes: Annotated[
        Literal["error", "drop", "add"] | None,
        Option("What to do if an edge's node has no row."),
        Scope(
            "spec",
            also=("append", "attach", "toml"),
            helps={
                "append": "What to do if an edge's node is new and has no row. By default, add it.",
                "attach": "What to do with a row whose node the dataset lacks: error or drop.",
            },
        ),
    ] = None
    graph_id: Annotated[
        Chosen,
        Option("Column that says which graph of a collection a row is in.", "COLUMN"),
        Scope("spec", also=("append",)),
    ] = None
    relabel: Annotated[
        bool,
        Option("Number the nodes from 0 without gaps, and keep their ids as orig_id."),
        Scope("spec", also=("toml",)),
    ] = False
    string_ids: Annotated[
        bool, Option("Read ids as text, even those that look like numbers."), Scope("spec", also=("toml",))
    ] = False
    num_nodes: Annotated[int | None, Option("Number of nodes.", "N", default="largest id + 1"), Scope("spec")] = None
    node_attr: Annotated[
        dict[str, Any],
        Option("Attach a file, or a member of the .npz file, with a row per node.", "NAME=ARRAY", path=True),
        Scope(
            "spec",
            also=("append", "attach"),
            helps={
                "append": "An array with a row for each row of the node table.",
                "attach": "An array with a row for each node, in the dataset's order.",
            },
        ),
    ] = {}
    edge_attr: Annotated[
        dict[str, Any],
        Option("Attach an array with a row per edge.", "NAME=ARRAY", path=True),
        Scope(
            "spec",
            also=("append", "attach"),
            helps={
                "append": "An array with a row for each new edge.",
                "attach": "An array with a row for each edge, in the dataset's order.",
            },
        ),
    ] = {}
    split: Annotated[
        dict[str, Any],
        Option("Attach a split: node ids or a mask, or a table of edges.", "NAME=FILE", path=True),
        Scope(
            "spec",
            also=("attach",),
            helps={"attach": "A split: an array of original ids, or a mask; or a task's table."},
        ),
    ] = {}

    def __post_init__(self) -> None:
        self.categories, self.drop = items_of(self.categories), items_of(self.drop)
        check_count("--num-nodes", self.num_nodes)
        if self.num_nodes is not None and (self.relabel or self.string_ids or self.is_typed or self.is_collection):
            raise UsageError("--num-nodes is for integer ids that stay as they are; relabelling counts the nodes.")
        if sum(isinstance(path, str) and path == STDIN for table in self.tables() for path in table.path) > 1:
            raise UsageError("The edges and the node table cannot both come from stdin.")
        if "" in (*self.node_attr, *self.edge_attr, *self.split):
            raise UsageError("An attached array needs a name, as in feat=x.npy.")
        types = [edge_type for edges in self.edges for edge_type in edges.types]
        types += [edge_type for reference in self.references for edge_type in reference.types]
        if unnamed := [edge_type for edge_type in types if not edge_type[1]]:
            raise UsageError(f"A reference of {unnamed[0][0]} names no column.")
        if self.is_collection and self.is_relational:
            raise UsageError("References join the tables of one graph, so they do not go with --graph-id.")
        if twice := [edge_type for edge_type in types if types.count(edge_type) > 1]:
            raise UsageError(f"The edge type {describe(twice[0])} is given twice. List all its files in one path.")
        if self.graphs is not None and self.edges and not self.is_collection:
            raise UsageError("A table of graphs is for a collection. Name the edges' column of graphs with --graph-id.")

    @property
    def node_types(self) -> list[str]:
        ends = [name for edges in self.edges for name in edges.type[::2]]
        return list(dict.fromkeys([*self.nodes, *ends, *(reference.target for reference in self.references)]))

    @property
    def references(self) -> list[Reference]:
        return [reference for name, table in self.nodes.items() for reference in table.foreign_keys(name)]

    @property
    def is_relational(self) -> bool:
        """Whether the rules for the ids and the times of tables that refer to each other apply."""
        return any(table.references for table in self.nodes.values())

    @property
    def is_typed(self) -> bool:
        has_column = any(nodes.type_column is not None for nodes in self.nodes.values())
        return self.node_types != [EDGE[0]] or has_column or self.is_relational

    @property
    def is_collection(self) -> bool:
        return self.graph_id is not None

    def tables(self) -> Iterator[TableSpec]:
        yield from self.edges
        yield from self.nodes.values()
        if self.graphs is not None:
            yield self.graphs
        yield from self.tasks.values()

    def map_tables(self, change: Callable[[Any], Any]) -> Self:
        nodes = {name: change(table) for name, table in self.nodes.items()}
        graphs = None if self.graphs is None else change(self.graphs)
        tasks = {name: change(table) for name, table in self.tasks.items()}
        return structs.replace(self, nodes=nodes, edges=list(map(change, self.edges)), graphs=graphs, tasks=tasks)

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
        nodes = content.get("nodes", {})
        if not isinstance(nodes, dict) or not all(isinstance(table, dict) for table in nodes.values()):
            raise UsageError("each node type needs a heading with its name, such as [nodes.user].")
        has_references = any(table.get("references") for table in nodes.values())
        if not isinstance(content.setdefault("edges", []), list) or not (content["edges"] or has_references):
            raise UsageError(
                "each edge type needs the heading [[edges]], with two pairs of brackets, or an entry in the "
                "`references` of a node table."
            )
        tables: list[tuple[Any, type, str]] = [(table, NodeSpec, f"[nodes.{name}]") for name, table in nodes.items()]
        tables += [(table, EdgeSpec, f"[[edges]] {number}") for number, table in enumerate(content["edges"], 1)]
        if "graphs" in content:
            tables.append((content["graphs"], NodeSpec, "[graphs]"))
        tasks = content.get("tasks", {})
        if not isinstance(tasks, dict) or not all(isinstance(table, dict) for table in tasks.values()):
            raise UsageError("each task needs a heading with its name, such as [tasks.churn].")
        tables += [(table, TaskSpec, f"[tasks.{name}]") for name, table in tasks.items()]
        for table, kind, where in tables:
            paths = checked(table, kind, where).path
            if not all(isinstance(name, str | Server) for name in paths) or not (paths or table.get("split")):
                raise UsageError(f"{where} needs a path: a file, a folder or a glob, or a list of them.")
        spec: Spec = checked(content, Spec, "the top level")
        for edges, table in zip(spec.edges, content["edges"], strict=True):
            edges.has_type = "type" in table
        ends = {name for edges in spec.edges for name in edges.type[::2]}
        if wrong := [each for each in spec.references if each.target not in (*spec.nodes, *ends)]:
            raise UsageError(f"in {wrong[0].title}: {unknown('table', wrong[0].target, spec.nodes)}")
        if stray := [name for name in spec.nodes if name not in ends and not has_references]:
            raise UsageError(f"no edge type has [nodes.{stray[0]}] at an end. They join: {', '.join(sorted(ends))}.")
        for table in spec.tables():
            table.time_unit = table.time_unit or spec.time_unit
        arrays = [*spec.node_attr.values(), *spec.edge_attr.values(), *spec.split.values()]

        def located(name: Any) -> Any:
            """An attached array that is no file may be a member of the .npz file."""
            if isinstance(name, Server):
                return name
            place = named_in(origin or path, _checked_path(name))
            is_member = name in arrays and not Path(name).suffix and not is_url(place) and not Path(place).exists()
            return name if is_member else as_server(place)

        return spec.map_paths(located)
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
