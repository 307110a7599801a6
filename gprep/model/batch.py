"""Several graphs as one."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from gprep.model.graph import Edges, Graph, Nodes
from gprep.model.names import Attributes
from gprep.model.stack import stacks
from gprep.model.values import as_values, mapped, select


class BatchNodes(Nodes):
    """Graph `i` has the nodes `ptr[i]:ptr[i + 1]`. In a padded batch, `mask` is false for the padding."""

    def __init__(self, num_nodes: int, node: Attributes[Any], ptr: Any, mask: Any = None) -> None:
        self.num_nodes, self.node, self.ptr, self.mask = num_nodes, node, ptr, mask

    @cached_property
    def batch(self) -> np.ndarray:
        """The graph of each node."""
        return np.arange(len(self.ptr) - 1).repeat(self.ptr[1:] - self.ptr[:-1])


class BatchEdges(Edges):
    """Graph `i` has the edges `ptr[i]:ptr[i + 1]`. In a padded batch, `mask` is false for the padding."""

    def __init__(
        self, edge_index: Any, sizes: tuple[int, int], edge: Attributes[Any], ptr: Any, mask: Any = None
    ) -> None:
        self.edge_index, self.sizes, self.edge, self.ptr, self.mask = edge_index, sizes, edge, ptr, mask


class Batch(Graph):
    """Graphs joined into one, with no edges between them. `gprep.collate` and `ds.batch` make one.

    Node ids count through all the graphs, and a graph attribute has a row for each. Ids and offsets are int64.
    In a typed batch, `b[type]` has `ptr` and `mask`, and for a node type `batch`. Masks are None without padding.
    """

    num_graphs: int
    graph_mask: Any = None
    graph_ids: Any = None
    """Each graph's id in its dataset, or -1 for padding. None if the graphs came from no dataset."""

    @classmethod
    def _of_graphs(cls, nodes: dict, edges: dict, graph: Attributes[Any], count: int, mask: Any, ids: Any) -> Self:
        self = cls._of(nodes, edges, graph)
        self.num_graphs, self.graph_mask, self.graph_ids = count, mask, ids
        return self

    @property
    def ptr(self) -> np.ndarray:
        """Where each graph's nodes start and end, of shape (num_graphs + 1,)."""
        return self._only_nodes().ptr

    @property
    def edge_ptr(self) -> np.ndarray:
        """Where each graph's edges start and end, of shape (num_graphs + 1,)."""
        return self._only_edges().ptr

    @property
    def batch(self) -> np.ndarray:
        """The graph of each node, of shape (num_nodes,)."""
        return self._only_nodes().batch

    @property
    def node_mask(self) -> Any:
        """False for the nodes of the padding."""
        return self._only_nodes().mask

    @property
    def edge_mask(self) -> Any:
        """False for the edges of the padding."""
        return self._only_edges().mask

    def __len__(self) -> int:
        return self.num_graphs

    def __repr__(self) -> str:
        return super().__repr__().replace("(", f"(num_graphs={self.num_graphs}, ", 1)

    def unbatch(self) -> list[Graph]:
        """The graphs, without any padding. They hold NumPy arrays, and share dense attributes with the batch."""
        batch = self._map(Batch, _as_numpy, _as_numpy)
        count = self.num_graphs if batch.graph_mask is None else int(batch.graph_mask.sum())
        ptr = {name: rows.ptr.tolist() for name, rows in (batch._nodes | batch._edges).items()}
        graphs = []
        for index in range(count):
            nodes, edges = {}, {}
            for name, joined in batch._nodes.items():
                start, stop = ptr[name][index : index + 2]
                nodes[name] = Nodes(stop - start, select(joined.node, slice(start, stop)))
            for name, joined in batch._edges.items():
                rows, (source, _, target) = slice(*ptr[name][index : index + 2]), name
                edge_index = _shifted_back(joined.edge_index[:, rows], ptr[source][index], ptr[target][index])
                sizes = nodes[source].num_nodes, nodes[target].num_nodes
                edges[name] = Edges(edge_index, sizes, select(joined.edge, rows))
            graphs.append(Graph._of(nodes, edges, select(batch.graph, index)))
        return graphs

    def _members(self) -> list[Graph]:
        return self.unbatch()

    def _slice(self, start: int, stop: int) -> "Batch":
        """The graphs [start, stop) of a dataset's unpadded NumPy batch, sharing its dense attributes."""
        nodes, edges, firsts, graphs = {}, {}, {}, slice(start, stop)
        for name, joined in self._nodes.items():
            ptr = joined.ptr[start : stop + 1]
            firsts[name] = low = ptr.item(0)
            high = ptr.item(-1)
            nodes[name] = BatchNodes(high - low, select(joined.node, slice(low, high)), ptr - low)
            nodes[name].batch = joined.batch[low:high] - start
        for edge_type, joined in self._edges.items():
            ptr, (source, _, target) = joined.ptr[start : stop + 1], edge_type
            rows = slice(ptr.item(0), ptr.item(-1))
            edge_index = _shifted_back(joined.edge_index[:, rows], firsts[source], firsts[target])
            sizes = nodes[source].num_nodes, nodes[target].num_nodes
            edges[edge_type] = BatchEdges(edge_index, sizes, select(joined.edge, rows), ptr - rows.start)
        return Batch._of_graphs(nodes, edges, select(self.graph, graphs), stop - start, None, self.graph_ids[graphs])

    def _map(self, kind: Any, values: Callable[[Any], Any], ids: Callable[[Any], Any]) -> Any:
        def mask(given: Any) -> Any:
            return None if given is None else values(given)

        nodes, edges = {}, {}
        for name, n in self._nodes.items():
            nodes[name] = BatchNodes(n.num_nodes, mapped(n.node, values), ids(n.ptr), mask(n.mask))
            nodes[name].batch = ids(n.batch)
        for edge_type, e in self._edges.items():
            edges[edge_type] = BatchEdges(ids(e.edge_index), e.sizes, mapped(e.edge, values), ids(e.ptr), mask(e.mask))
        graph, graph_ids = mapped(self.graph, values), None if self.graph_ids is None else ids(self.graph_ids)
        return kind._of_graphs(nodes, edges, graph, self.num_graphs, mask(self.graph_mask), graph_ids)


