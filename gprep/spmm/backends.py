"""A checked matrix on one device, with that device's kernels. Tensors are contiguous and on the device."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gprep.errors import UsageError
from gprep.model.indexing import index_dtype
from gprep.model.structure import Structure, check_structure
from gprep.optional import require
from gprep.spmm.dtypes import accumulator

# torch starts its threads for more values than this, as in a matrix's check. A smaller product must not be the first
# to start them, since torch's operations in a child that is forked afterwards would hang.
TORCH_GRAIN = 1 << 15


def backend_for(structure: Structure, device: torch.device, longest: int | None = None) -> "Backend":
    """`longest` is the most entries in a row, for a matrix that is used once."""
    if device.type not in ("cpu", "cuda"):
        raise UsageError(f"x is on the device {device}; spmm runs on cpu and cuda.")
    return (NumbaBackend if device.type == "cpu" else TritonBackend)(structure, device, longest)


class Backend(ABC):
    """Weights are by entry, in the matrix's order. `winners` is what `multiply` gave for a min or max, else None."""

    indptr: Tensor

    def __init__(self, structure: Structure, device: torch.device) -> None:
        self._edge_ids = (
            None if structure.edge_ids is None else structure.edge_ids.to(device, copy=device.type != "cpu")
        )

    def by_entry(self, weight: Tensor | None) -> Tensor | None:
        if weight is None:
            return None
        return weight.contiguous() if self._edge_ids is None else weight.index_select(0, self._edge_ids)

    def by_edge(self, values: Tensor) -> Tensor:
        return values if self._edge_ids is None else torch.zeros_like(values).index_put_((self._edge_ids,), values)

    @abstractmethod
    def multiply(
        self, x: Tensor, weight: Tensor | None, reduce: str, threads: int, with_winners: bool
    ) -> tuple[Tensor, Tensor | None]: ...

    @abstractmethod
    def x_grad(self, grad: Tensor, weight: Tensor | None, winners: Tensor | None, threads: int) -> Tensor: ...

    @abstractmethod
    def weight_grad(self, x: Tensor, grad: Tensor, winners: Tensor | None, threads: int) -> Tensor: ...


class NumbaBackend(Backend):
    """Shares the user's arrays. Its kernels notice an index that has been put out of range since the check."""

    def __init__(self, structure: Structure, device: torch.device, longest: int | None = None) -> None:
        from gprep.engine.openmp import launcher
        from gprep.spmm.cpu import grad, multiply
        from gprep.spmm.cpu.plan import Plan

        super().__init__(structure, device)
        self._forward, self._backward, self._launcher = multiply, grad, launcher
        self.indptr = structure.indptr.cpu()
        self._reused = None if longest is None else False
        self._plan = Plan(self.indptr.numpy(), structure.indices.cpu().numpy(), structure.shape[1], self._reused)

    def multiply(
        self, x: Tensor, weight: Tensor | None, reduce: str, threads: int, with_winners: bool
    ) -> tuple[Tensor, Tensor | None]:
        out, winners = self._forward.multiply(
            self._plan, _array(x), _array(weight), reduce, threads, with_winners, launch=self._launch(threads)
        )
        return _tensor(out), None if winners is None else _tensor(winners)

    def x_grad(self, grad: Tensor, weight: Tensor | None, winners: Tensor | None, threads: int) -> Tensor:
        if winners is not None:
            arguments = self._plan.indices, self._plan.num_columns, _wide_array(grad), _array(weight), _array(winners)
            return _tensor(self._backward.winners_grad(*arguments, threads)).to(grad.dtype)
        plan, origins = self._transposed
        weights = None if weight is None else _array(weight.index_select(0, origins))
        out, _ = self._forward.multiply(plan, _array(grad), weights, "sum", threads, launch=self._launch(threads))
        return _tensor(out)

    def weight_grad(self, x: Tensor, grad: Tensor, winners: Tensor | None, threads: int) -> Tensor:
        arguments = self._plan.indptr, self._plan.indices, _wide_array(x), _wide_array(grad), _array(winners), threads
        return _tensor(self._backward.weight_grad(*arguments))

    def _launch(self, threads: int) -> int | None:
        """torch's own threads do the work if there are as many. Any other number would end them or start more."""
        if 1 < threads == torch.get_num_threads() and len(self._plan.indices) > TORCH_GRAIN:
            return self._launcher(torch._C.__file__)
        return None

    @cached_property
    def _transposed(self) -> tuple[Any, Tensor]:
        """The transpose's plan, and the position here of each of its entries."""
        from scipy.sparse import csr_matrix

        from gprep.spmm.cpu.plan import Plan

        indptr, indices = self._plan.indptr, self._plan.indices
        shape = len(indptr) - 1, self._plan.num_columns
        check_structure(Structure(indptr, indices, None, shape))  # Again, because SciPy would trust it.
        positions = np.arange(len(indices), dtype=index_dtype(len(indices)))
        columns = csr_matrix((positions, indices, indptr), shape).tocsc()
        return Plan(columns.indptr, columns.indices, shape[0], self._reused), torch.from_numpy(columns.data)


class TritonBackend(Backend):
    """Has its own copy of the arrays, so nothing that the user does later can put an index out of range."""

    def __init__(self, structure: Structure, device: torch.device, longest: int | None = None) -> None:
        require("triton", "cuda")
        from gprep.spmm.cuda import multiply
        from gprep.spmm.cuda.plan import DevicePlan

        super().__init__(structure, device)
        self._kernels = multiply
        indptr, indices = (ids.to(device, copy=True) for ids in (structure.indptr, structure.indices))
        self._plan = DevicePlan(indptr, indices, structure.shape[1], longest is None, longest)
        self.indptr = self._plan.indptr

    def multiply(
        self, x: Tensor, weight: Tensor | None, reduce: str, threads: int, with_winners: bool
    ) -> tuple[Tensor, Tensor | None]:
        return self._kernels.multiply(self._plan, x, weight, reduce, with_winners)

    def x_grad(self, grad: Tensor, weight: Tensor | None, winners: Tensor | None, threads: int) -> Tensor:
        plan, origins = self._plan.transposed
        weight = None if weight is None else weight.index_select(0, origins)
        only = None if winners is None else (winners, origins)
        return self._kernels.multiply(plan, grad, weight, "sum", only=only)[0]

    def weight_grad(self, x: Tensor, grad: Tensor, winners: Tensor | None, threads: int) -> Tensor:
        return self._kernels.weight_grad(self._plan, x, grad, winners)


def _array(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    if tensor.requires_grad or tensor.is_neg():
        tensor = tensor.detach().resolve_neg()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _wide_array(tensor: Tensor) -> np.ndarray:
    return _array(tensor.to(accumulator(tensor.dtype)))


def _tensor(array: np.ndarray) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if array.dtype == np.uint16 else tensor
