"""TensorFlow tensors. A converted graph is a nested structure, so it can be an argument of a `tf.function`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gprep.adapters import numpy, tree
from gprep.model.batch import Batch
from gprep.model.csr import CSR
from gprep.model.graph import Graph
from gprep.model.sparse import Sparse
from gprep.model.subgraph import Subgraph
from gprep.optional import require

tf = require("tensorflow", "tensorflow")

# TensorFlow aborts the process when it is lent memory that is aligned to less.
_ALIGNMENT = 64


class TensorflowGraph(Graph):
    def __tf_flatten__(self) -> tuple[Any, tuple[Any, ...]]:
        leaves, layout = tree.flatten(self)
        return layout, tuple(leaves)

    @classmethod
    def __tf_unflatten__(cls, metadata: Any, components: Any) -> Graph:
        return tree.unflatten(metadata, components)


class TensorflowBatch(TensorflowGraph, Batch):
    def __iter__(self) -> Iterator[Any]:
        """The tensors. `tf.data` compares structures by iterating over them, and not by `__tf_flatten__`."""
        return iter(tree.flatten(self)[0])


class TensorflowSubgraph(TensorflowGraph, Subgraph):
    pass


def graph(source: Graph) -> Graph:
    return source._map(numpy.kind_of(source, TensorflowGraph, TensorflowBatch, TensorflowSubgraph), values, values)


def adjacency(csr: CSR) -> Any:
    csr, counts = numpy.coalesced(csr)
    return tf.SparseTensor(_tensor(numpy.coordinates(csr).T), _tensor(counts), csr.shape)


def values(value: Any) -> Any:
    """A tensor; a SparseTensor for a sparse array, and a RaggedTensor for rows that are lists of strings."""
    array = numpy.values(value)
    if isinstance(array, Sparse):
        return tf.SparseTensor(_tensor(array.coords.T), _tensor(array.data), array.shape)
    if not numpy.is_text(array):
        return _tensor(array)
    text = array.tolist() if isinstance(array, np.ndarray) else array
    ragged = isinstance(text, list) and any(isinstance(row, list) for row in text)
    return tf.ragged.constant(text, tf.string, ragged_rank=1) if ragged else tf.constant(text, tf.string)


def _tensor(array: np.ndarray) -> Any:
    array = numpy.shareable(array)
    if array.size > 1 and array.dtype != bool and array.ctypes.data % _ALIGNMENT == 0:
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.constant(array)
