"""The records in `manifest.json`. docs/reference/format.md says what each field means."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from gprep.errors import DataError
from gprep.format.source import Source
from gprep.model.meaning import Feature, Propagation, Scaling, Time
from gprep.model.names import EdgeType, Group, Side
from gprep.model.packed import Encoding, Kind
from gprep.model.sparse import SparseLayout
from gprep.model.splits import Links, Split

FORMAT_VERSION = 3
MAX_COUNT = 2**48
ID = "id"
"""The array of a task that holds node ids."""

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Shape = Annotated[tuple[Count, ...], Meta(max_length=16)]
Span = tuple[Count, Count]
Need = Literal["required", "optional"]
"""Whether a reader that does not know a feature must refuse the dataset, or may pass the feature over."""


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Defaults are not written and unknown fields are passed over, so a record can gain fields."""


class File(Record, frozen=True, kw_only=True):
    path: str
    bytes: Count
    digest: str


class Part(File, frozen=True, kw_only=True):
    """One `.npy` file, with the rows [start, stop) of an array."""

    start: Count
    stop: Count


class Array(Record, frozen=True, kw_only=True):
    dtype: str
    shape: Shape
    parts: tuple[Part, ...]


class Column(Record, frozen=True, kw_only=True):
    """An attribute. `shape` includes the rows; `arrays` has the encoding's components and, if ragged, "offsets"."""

    kind: Kind
    dtype: str
    shape: Shape
    layout: SparseLayout | None = None
    categories: Sequence[str] = ()
    """Not written. An open dataset has here what `names` holds, and a stage puts here what is to be stored there."""
    names: "Column | None" = None
    """Text with a row for each code of a category. Columns with the same names share its files."""
    rounded: bool = False
    time: Time | None = None
    columns: tuple[Feature, ...] = ()
    scalings: tuple[Scaling, ...] = ()
    propagation: Propagation | None = None
    arrays: dict[str, Array]

    @property
    def encoding(self) -> Encoding:
        fields: dict[str, Any] = {name: getattr(self, name) for name in Encoding._fields}
        fields["shape"] = self.shape[1:]
        return Encoding(**fields)

    @property
    def nbytes(self) -> int:
        return sum(part.bytes for array in self.arrays.values() for part in array.parts)


class NodeSet(Record, frozen=True, kw_only=True):
    count: Count
    ptr: Array
    attributes: dict[str, Column] = {}


class Order(Record, frozen=True, kw_only=True):
    """Edges are sorted by graph, row, column and `keys`; if `distinct`, no two agree in all of these."""

    rows: Side
    keys: tuple[str, ...] = ()
    distinct: bool = False


class EdgeSet(Record, frozen=True, kw_only=True):
    """`arrays` has "src" and "dst" or, if there is an `order`, "indptr" and "indices". Ids are local to a graph."""

    type: EdgeType
    count: Count
    ptr: Array
    order: Order | None = None
    keys: tuple[str, ...] = ()
    """The attributes, such as a time or a relation, that were declared to tell parallel edges apart."""
    undirected: bool = False
    """Whether an edge and its reverse are declared to be one link."""
    reverse: str | None = None
    """The relation of the type that is declared to hold the same links the other way."""
    static: bool = False
    """Whether the edges are declared to hold at all times."""
    arrays: dict[str, Array]
    attributes: dict[str, Column] = {}

    @property
    def reverse_type(self) -> EdgeType | None:
        return None if self.reverse is None else (self.type[2], self.reverse, self.type[0])


class History(Record, frozen=True, kw_only=True):
    """The edges that a split by time took out of the graph: those whose attribute `time` is `since` or later.

    There is an edge set for each type that was cut, with the same attributes as the graph's. Steps change both alike,
    through `Snapshot.history` and `Draft.history`, and never let these edges decide anything about the graph's.
    """

    time: str
    since: int | float
    edges: tuple[EdgeSet, ...]


class Index(Record, frozen=True, kw_only=True):
    """For sampling from a CSR matrix: each row's "edges" in order with their "times", or the "sums" of its weights."""

    late: bool = False
    """Whether the time of some edge's source is later than the edge's own."""
    arrays: dict[str, Array]


