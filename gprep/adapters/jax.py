"""JAX arrays. A converted graph is a pytree, so it can be an argument of a jitted function."""

from typing import Any

import numpy as np

from gprep.adapters import numpy, tree
from gprep.errors import DataError
from gprep.model.batch import Batch
from gprep.model.csr import CSR
from gprep.model.graph import Graph
from gprep.model.padding import PaddedSparse
from gprep.model.sparse import Sparse
from gprep.model.subgraph import Subgraph
from gprep.optional import require

jax = require("jax", "jax")


class JaxGraph(Graph):
    pass


class JaxBatch(Batch):
    pass


class JaxSubgraph(Subgraph):
    pass


for _kind in (JaxGraph, JaxBatch, JaxSubgraph):
    jax.tree_util.register_pytree_node(_kind, tree.flatten, tree.unflatten)


def graph(source: Graph) -> Graph:
    return source._map(numpy.kind_of(source, JaxGraph, JaxBatch, JaxSubgraph), values, values)


def adjacency(csr: CSR) -> Any:
    return _bcsr(csr, numpy.ones(csr))


def values(value: Any) -> Any:
    """An array, a BCOO or a BCSR, except for text."""
    array = numpy.values(value)
    if isinstance(array, Sparse):
        return _sparse(array)
    return array if numpy.is_text(array) else _array(array)


def _array(array: np.ndarray) -> Any:
    """Unless its 64-bit mode is on, JAX narrows to 32 bits, and says nothing about values that do not fit."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype:
        return jax.device_put(array)
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype)
    lost = np.isinf(narrow) != np.isinf(array) if dtype.kind == "f" else narrow != array
    if lost.any():
        raise DataError(
            f"The {array.dtype} value {array[lost].flat[0]} does not fit the {dtype} that JAX would make it. "
            "Set JAX_ENABLE_X64=1 to keep 64 bits."
        )
    return jax.device_put(narrow)


def _sparse(sparse: Sparse) -> Any:
    # JAX compiles for the number of entries, and skips those that are out of bounds.
    spare = sparse.capacity - len(sparse.data) if isinstance(sparse, PaddedSparse) else 0
    coords = np.concatenate([sparse.coords.T, np.full((spare, len(sparse.shape)), sparse.shape)])
    data = np.pad(sparse.data, (0, spare))
    if csr := numpy.compressed(sparse):
        return _bcsr(CSR(csr.indptr, coords[:, 1], csr.shape), data)
    arrays = _array(data), _array(coords)
    return _sparse_module().BCOO(arrays, shape=sparse.shape, indices_sorted=True, unique_indices=True)


def _bcsr(csr: CSR, data: np.ndarray) -> Any:
    indptr, indices = numpy.one_width(csr)
    return _sparse_module().BCSR((_array(data), _array(indices), _array(indptr)), shape=csr.shape)


def _sparse_module() -> Any:
    return require("jax.experimental.sparse", "jax")
