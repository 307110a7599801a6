"""Padding batches to fixed shapes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gprep.model.batch import Batch, BatchEdges, BatchNodes
from gprep.model.names import Attributes, Group
from gprep.model.sparse import Sparse


@dataclass(frozen=True, eq=False)
class PaddedSparse(Sparse):
    """`capacity` is a number of entries that no batch exceeds, for frameworks that compile for that number."""

    capacity: int = 0


@dataclass(frozen=True)
class Padding:
    """The rows of each group, and the entries of each sparse attribute, that every batch is to have.

    The last graph holds all the padding nodes, and the padding edges join its last nodes, so no message reaches
    a real node. There must be room for that graph, and for one node of each type.
    """

    rows: dict[Group, int]
    entries: dict[tuple[Group, str], int]

    def apply(self, batch: Batch) -> Batch:
        nodes, edges = {}, {}
        for name, n in batch._nodes.items():
            count = self.rows[name]
            nodes[name] = BatchNodes(count, self._values(name, n.node), self._ptr(name, n), self._mask(name, n.ptr[-1]))
        for edge_type, e in batch._edges.items():
            sizes = self.rows[edge_type[0]], self.rows[edge_type[2]]
            edge_index = np.empty((2, self.rows[edge_type]), np.int64)
            edge_index[:, : e.num_edges] = e.edge_index
            edge_index[:, e.num_edges :] = np.array(sizes)[:, None] - 1
            values, mask = self._values(edge_type, e.edge), self._mask(edge_type, e.num_edges)
            edges[edge_type] = BatchEdges(edge_index, sizes, values, self._ptr(edge_type, e), mask)
        values, mask = self._values(None, batch.graph), self._mask(None, batch.num_graphs)
        graph_ids = np.full(self.rows[None], -1)
        graph_ids[: batch.num_graphs] = batch.graph_ids
        return Batch._of_graphs(nodes, edges, values, self.rows[None], mask, graph_ids)

    def _ptr(self, group: Group, rows: Any) -> np.ndarray:
        ptr = np.full(self.rows[None] + 1, rows.ptr[-1])
        ptr[: len(rows.ptr)], ptr[-1] = rows.ptr, self.rows[group]
        return ptr

    def _mask(self, group: Group, real: int) -> np.ndarray:
        return np.arange(self.rows[group]) < real

    def _values(self, group: Group, attributes: Attributes[Any]) -> Attributes[Any]:
        padded: Attributes[Any] = Attributes()
        for name, values in attributes.items():
            if isinstance(values, Sparse):
                shape = (self.rows[group], *values.shape[1:])
                padded[name] = PaddedSparse(values.coords, values.data, shape, values.layout, self.entries[group, name])
            else:
                padded[name] = padded_rows(values, self.rows[group])
        return padded


def padded_rows(values: np.ndarray, rows: int) -> np.ndarray:
    """`values`, then zeros or empty text up to `rows`."""
    padded = np.zeros((rows, *values.shape[1:]), values.dtype)
    if values.dtype == object:
        padded.fill([] if len(values) and isinstance(values[0], list) else "")
    padded[: len(values)] = values
    return padded
