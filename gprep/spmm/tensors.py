"""`spmm` for tensors: from a user's matrix to the arguments of the custom op, in code that torch.compile can trace."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import has_torch_function

from gprep.errors import UsageError
from gprep.model.csr import CSR
from gprep.model.structure import Structure
from gprep.spmm import ops
from gprep.spmm.adjacency import remembered, structure_of, values_of
from gprep.spmm.dtypes import accumulator
from gprep.spmm.operands import check_features, check_weight

_PLAIN = frozenset({Tensor, torch.nn.Parameter, type(None)})


class TensorMatrix:
    """A matrix's arrays as tensors, and its ticket (see ops.py).

    A `CSR` holds these in an attribute, because torch.compile can trace that and no weak dictionary.
    """

    def __init__(self, structure: Structure) -> None:
        self.ticket = torch.empty(1, device="cpu")
        self.indptr, self.indices, self.edge_ids, _ = structure

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A copy of the matrix starts afresh.


def spmm_tensors(adj: Any, x: Tensor, reduce: str, weight: Any, threads: int | None) -> Tensor:
    tensors = getattr(adj, "_tensors", None)
    if tensors is None:
        if not (torch.compiler.is_compiling() and isinstance(adj, CSR)):
            return _untraced(adj, x, reduce, weight, threads)
        tensors = TensorMatrix(Structure(adj.indptr, adj.indices, adj.edge_ids, adj.shape).map(torch.as_tensor))
        object.__setattr__(adj, "_tensors", tensors)
    return call_op(tensors, adj.shape, x, reduce, weight, threads)


@torch.compiler.disable  # The compiler can follow neither SciPy nor sparse tensors.
def _untraced(adj: Any, x: Tensor, reduce: str, weight: Any, threads: int | None) -> Tensor:
    tensors = remembered(adj, _as_tensors)
    return call_op(tensors, adj.shape, x, reduce, values_of(adj) if weight is None else weight, threads)


def _as_tensors(adj: Any) -> TensorMatrix:
    with torch.inference_mode(False):  # A matrix that is first used for inference may be trained with later.
        tensors = TensorMatrix(structure_of(adj).map(lambda ids: ids if isinstance(ids, Tensor) else _from_numpy(ids)))
    if isinstance(adj, CSR):
        object.__setattr__(adj, "_tensors", tensors)
    return tensors


def call_op(
    adj: TensorMatrix, shape: tuple[int, int], x: Tensor, reduce: str, weight: Any, threads: int | None = None
) -> Tensor:
    if x.layout != torch.strided:
        raise UsageError(f"x has the layout {x.layout}; it must be dense. Convert it with x.to_dense().")
    check_features(x.shape, _name(x.dtype), shape, "x.float()")
    if weight is not None:
        weight = weight if isinstance(weight, Tensor) else _weight_tensor(weight, adj.indices.numel())
        check_weight(weight.shape, _name(weight.dtype), adj.indices.numel())
        weight = weight.reshape(-1).to(x.device, accumulator(x.dtype))

    needs_grad = torch.is_grad_enabled() and (x.requires_grad or (weight is not None and weight.requires_grad))
    rows = x if x.ndim == 2 else x.reshape(x.shape[0], math.prod(x.shape[1:]))
    if needs_grad or _is_watched(rows, weight):
        matrix = adj.ticket, adj.indptr, adj.indices, adj.edge_ids
        with_winners = needs_grad and reduce in ("min", "max")
        out, _ = ops.spmm(*matrix, rows, weight, reduce, threads or 0, shape[0], with_winners)
    else:  # The op's dispatch takes longer than a small product.
        structure = Structure(adj.indptr, adj.indices, adj.edge_ids, shape)
        out, _ = ops.multiply(adj.ticket, structure, rows, weight, reduce, threads or 0)
    return out if x.ndim == 2 else out.reshape(shape[0], *x.shape[1:])


def _is_watched(x: Tensor, weight: Tensor | None) -> bool:
    """Whether a compiler, a tracer, a transform or a kind of tensor needs to see the product as an op."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or has_torch_function((x, weight)):
        return True
    if torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack():
        return True
    return x.is_meta or x.is_neg() or type(x) not in _PLAIN or type(weight) not in _PLAIN


def _weight_tensor(weight: Any, num_entries: int) -> Tensor:
    if torch.compiler.is_compiling() and isinstance(weight, np.ndarray):
        return torch.as_tensor(weight)
    array = np.asarray(weight)
    check_weight(array.shape, array.dtype.name, num_entries)
    return _from_numpy(array)


def _from_numpy(array: np.ndarray) -> Tensor:
    """Shares memory, unless torch cannot: if the array is read-only, reversed or of the other byte order."""
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
