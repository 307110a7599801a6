"""The ways to aggregate that `bench-spmm` compares. Each does its set-up and returns a function of x."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gprep.errors import GprepError
from gprep.model.csr import CSR
from gprep.model.indexing import index_dtype, owners
from gprep.spmm.product import spmm

Aggregate = Callable[[Tensor], Tensor]
OURS = "gprep"
TORCH_NAMES = {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax"}


class UnsupportedError(GprepError):
    """A contender does not offer what is asked."""


class Case(NamedTuple):
    adj: CSR
    x: Tensor
    reduce: str
    backward: bool


class Contender(NamedTuple):
    """`scratch(case)` is about the bytes that it needs for each entry, besides the features and the result."""

    name: str
    set_up: Callable[[Case], Aggregate]
    scratch: Callable[[Case], int]


def _gprep(case: Case) -> Aggregate:
    # A matrix of its own, so that the set-up time includes the check and the copy to the device.
    adj = CSR(case.adj.indptr, case.adj.indices, case.adj.shape)
    return lambda x: spmm(adj, x, case.reduce)


def _matmul(case: Case) -> Aggregate:
    _require_linear(case)
    matrix = _sparse_tensor(case)
    if case.reduce == "sum":
        return lambda x: matrix @ x
    counts = matrix.crow_indices().diff().clamp(min=1)[:, None]
    return lambda x: (matrix @ x).div_(counts)


def _sparse_mm(case: Case) -> Aggregate:
    if case.x.is_cuda:
        raise UnsupportedError("CPU only")
    matrix = _sparse_tensor(case)
    return lambda x: torch.sparse.mm(matrix, x, TORCH_NAMES[case.reduce])


def _embedding_bag(case: Case) -> Aggregate:
    if case.reduce == "min":
        raise UnsupportedError("has no min")
    indptr, indices = _index_tensors(case)
    return lambda x: torch.nn.functional.embedding_bag(indices, x, indptr, mode=case.reduce, include_last_offset=True)


def _scatter(case: Case) -> Aggregate:
    """A message for each edge, then a scatter, as PyG does with an edge_index."""
    rows = torch.from_numpy(owners(case.adj.indptr)).to(case.x.device)[:, None].expand(-1, case.x.shape[1])
    indptr, columns = _index_tensors(case)
    counts = indptr.diff().clamp(min=1)[:, None]

    def aggregate(x: Tensor) -> Tensor:
        out, messages = x.new_zeros((case.adj.shape[0], x.shape[1])), x.index_select(0, columns)
        if case.reduce in ("min", "max"):
            return out.scatter_reduce_(0, rows, messages, TORCH_NAMES[case.reduce], include_self=False)
        out.scatter_add_(0, rows, messages)
        return out if case.reduce == "sum" else out / counts

    return aggregate


def _scipy(case: Case) -> Aggregate:
    from scipy.sparse import csr_array

    _require_linear(case)
    for lacking, why in (
        (case.x.is_cuda, "CPU only"),
        (case.backward, "has no gradients"),
        (case.x.element_size() == 2, "has no half types"),
    ):
        if lacking:
            raise UnsupportedError(why)
    dtype = case.x.numpy().dtype
    matrix = csr_array((np.ones(len(case.adj.indices), dtype), case.adj.indices, case.adj.indptr), case.adj.shape)
    if case.reduce == "sum":
        return lambda x: torch.from_numpy(matrix @ x.numpy())
    counts = np.diff(case.adj.indptr).clip(1)[:, None].astype(dtype)
    return lambda x: torch.from_numpy(matrix @ x.numpy() / counts)


def _require_linear(case: Case) -> None:
    if case.reduce in ("min", "max"):
        raise UnsupportedError(f"has no {case.reduce}")


def _index_tensors(case: Case) -> tuple[Tensor, Tensor]:
    """Of one dtype, as torch needs, and the narrowest, which is the fastest."""
    dtype = index_dtype(max(len(case.adj.indices), *case.adj.shape))
    indptr, indices = (torch.from_numpy(ids.astype(dtype, copy=False)) for ids in (case.adj.indptr, case.adj.indices))
    return indptr.to(case.x.device), indices.to(case.x.device)


def _sparse_tensor(case: Case) -> Tensor:
    ones = case.x.new_ones(len(case.adj.indices))
    return torch.sparse_csr_tensor(*_index_tensors(case), ones, case.adj.shape, check_invariants=False)


def _transposing(forward: int, backward: int) -> Callable[[Case], int]:
    return lambda case: backward if case.backward else forward


def _messages(case: Case) -> int:
    copies = 1 if not case.backward else 2 if case.reduce in ("sum", "mean") else 6
    return 32 + copies * case.x.shape[1] * case.x.element_size()


CONTENDERS = (
    Contender(OURS, _gprep, _transposing(4, 16)),
    Contender("csr @ x", _matmul, _transposing(12, 64)),
    Contender("sparse.mm(reduce)", _sparse_mm, _transposing(12, 64)),
    Contender("embedding_bag", _embedding_bag, _transposing(8, 48)),
    Contender("scatter", _scatter, _messages),
    Contender("SciPy", _scipy, _transposing(8, 8)),
)
