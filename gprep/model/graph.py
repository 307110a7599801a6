"""One graph, plain or typed."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, overload

import numpy as np

from gprep.errors import DataError, UsageError, unknown
from gprep.model.csr import CSR, compress
from gprep.model.edge_index import as_edge_index
from gprep.model.indexing import as_integer
from gprep.model.names import EDGE, NODE, Attributes, EdgeType, Group, Side, describe
from gprep.model.sparse import Sparse
from gprep.model.values import as_row, as_values, check_sparse, mapped


class _InPyg:
    """A name that only PyG's graphs have. `own` is what a graph here has in its place."""

    def __init__(self, own: str = "") -> None:
        self._own = own

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        advice = 'Pass to="pyg" to the loader or to ds.batches, or write gprep.convert(graph, "pyg").'
        without = f" Without PyG, read .{self._own}." if self._own else ""
        raise AttributeError(f"A {owner.__name__} has no {self._name!r}, which is PyG's. {advice}{without}")


class Nodes:
    """The nodes of one type."""

    x, y = _InPyg('node["feat"]'), _InPyg('node["label"]')

    def __init__(self, num_nodes: int, node: Attributes[Any]) -> None:
        self.num_nodes = num_nodes
        self.node = node


class Edges:
    """The edges of one type. `sizes` counts the nodes of its source and destination types."""

    edge_attr = _InPyg('edge["feat"]')

    def __init__(self, edge_index: np.ndarray, sizes: tuple[int, int], edge: Attributes[Any]) -> None:
        self.edge_index = edge_index
        self.sizes = sizes
        self.edge = edge

    @property
    def num_edges(self) -> int:
        return self.edge_index.shape[1]

    def csr(self, rows: Side | None = None) -> CSR:
        edge_index = np.asarray(as_values(self.edge_index, "edge_index"))
        return compress(edge_index, self.sizes, check_side(rows or "dst"))


