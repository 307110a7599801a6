"""torch tensors. Node ids and offsets are int64, which is what torch indexes with."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch

from gprep.adapters import numpy
from gprep.model.batch import Batch
from gprep.model.csr import CSR
from gprep.model.graph import Graph
from gprep.model.sparse import Sparse
from gprep.model.subgraph import Subgraph


class TorchGraph(Graph):
    def to(self, device: Any, non_blocking: bool = False) -> Self:
        """A graph whose tensors are on `device`."""
        return self._with(lambda tensor: tensor.to(device=device, non_blocking=non_blocking))

    def pin_memory(self) -> Self:
        """A graph whose dense tensors are pinned. A DataLoader calls this if it has `pin_memory=True`."""
        return self._with(lambda tensor: tensor.pin_memory() if tensor.layout == torch.strided else tensor)

    def _with(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        return self._map(type(self), lambda value: change(value) if torch.is_tensor(value) else value, change)


class TorchBatch(TorchGraph, Batch):
    pass


class TorchSubgraph(TorchGraph, Subgraph):
    pass


def graph(source: Graph) -> Graph:
    return source._map(numpy.kind_of(source, TorchGraph, TorchBatch, TorchSubgraph), values, ids)


def adjacency(csr: CSR) -> torch.Tensor:
    return _csr_tensor(*numpy.coalesced(csr))


def values(value: Any) -> Any:
    """A tensor, except for text."""
    # Every array of every batch comes this way, so the usual case goes first.
    if type(value) is np.ndarray and value.flags.behaved:
        try:
            return torch.from_numpy(value)
        except (TypeError, ValueError):  # Text, negative strides or a foreign byte order.
            pass
    if torch.is_tensor(value):
        return value
    array = numpy.values(value)
    if isinstance(array, Sparse):
        return _sparse_tensor(array)
    return array if numpy.is_text(array) else _tensor(array)


def ids(value: Any) -> torch.Tensor:
    tensor = values(value)
    return tensor if tensor.dtype is torch.int64 else tensor.long()


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(numpy.shareable(array))


def _sparse_tensor(sparse: Sparse) -> torch.Tensor:
    if csr := numpy.compressed(sparse):
        return _csr_tensor(csr, sparse.data)
    coords, data = _tensor(sparse.coords), _tensor(sparse.data)
    return torch.sparse_coo_tensor(coords, data, sparse.shape, check_invariants=False, is_coalesced=True)


def _csr_tensor(csr: CSR, data: np.ndarray) -> torch.Tensor:
    indptr, indices = map(torch.from_numpy, numpy.one_width(csr))
    return torch.sparse_csr_tensor(indptr, indices, _tensor(data), csr.shape, check_invariants=False)
