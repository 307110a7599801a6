"""NumPy arrays, and what the other frameworks' adapters share."""

from typing import Any

import numpy as np

from gprep.model.batch import Batch
from gprep.model.csr import CSR
from gprep.model.graph import Graph
from gprep.model.indexing import index_dtype, owners, spans
from gprep.model.sparse import Sparse
from gprep.model.subgraph import Subgraph
from gprep.model.values import as_values

_CHECKED_AT_ONCE = 1 << 20


def graph(source: Graph) -> Graph:
    return source._map(kind_of(source, Graph, Batch, Subgraph), values, values)


def kind_of(source: Graph, graph: type, batch: type, subgraph: type) -> type:
    """Which of a framework's three classes `source` becomes."""
    if isinstance(source, Batch):
        return batch
    return subgraph if isinstance(source, Subgraph) else graph


def adjacency(csr: CSR) -> CSR:
    return csr


def values(value: Any) -> Any:
    """An array or a `Sparse`, from any framework or from storage. One graph's text stays a string or a list."""
    if isinstance(value, str) or (isinstance(value, list) and not value):
        return value
    array = as_values(value, "The value")
    if isinstance(array, np.ndarray) and array.dtype.kind == "M":
        return array.view(np.int64)  # As a dataset gives its dates. No framework has a type for them.
    return value if isinstance(value, list) and array.dtype == object else array


def is_text(array: Any) -> bool:
    """Whether a result of `values` is text."""
    return isinstance(array, str | list) or array.dtype.kind == "O"


def shareable(array: np.ndarray) -> np.ndarray:
    """`array`, or a copy if a framework could not take it as it is. Writing to read-only memory kills a process."""
    return array if array.flags.carray and min(array.strides, default=0) >= 0 else array.copy()


def one_width(csr: CSR) -> tuple[np.ndarray, np.ndarray]:
    """`indptr` and `indices` in one dtype. `indices` is the long one, so it is shared if its dtype will do."""
    dtype = np.promote_types(csr.indices.dtype, index_dtype(max(len(csr.indices), *csr.shape)))
    return shareable(csr.indptr.astype(dtype, copy=False)), shareable(csr.indices.astype(dtype, copy=False))


def ones(csr: CSR) -> np.ndarray:
    """The entries of an adjacency matrix."""
    return np.ones(len(csr.indices), np.float32)


def is_canonical(csr: CSR) -> bool:
    """Whether the columns of every row rise, so that no entry repeats."""
    for start, stop in spans(len(csr.indices), _CHECKED_AT_ONCE, 1):
        entries = start + np.flatnonzero(csr.indices[start:stop] <= csr.indices[start - 1 : stop - 1])
        rows = csr.indptr.searchsorted(entries.astype(csr.indptr.dtype), "right") - 1
        if (csr.indptr[rows] != entries).any():
            return False
    return True


def coalesced(csr: CSR) -> tuple[CSR, np.ndarray]:
    """The distinct entries in order, as torch and TensorFlow need them, and the number of edges in each."""
    if is_canonical(csr):
        return csr, ones(csr)
    import scipy.sparse

    indptr, indices = one_width(csr)
    matrix = scipy.sparse.csr_array((ones(csr), indices.copy(), indptr.copy()), shape=csr.shape)
    matrix.sum_duplicates()
    return CSR(matrix.indptr, matrix.indices.astype(indices.dtype, copy=False), csr.shape, csr.rows), matrix.data


def coordinates(csr: CSR) -> np.ndarray:
    """The int64 rows and columns of the entries, of shape (2, E)."""
    return np.stack([owners(csr.indptr), csr.indices])


def compressed(sparse: Sparse) -> CSR | None:
    """The structure of a matrix that came in the CSR layout; None for any other sparse array."""
    if sparse.layout != "csr" or len(sparse.shape) != 2:
        return None
    rows, columns = sparse.shape
    return CSR(sparse.coords[0].searchsorted(np.arange(rows + 1)), sparse.coords[1], (rows, columns))