class Collated(Sequence[Graph]):
    """A list of graphs that were read as one batch, and that `collate` therefore need not join again."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def __len__(self) -> int:
        return self.batch.num_graphs

    def __getitem__(self, index: Any) -> Any:
        return self.graphs[index]

    @cached_property
    def graphs(self) -> list[Graph]:
        return self.batch.unbatch()


def collate(graphs: Iterable[Graph]) -> Batch:
    """Join graphs that have the same types and attributes. They are copied, unless there is only one."""
    # Graphs that were looked at may have been changed.
    if isinstance(graphs, Collated) and "graphs" not in vars(graphs):
        return graphs.batch
    (stack,) = stacks([graphs] if isinstance(graphs, Graph) else graphs)
    values = {
        group: Attributes({name: rows.unpack() for name, rows in columns.items()})
        for group, columns in stack.columns.items()
    }
    edges = {
        name: ids + np.stack([stack.ptr[end][:-1] for end in name[::2]]).repeat(np.diff(stack.ptr[name]), axis=1)
        for name, ids in stack.edges.items()
    }
    return assemble(stack.ptr, edges, values)


def assemble(
    ptr: dict[Any, np.ndarray], edge_index: dict[Any, np.ndarray], values: dict[Any, Attributes], graph_ids: Any = None
) -> Batch:
    """A batch from each group's offsets and attributes, and each edge type's ids, which count through the graphs."""
    nodes = {name: BatchNodes(ptr[name].item(-1), values[name], ptr[name]) for name in ptr if isinstance(name, str)}
    edges = {
        name: BatchEdges(ids, (nodes[name[0]].num_nodes, nodes[name[2]].num_nodes), values[name], ptr[name])
        for name, ids in edge_index.items()
    }
    return Batch._of_graphs(nodes, edges, values[None], len(ptr[None]) - 1, None, graph_ids)


def _shifted_back(edge_index: np.ndarray, source: int, target: int) -> np.ndarray:
    """A contiguous copy whose ids count from those two nodes."""
    return edge_index - (source if source == target else np.array([[source], [target]]))


def _as_numpy(value: Any) -> Any:
    return as_values(value, "An attribute")
