"""Padding batches to fixed shapes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gprep.errors import UsageError, unknown
from gprep.model.batch import Batch, BatchEdges, BatchNodes
from gprep.model.indexing import whole_number
from gprep.model.names import Attributes, EdgeType, Group, describe
from gprep.model.sparse import Sparse

NO_ID = -1


@dataclass(frozen=True, eq=False)
class PaddedSparse(Sparse):
    """`capacity` is a number of entries that no batch exceeds, for frameworks that compile for that number."""

    capacity: int = 0


@dataclass(frozen=True)
class Padding:
    """The rows of each group, and the entries of each sparse attribute, that every batch is to have.

    Padding edges join the last nodes, which are padding, so no message reaches a real node.
    """

    rows: dict[Group, int]
    entries: dict[tuple[Group, str], int]

    def check_room(self, group: Group, real: int) -> None:
        """Fail unless `real` rows fit. A node type needs one more, for the padding edges."""
        needed = real + 1 if isinstance(group, str) else real
        if needed > self.rows[group]:
            raise UsageError(
                f"pad gives {self.rows[group]:,} {describe(group)} rows, but a batch of this epoch needs "
                f"{needed:,}. Raise that number, or pass pad=True for shapes that fit any batch."
            )

    def apply(self, batch: Batch) -> Batch:
        """A batch of whole graphs that fits, and one more graph, which holds all the padding nodes."""
        nodes, edges = {}, {}
        for name, n in batch._nodes.items():
            values, mask = self.values(name, n.node), self.mask(name, n.ptr[-1])
            nodes[name] = BatchNodes(self.rows[name], values, self._ptr(name, n), mask)
        for edge_type, e in batch._edges.items():
            edge_index = self.pairs(edge_type, e.edge_index, self.rows[edge_type])
            values, mask = self.values(edge_type, e.edge), self.mask(edge_type, e.num_edges)
            edges[edge_type] = BatchEdges(edge_index, self.sizes(edge_type), values, self._ptr(edge_type, e), mask)
        values, mask = self.values(None, batch.graph), self.mask(None, batch.num_graphs)
        graph_ids = np.full(self.rows[None], NO_ID)
        graph_ids[: batch.num_graphs] = batch.graph_ids
        return Batch._of_graphs(nodes, edges, values, self.rows[None], mask, graph_ids)

    def sizes(self, edge_type: EdgeType) -> tuple[int, int]:
        return self.rows[edge_type[0]], self.rows[edge_type[2]]

    def pairs(self, edge_type: EdgeType, pairs: np.ndarray, count: int) -> np.ndarray:
        """`pairs` of shape (2, n), and then the last source with the last destination, up to `count`."""
        padded = np.empty((2, count), np.int64)
        padded[:, : pairs.shape[1]] = pairs
        padded[:, pairs.shape[1] :] = np.array(self.sizes(edge_type))[:, None] - 1
        return padded

    def mask(self, group: Group, real: int) -> np.ndarray:
        return np.arange(self.rows[group]) < real

    def values(self, group: Group, attributes: Attributes[Any]) -> Attributes[Any]:
        padded: Attributes[Any] = Attributes()
        for name, values in attributes.items():
            if not isinstance(values, Sparse):
                padded[name] = _padded_rows(values, self.rows[group])
            elif (group, name) in self.entries:
                shape = (self.rows[group], *values.shape[1:])
                padded[name] = PaddedSparse(values.coords, values.data, shape, values.layout, self.entries[group, name])
            else:
                raise UsageError(
                    f"The {describe(group)} attribute {name!r} is sparse, so a sample of it has no fixed shape. "
                    "Name the others in attributes=."
                )
        return padded

    def _ptr(self, group: Group, rows: Any) -> np.ndarray:
        ptr = np.full(self.rows[None] + 1, rows.ptr[-1])
        ptr[: len(rows.ptr)], ptr[-1] = rows.ptr, self.rows[group]
        return ptr


def given_rows(pad: Any, groups: list[Group]) -> dict[Group, int]:
    """The rows of each group, from a user's `pad`."""
    if isinstance(pad, tuple | list) and len(pad) == len(groups) == 2:
        pad = dict(zip(groups, pad, strict=True))
    if not isinstance(pad, Mapping):
        raise UsageError(f"pad is {pad!r}; expected True, (num_nodes, num_edges), or a number for each type.")
    if stray := [group for group in pad if group not in groups]:
        raise unknown("type", stray[0], groups)
    return {group: whole_number(f"pad for {describe(group)}", pad.get(group), 0) for group in groups}


def _padded_rows(values: np.ndarray, rows: int) -> np.ndarray:
    """`values`, then zeros or empty text up to `rows`."""
    padded = np.zeros((rows, *values.shape[1:]), values.dtype)
    if values.dtype == object:
        padded.fill([] if len(values) and isinstance(values[0], list) else "")
    padded[: len(values)] = values
    return padded
