"""SciPy's sparse arrays. Whatever is dense stays a NumPy array."""

from typing import Any

import scipy.sparse

from gprep.adapters import numpy
from gprep.errors import UsageError
from gprep.model.batch import Batch
from gprep.model.csr import CSR
from gprep.model.graph import Graph
from gprep.model.sparse import Sparse
from gprep.model.subgraph import Subgraph


def graph(source: Graph) -> Graph:
    return source._map(numpy.kind_of(source, Graph, Batch, Subgraph), values, numpy.values)


def adjacency(csr: CSR) -> Any:
    matrix = _csr_array(csr, numpy.ones(csr))
    # SciPy allows repeated entries, but many of its methods add them up in place, which would garble `csr`.
    return matrix if numpy.is_canonical(csr) else matrix.copy()


def values(value: Any) -> Any:
    array = numpy.values(value)
    if not isinstance(array, Sparse):
        return array
    # SciPy removes zeros and sorts in place, so it gets its own entries.
    try:
        if csr := numpy.compressed(array):
            return _csr_array(csr, array.data).copy()
        return scipy.sparse.coo_array((array.data, tuple(array.coords)), shape=array.shape, copy=True)
    except ValueError as error:
        raise UsageError(f"SciPy cannot hold a sparse {array.dtype} array of shape {array.shape}: {error}") from error


def _csr_array(csr: CSR, data: Any) -> Any:
    indptr, indices = numpy.one_width(csr)
    return scipy.sparse.csr_array((data, indices, indptr), shape=csr.shape)
