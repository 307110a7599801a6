"""Adjacency in compressed sparse rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import gprep
from gprep.model.indexing import index_dtype, offsets_of
from gprep.model.names import Side


@dataclass(frozen=True, eq=False)
class CSR:
    """Row `r` has the columns `indices[indptr[r]:indptr[r + 1]]`.

    `rows` says which end of an edge is its row. With "dst", `adj @ x` gathers incoming messages.
    `edge_ids` gives each entry's position among the graph's edges; it is None if the two orders are the same.
    """

    indptr: np.ndarray
    indices: np.ndarray
    shape: tuple[int, int]
    rows: Side = "dst"
    edge_ids: np.ndarray | None = field(default=None, repr=False)

    def __matmul__(self, x: Any) -> Any:
        """`gprep.spmm(self, x)`: for each row, the sum of its columns' rows of `x`."""
        # Through the package, which loads it on first use: this layer knows nothing of kernels.
        return gprep.spmm(self, x)


def compress(edge_index: np.ndarray, sizes: tuple[int, int], rows: Side) -> CSR:
    """Sort valid edges, stably and in memory. `sizes` counts the sources and the destinations."""
    row, column = edge_index if rows == "src" else edge_index[::-1]
    shape = sizes if rows == "src" else (sizes[1], sizes[0])
    order = np.lexsort((column, row))
    indptr = offsets_of(np.bincount(row, minlength=shape[0])).astype(index_dtype(len(row)))
    in_order = bool((order[1:] > order[:-1]).all())
    indices = column[order].astype(index_dtype(shape[1]), copy=False)
    return CSR(indptr, indices, shape, rows, None if in_order else order)