class Task(Record, frozen=True, kw_only=True):
    """What the OGB catalogue says about the dataset."""

    name: str
    level: Literal["node", "link", "graph"]
    type: str
    metric: str
    num_tasks: int | None = None
    num_classes: int | None = None
    dedup_keys: tuple[str, ...] = ()


class NodeTask(Record, frozen=True, kw_only=True):
    """Predictions for nodes of one `type` at given times. Each split has "id", "time" and perhaps "label"."""

    type: str
    splits: dict[str, dict[str, Column]]
    inclusive: bool = False
    """Whether a row also sees the events at exactly its time."""
    until: int | None = None
    """A row with a later time sees only what a row with this time would."""
    remove_columns: tuple[tuple[str, str], ...] = ()
    """What would give the labels away: a node type, with an attribute or a source of its "feat"."""

    @property
    def classes(self) -> Sequence[str]:
        return next((rows["label"].categories for rows in self.splits.values() if "label" in rows), ())

    def columns(self) -> Iterator[tuple[str, str, Column]]:
        """Each array, after its split and its name."""
        return ((split, name, column) for split, rows in self.splits.items() for name, column in rows.items())


class ShardSpan(Record, frozen=True, kw_only=True):
    """The graphs, the nodes by type, and the edges in the order of `Manifest.edges`, that one shard holds."""

    graphs: Span
    nodes: dict[str, Span]
    edges: tuple[Span, ...]


class Step(Record, frozen=True, kw_only=True):
    name: str
    version: int
    params: dict[str, Any]
    report: dict[str, Any] = {}
    warnings: tuple[str, ...] = ()


