"""Users' matrices: taking their arrays, and remembering what was made from them."""

import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gprep.errors import DataError, UsageError
from gprep.model.csr import CSR
from gprep.model.structure import Structure

T = TypeVar("T")


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def structure_of(adj: Any) -> Structure:
    """Contiguous int32 or int64 arrays, shared with `adj` where they can be, and not yet checked."""
    if len(adj.shape) != 2:
        raise UsageError(f"The matrix has shape {tuple(adj.shape)}; expected (rows, columns).")
    shape = int(adj.shape[0]), int(adj.shape[1])
    if is_tensor(adj):
        # Detached, because a view would keep its matrix alive.
        return Structure(adj.crow_indices(), adj.col_indices(), None, shape).map(lambda ids: ids.detach().contiguous())
    return Structure(adj.indptr, adj.indices, getattr(adj, "edge_ids", None), shape).map(_index_array)


def values_of(adj: Any) -> Any:
    return None if isinstance(adj, CSR) else adj.values() if is_tensor(adj) else adj.data


_memory: dict[tuple[int, Callable[..., Any]], tuple[object, Any]] = {}


def remembered(adj: Any, make: Callable[[Any], T]) -> T:
    """`make(adj)`, kept until `adj` is freed or its own library changes it. The result must not refer to `adj`."""
    key, revision = (id(adj), make), _revision(adj)
    known = _memory.get(key)
    if known is None or known[0] != revision:
        _memory[key] = revision, make(adj)
        if known is None:
            weakref.finalize(adj, _memory.pop, key, None)
    return _memory[key][1]


def _revision(adj: Any) -> object:
    """Something cheap that differs once `adj` has another structure. Raises if `adj` is no CSR matrix."""
    if isinstance(adj, CSR):
        return None
    if is_tensor(adj):
        if str(adj.layout) != "torch.sparse_csr":
            raise UsageError(
                f"The matrix has the layout {adj.layout}; it must be CSR. Convert it with adj.to_sparse_csr(). "
                "For an edge_index, use gprep.Graph(num_nodes, edge_index).csr()."
            )
        indices = adj.col_indices()
        return adj.shape, indices.data_ptr(), len(indices), adj.is_inference() or adj._version
    if hasattr(adj, "tocsr"):
        if adj.format != "csr":
            raise UsageError(f"The matrix has the format {adj.format}; it must be CSR. Convert it with adj.tocsr().")
        # Many of SciPy's methods sort a matrix in place, and set this flag. Its public twin would trust indptr.
        return adj.shape, id(adj.indptr), id(adj.indices), len(adj.indices), vars(adj).get("_has_sorted_indices")
    raise UsageError(
        f"The matrix is of type {type(adj).__name__}; expected a gprep, SciPy or torch CSR matrix. Use ds[0].csr() for "
        "a dataset, g.csr() for a graph, or gprep.Graph(num_nodes, edge_index).csr() for an edge_index."
    )


def _index_array(ids: Any) -> np.ndarray:
    ids = np.asarray(ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise DataError(f"The matrix has indices of dtype {ids.dtype}; they must be integers.")
    return np.require(ids, np.int32 if ids.dtype == np.int32 else np.int64, ["C", "A"])