class Graph:
    """Nodes, edges and their attributes.

    A plain graph takes a count, a (2, E) array of sources and destinations, and attributes by name:

        Graph(num_nodes=3, edge_index=[[0], [1]], node={"feat": x}, edge={"year": [1999]}, graph={"label": 1})

    In a typed graph, `num_nodes` and `node` are keyed by node type, and `edge_index` and `edge` by
    (source type, relation, destination type). `g["paper"]` and `g["author", "writes", "paper"]` select a type.
    NumPy arrays and CPU tensors are shared, not copied.
    """

    _nodes: dict[str, Any]
    _edges: dict[EdgeType, Any]
    graph: Attributes[Any]

    x, y, edge_attr = _InPyg('node["feat"]'), _InPyg('node["label"] or .graph["label"]'), _InPyg('edge["feat"]')
    x_dict, edge_index_dict, to = _InPyg(), _InPyg(), _InPyg()

    def __init__(
        self,
        num_nodes: int | Mapping[str, int],
        edge_index: Any = None,
        node: Mapping[str, Any] | None = None,
        edge: Mapping[Any, Any] | None = None,
        graph: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(num_nodes, Mapping):
            if isinstance(edge_index, Mapping):
                raise DataError("edge_index is keyed by edge type, so num_nodes must be keyed by node type.")
            num_nodes, edge_index = {NODE: num_nodes}, {EDGE: edge_index}
            node, edge = {NODE: node}, {EDGE: edge}
        if not isinstance(edge_index, Mapping | None):
            raise DataError("num_nodes is keyed by node type, so edge_index must be keyed by edge type.")
        edge_index, node, edge = edge_index or {}, _by_name(node, "node"), _by_name(edge, "edge")
        for given, declared, what in ((node, num_nodes, "node type"), (edge, edge_index, "edge type")):
            if stray := [name for name in given if name not in declared]:
                raise unknown(what, stray[0], declared)
        self._nodes = {name: _nodes(name, count, node.get(name, {})) for name, count in num_nodes.items()}
        self._edges = {name: _edges(name, ids, edge.get(name, {}), self._nodes) for name, ids in edge_index.items()}
        self.graph = check_attributes(graph, "graph", None)

    @classmethod
    def _of(cls, nodes: dict[str, Any], edges: dict[EdgeType, Any], graph: Attributes[Any]) -> Self:
        """A graph from parts that are already checked."""
        self = cls.__new__(cls)
        self._nodes, self._edges, self.graph = nodes, edges, graph
        return self

    @property
    def node_types(self) -> list[str]:
        """The names of the node types."""
        return list(self._nodes)

    @property
    def edge_types(self) -> list[EdgeType]:
        """Each edge type, as its source type, relation and destination type."""
        return list(self._edges)

    @property
    def typed(self) -> bool:
        """Whether its types have names of their own."""
        return self.node_types != [NODE] or self.edge_types != [EDGE]

    @property
    def num_nodes(self) -> int:
        """The number of nodes, of all types."""
        return sum(nodes.num_nodes for nodes in self._nodes.values())

    @property
    def num_edges(self) -> int:
        """The number of edges, of all types."""
        return sum(edges.num_edges for edges in self._edges.values())

    @property
    def node(self) -> Attributes[Any]:
        """The nodes' attributes by name. With several types, use `g[type].node`."""
        return self._only_nodes().node

    @property
    def edge(self) -> Attributes[Any]:
        """The edges' attributes by name. With several types, use `g[type].edge`."""
        return self._only_edges().edge

    @property
    def edge_index(self) -> np.ndarray:
        """Integers of shape (2, E): sources, then destinations."""
        return self._only_edges().edge_index

    def csr(self, rows: Side | None = None) -> CSR:
        """The adjacency. Rows are destinations, unless `rows` or the stored CSR says "src"."""
        return self._only_edges().csr(rows)

    @overload
    def __getitem__(self, name: str) -> Nodes: ...
    @overload
    def __getitem__(self, name: EdgeType) -> Edges: ...
    def __getitem__(self, name: str | EdgeType) -> Nodes | Edges:
        if not isinstance(name, str | tuple):
            raise UsageError(f"A graph is indexed by type, not by {name!r}. For a batch's graphs, call unbatch().")
        types: dict[Any, Any] = self._edges if isinstance(name, tuple) else self._nodes
        if name not in types:
            raise unknown("edge type" if isinstance(name, tuple) else "node type", name, types)
        return types[name]

    def __contains__(self, name: object) -> bool:
        return name in self._nodes or name in self._edges

    def __repr__(self) -> str:
        types = f", node_types={self.node_types}" if self.typed else ""
        return f"{type(self).__name__}(num_nodes={self.num_nodes}, num_edges={self.num_edges}{types})"

    def _members(self) -> "list[Graph]":
        """The single graphs that this one consists of."""
        return [self]

    def _require_whole(self) -> None:
        for name, edges in self._edges.items():
            if edges.sizes != (self._nodes[name[0]].num_nodes, self._nodes[name[2]].num_nodes):
                raise UsageError("This shard is part of one graph, and its edges name nodes that it lacks. Use ds[0].")

    def _map(self, kind: Any, values: Callable[[Any], Any], ids: Callable[[Any], Any]) -> Any:
        """A graph of class `kind`, with `values` applied to each attribute and mask and `ids` to other arrays."""
        nodes = {name: Nodes(n.num_nodes, mapped(n.node, values)) for name, n in self._nodes.items()}
        edges = {name: Edges(ids(e.edge_index), e.sizes, mapped(e.edge, values)) for name, e in self._edges.items()}
        return kind._of(nodes, edges, mapped(self.graph, values))

    def _groups(self) -> Iterator[tuple[Group, int | None, Attributes[Any]]]:
        """Each node type and edge type with its number of rows and its attributes, then the graph's own."""
        for name, nodes in self._nodes.items():
            yield name, nodes.num_nodes, nodes.node
        for edge_type, edges in self._edges.items():
            yield edge_type, edges.num_edges, edges.edge
        yield None, None, self.graph

    def _only_nodes(self) -> Any:
        return _only(self._nodes, "node")

    def _only_edges(self) -> Any:
        return _only(self._edges, "edge")


def check_side(rows: str) -> Side:
    if rows not in ("src", "dst"):
        raise unknown("orientation", rows, ("dst", "src"))
    return "src" if rows == "src" else "dst"


def _only(types: dict[Any, Any], what: str) -> Any:
    if len(types) != 1:
        raise UsageError(f"This graph has {len(types)} {what} types. Select one, as g[type], from {list(types)}.")
    return next(iter(types.values()))


def _nodes(name: str, count: Any, attributes: Mapping[str, Any]) -> Nodes:
    if not isinstance(name, str):
        raise DataError(f"The node type {name!r} is not a string.")
    if (number := as_integer(count)) is None or number < 0:
        raise DataError(f"num_nodes is {count!r}; expected a whole number, 0 or more.")
    return Nodes(number, check_attributes(attributes, name, number))


def _edges(name: EdgeType, edge_index: Any, attributes: Mapping[str, Any], nodes: dict[str, Nodes]) -> Edges:
    if not (isinstance(name, tuple) and len(name) == 3 and all(isinstance(part, str) for part in name)):
        raise DataError(f"The edge type {name!r} is not (source type, relation, destination type).")
    if missing := [end for end in name[::2] if end not in nodes]:
        raise DataError(f"The edge type {name} needs a count of {missing[0]!r} nodes in num_nodes.")
    sizes = nodes[name[0]].num_nodes, nodes[name[2]].num_nodes
    ids = as_edge_index(edge_index, sizes, name)
    return Edges(ids, sizes, check_attributes(attributes, describe(name), ids.shape[1]))


def check_attributes(given: Mapping[str, Any] | None, owner: str, rows: int | None) -> Attributes[Any]:
    """`given` as arrays of `rows` rows each or, if that is None, as the values of one graph."""
    attributes: Attributes[Any] = Attributes()
    for name, value in _by_name(given, owner).items():
        what = f"The {owner} attribute {name!r}"
        if not isinstance(name, str):
            raise DataError(f"{what} needs a string as its name.")
        values = as_row(value, what) if rows is None else as_values(value, what)
        attributes[name] = check_sparse(values, what) if isinstance(values, Sparse) else values
        if rows is not None and values.shape[:1] != (rows,):
            raise DataError(f"{what} has shape {values.shape}; expected {rows} rows, one for each {owner}.")
    return attributes


def _by_name(given: Any, owner: str) -> Mapping[Any, Any]:
    if not isinstance(given, Mapping | None):
        raise DataError(f'The {owner} attributes are of type {type(given).__name__}; name each, as {{"feat": values}}.')
    return given or {}