class Manifest(Record, frozen=True, kw_only=True):
    format: Literal["gprep"] = "gprep"
    version: int = FORMAT_VERSION
    features: dict[str, Need] = {}
    """What it holds beyond version 1. It is filled in on writing, from FEATURES."""
    name: str = ""
    num_graphs: Count
    nodes: dict[str, NodeSet]
    edges: tuple[EdgeSet, ...]
    history: History | None = None
    graph: dict[str, Column] = {}
    splits: tuple[Split[Column], ...] = ()
    """The first one's scheme is the default."""
    task: Task | None = None
    tasks: dict[str, NodeTask] = {}
    files: dict[str, File] = {}
    indexes: dict[str, Index] = {}
    """By a digest of the arrays that each was made from. The pipeline keeps them up to date, and steps need not."""
    shards: tuple[ShardSpan, ...] = ()
    parts: dict[str, tuple[Count, ...]] = {}
    """For each node type of one big graph, where each part of a partition starts and ends."""
    source: Source = field(default_factory=Source)
    obsolete: tuple[Column, ...] = ()
    """Arrays in the folder of an older version that version 3 has no use for. It is never written."""
    steps: tuple[Step, ...] = ()
    made_from: tuple[str, ...] = ()
    key: str = ""
    checksum: str = ""

    @property
    def num_parts(self) -> int:
        return max((len(bounds) - 1 for bounds in self.parts.values()), default=0)

    def dedup_keys(self, edges: EdgeSet) -> tuple[str, ...]:
        """The attributes that, by the dataset's nature, tell its parallel edges apart."""
        keys = dict.fromkeys((*edges.keys, *(self.task.dedup_keys if self.task else ())))
        return tuple(key for key in keys if key in edges.attributes)

    def default_scheme(self) -> dict[str, Split[Column]]:
        """Its splits, by name."""
        return {split.name: split for split in self.splits if split.scheme == self.splits[0].scheme}

    def check_splits_can_follow(self) -> None:
        """Before nodes get new ids."""
        for split in self.splits:
            if split.unknown:
                label = "/".join(filter(None, [split.label, next(iter(split.unknown))]))
                raise DataError(f"The split {label} does not say whether it holds node ids, so it cannot follow.")

    def edge_set(self, edge_type: EdgeType) -> EdgeSet:
        return next(edges for edges in self.edges if edges.type == edge_type)

    @property
    def history_edges(self) -> tuple[EdgeSet, ...]:
        return self.history.edges if self.history else ()

    def with_history(self, edges: Iterable[EdgeSet]) -> "Manifest":
        """With these edges in place of the history's, if it has one."""
        return structs.replace(self, history=self.history and structs.replace(self.history, edges=tuple(edges)))

    def groups(self) -> Iterator[tuple[Group, int, dict[str, Column]]]:
        """Each node type, each edge type and the graphs, with its number of rows and its attributes."""
        for name, nodes in self.nodes.items():
            yield name, nodes.count, nodes.attributes
        for edges in self.edges:
            yield edges.type, edges.count, edges.attributes
        yield None, self.num_graphs, self.graph

    def columns(self) -> Iterator[Column]:
        """Every attribute, and every array of a split or a task."""
        for _, _, attributes in self.groups():
            yield from attributes.values()
        for edges in self.history_edges:
            yield from edges.attributes.values()
        for split in self.splits:
            yield from split.all_arrays()
        for task in self.tasks.values():
            yield from (column for _, _, column in task.columns())
        yield from self.obsolete

    def map_attributes(self, change: Callable[[Group, dict[str, Column]], dict[str, Column]]) -> "Manifest":
        """This manifest with `change(group, attributes)` in place of each group's attributes."""
        nodes = {name: structs.replace(n, attributes=change(name, n.attributes)) for name, n in self.nodes.items()}
        edges = tuple(structs.replace(e, attributes=change(e.type, e.attributes)) for e in self.edges)
        return structs.replace(self, nodes=nodes, edges=edges, graph=change(None, self.graph))

    def map_columns(self, change: Callable[[Column], Column]) -> "Manifest":
        """This manifest with `change(column)` in place of each of its `columns`."""
        return _map_records(self, Column, change)

    def with_attribute(self, group: Group, name: str, column: Column) -> "Manifest":
        return self.map_attributes(lambda own, columns: columns | {name: column} if own == group else columns)

    def map_arrays(self, change: Callable[[Array], Array]) -> "Manifest":
        """This manifest with `change(array)` in place of each array."""
        return _map_records(self, Array, change)

    def arrays(self) -> Iterator[Array]:
        for nodes in self.nodes.values():
            yield nodes.ptr
        for edges in (*self.edges, *self.history_edges):
            yield edges.ptr
            yield from edges.arrays.values()
        for column in self.columns():
            yield from column.arrays.values()
        shared = (array for column in self.columns() if column.names for array in column.names.arrays.values())
        yield from dict.fromkeys(shared)
        for index in self.indexes.values():
            yield from index.arrays.values()

    def all_files(self) -> Iterator[File]:
        for array in self.arrays():
            yield from array.parts
        yield from self.files.values()

    @property
    def nbytes(self) -> int:
        return sum(file.bytes for file in self.all_files())


def _map_records(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to each record of this kind within it."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, Manifest | NodeSet | EdgeSet | History | Index | Split | Links | NodeTask | Column):
        return structs.replace(value, **_map_records(structs.asdict(value), kind, change))
    if isinstance(value, dict):
        return {name: _map_records(item, kind, change) for name, item in value.items()}
    return tuple(_map_records(item, kind, change) for item in value) if isinstance(value, tuple) else value


FEATURES: dict[str, tuple[Need, Callable[[Manifest], bool]]] = {
    "categories": ("optional", lambda manifest: any(column.names for column in manifest.columns())),
    "keys": ("optional", lambda manifest: any(edges.keys for edges in manifest.edges)),
    "rounded": ("optional", lambda manifest: any(column.rounded for column in manifest.columns())),
    "parts": ("optional", lambda manifest: bool(manifest.parts)),
    "indexes": ("optional", lambda manifest: bool(manifest.indexes)),
    "history": ("optional", lambda manifest: manifest.history is not None),
    "tasks": ("optional", lambda manifest: bool(manifest.tasks)),
}
"""Each feature that this gprep knows: whether a reader needs to know it, and whether a manifest uses it."""
