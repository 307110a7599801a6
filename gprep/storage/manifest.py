"""The records in `manifest.json`. docs/format.md says what each field means."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from gprep.model.names import EdgeType, Group, Side
from gprep.model.packed import Encoding, Kind
from gprep.model.sparse import Layout

FORMAT_VERSION = 1
MAX_COUNT = 2**48

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Shape = Annotated[tuple[Count, ...], Meta(max_length=16)]
Span = tuple[Count, Count]


class Record(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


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
    layout: Layout | None = None
    arrays: dict[str, Array]

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.kind, self.dtype, self.shape[1:], self.layout)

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
    arrays: dict[str, Array]
    attributes: dict[str, Column] = {}


class Ids(Record, frozen=True, kw_only=True):
    """What a split's numbers refer to. Nodes are of `node_type`, or of the type in each row of `type_field`."""

    space: Literal["nodes", "graphs", "none"]
    node_type: str | None = None
    type_field: str | None = None


class Split(Record, frozen=True, kw_only=True):
    """One array of a split: all of it if `field` is None. `ids` is None if nobody knows what it refers to."""

    scheme: str
    name: str
    field: str | None = None
    ids: Ids | None
    column: Column

    @property
    def label(self) -> str:
        return "/".join(filter(None, (self.scheme, self.name, self.field)))


class Task(Record, frozen=True, kw_only=True):
    """What the OGB catalogue says about the dataset."""

    name: str
    level: Literal["node", "link", "graph"]
    type: str
    metric: str
    num_tasks: int | None = None
    num_classes: int | None = None
    dedup_keys: tuple[str, ...] = ()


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
    name: str = ""
    num_graphs: Count
    nodes: dict[str, NodeSet]
    edges: tuple[EdgeSet, ...]
    graph: dict[str, Column] = {}
    splits: tuple[Split, ...] = ()
    """The first one's scheme is the default."""
    task: Task | None = None
    files: dict[str, File] = {}
    shards: tuple[ShardSpan, ...] = ()
    steps: tuple[Step, ...] = ()
    made_from: tuple[str, ...] = ()
    key: str = ""
    checksum: str = ""

    def groups(self) -> Iterator[tuple[Group, int, dict[str, Column]]]:
        """Each node type, each edge type and the graphs, with its number of rows and its attributes."""
        for name, nodes in self.nodes.items():
            yield name, nodes.count, nodes.attributes
        for edges in self.edges:
            yield edges.type, edges.count, edges.attributes
        yield None, self.num_graphs, self.graph

    def map_attributes(self, change: Callable[[Group, dict[str, Column]], dict[str, Column]]) -> "Manifest":
        """This manifest with `change(group, attributes)` in place of each group's attributes."""
        nodes = {name: structs.replace(n, attributes=change(name, n.attributes)) for name, n in self.nodes.items()}
        edges = tuple(structs.replace(e, attributes=change(e.type, e.attributes)) for e in self.edges)
        return structs.replace(self, nodes=nodes, edges=edges, graph=change(None, self.graph))

    def map_arrays(self, change: Callable[[Array], Array]) -> "Manifest":
        """This manifest with `change(array)` in place of each array."""

        def visit(value: Any) -> Any:
            if isinstance(value, Array):
                return change(value)
            if isinstance(value, Manifest | NodeSet | EdgeSet | Split | Column):
                return structs.replace(value, **visit(structs.asdict(value)))
            if isinstance(value, dict):
                return {name: visit(item) for name, item in value.items()}
            return tuple(map(visit, value)) if isinstance(value, tuple) else value

        return visit(self)

    def arrays(self) -> Iterator[Array]:
        for nodes in self.nodes.values():
            yield nodes.ptr
        for edges in self.edges:
            yield edges.ptr
            yield from edges.arrays.values()
        for _, _, attributes in self.groups():
            for column in attributes.values():
                yield from column.arrays.values()
        for split in self.splits:
            yield from split.column.arrays.values()

    def all_files(self) -> Iterator[File]:
        for array in self.arrays():
            yield from array.parts
        yield from self.files.values()
