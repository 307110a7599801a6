"""The rules for an `edge_index` that a user gives."""

from typing import Any

import numpy as np

from gprep.errors import DataError
from gprep.model.indexing import id_span
from gprep.model.names import EDGE, EdgeType
from gprep.model.sparse import Sparse
from gprep.model.values import as_values


def as_edge_index(value: Any, sizes: tuple[int, int], edge_type: EdgeType) -> np.ndarray:
    """`value` as int32 or int64 of shape (2, E), with ids below `sizes` (sources, destinations)."""
    what = "edge_index" if edge_type == EDGE else f"edge_index of {edge_type}"
    edges = as_values([] if value is None else value, what)
    if isinstance(edges, Sparse):
        raise DataError(f"{what} is a sparse matrix; expected ids of shape (2, num_edges). Pass its coordinates.")
    if edges.size == 0:
        return np.zeros((2, 0), np.int64)
    if edges.ndim != 2 or len(edges) != 2:
        fix = ""
        if edges.shape == (2,):
            fix = " Write a single edge as [[source], [destination]]."
        elif edges.shape[1:] == (2,):
            fix = " If each row is an edge, transpose it."
        raise DataError(f"{what} has shape {edges.shape}; expected (2, num_edges).{fix}")
    if edges.dtype.kind not in "iuf":
        raise DataError(f"{what} has dtype {edges.dtype}; node ids must be integers.")
    if edges.dtype.kind == "f" and (fractional := edges != np.floor(edges)).any():
        raise DataError(f"{what} holds {edges[fractional][0]}, which is no node id. Pass whole numbers.")
    for ids, size in zip(edges, sizes, strict=True):
        if ids.min() < 0 or ids.max() >= size:
            edge = int(np.argmax((ids < 0) | (ids >= size)))
            raise DataError(f"{what}, edge {edge}: {no_such_node(ids[edge], size)}")
    return edges if edges.dtype in (np.int32, np.int64) else edges.astype(np.int64)


def no_such_node(node: object, count: int, owner: str = "the graph", kind: str = "node") -> str:
    return f"{kind} {node} does not exist; {owner} has {count:,} nodes ({id_span(count)})."
