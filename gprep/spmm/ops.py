"""SpMM and its gradients as torch custom ops.

An op sees tensors, and not the matrix that they came from. So each matrix has a ticket: a tensor whose content means
nothing. What an op derives from the matrix (its check, its copy on a GPU, its transpose) is kept for as long as the
ticket lives. With a new ticket the op gives the same result, and only takes longer.
"""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gprep.model.structure import Structure, check_structure
from gprep.spmm.backends import Backend, backend_for
from gprep.spmm.dtypes import accumulator, id_dtype

_backends: WeakKeyDictionary[torch.UntypedStorage, dict[tuple[Any, ...], Backend]] = WeakKeyDictionary()
_vouched: WeakKeyDictionary[torch.UntypedStorage, int] = WeakKeyDictionary()


def vouch(ticket: Tensor, longest: int) -> None:
    """Say that a matrix is valid and has at most `longest` entries in a row, which spares its check and its plan."""
    _vouched[ticket.untyped_storage()] = longest


def _backend(ticket: Tensor, structure: Structure, device: torch.device) -> Backend:
    known = _backends.setdefault(ticket.untyped_storage(), {})
    # With the address, since `share_memory_` moves the arrays, and a compiler may merge two matrices' new tickets.
    key = device, structure.shape, structure.indptr.data_ptr(), structure.indices.data_ptr()
    if key not in known:
        structure = structure.map(lambda ids: ids.contiguous() if ids.dtype == torch.int32 else ids.long().contiguous())
        longest = _vouched.get(ticket.untyped_storage())
        if longest is None:
            check_structure(structure)
        known[key] = backend_for(structure, device, longest)
    return known[key]


def multiply(
    ticket: Tensor,
    structure: Structure,
    x: Tensor,
    weight: Tensor | None,
    reduce: str,
    threads: int,
    with_winners: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The result and, if asked, the entries that won a min or max. With 0 `threads`, it takes torch's number."""
    backend, threads = _backend(ticket, structure, x.device), threads or torch.get_num_threads()
    return backend.multiply(x.contiguous(), backend.by_entry(weight), reduce, threads, with_winners)


@torch.library.custom_op("gprep::spmm", mutates_args=())
def spmm(
    ticket: Tensor,
    indptr: Tensor,
    indices: Tensor,
    edge_ids: Tensor | None,
    x: Tensor,
    weight: Tensor | None,
    reduce: str,
    threads: int,
    num_rows: int,
    with_winners: bool,
) -> tuple[Tensor, Tensor]:
    structure = Structure(indptr, indices, edge_ids, (num_rows, x.shape[0]))
    out, winners = multiply(ticket, structure, x, weight, reduce, threads, with_winners)
    return out, x.new_empty(0, dtype=torch.int32) if winners is None else winners


@torch.library.custom_op("gprep::spmm_x_grad", mutates_args=())
def x_grad(
    ticket: Tensor,
    indptr: Tensor,
    indices: Tensor,
    edge_ids: Tensor | None,
    grad: Tensor,
    weight: Tensor | None,
    winners: Tensor | None,
    threads: int,
    num_columns: int,
) -> Tensor:
    backend = _backend(ticket, Structure(indptr, indices, edge_ids, (len(grad), num_columns)), grad.device)
    return backend.x_grad(grad.contiguous(), backend.by_entry(weight), winners, threads or torch.get_num_threads())


@torch.library.custom_op("gprep::spmm_weight_grad", mutates_args=())
def weight_grad(
    ticket: Tensor,
    indptr: Tensor,
    indices: Tensor,
    edge_ids: Tensor | None,
    grad: Tensor,
    x: Tensor,
    winners: Tensor | None,
    threads: int,
) -> Tensor:
    backend = _backend(ticket, Structure(indptr, indices, edge_ids, (len(grad), len(x))), x.device)
    threads = threads or torch.get_num_threads()
    return backend.by_edge(backend.weight_grad(x.contiguous(), grad.contiguous(), winners, threads))


@torch.library.custom_op("gprep::spmm_mean_grad", mutates_args=())
def mean_grad(
    ticket: Tensor, indptr: Tensor, indices: Tensor, edge_ids: Tensor | None, grad: Tensor, num_columns: int
) -> Tensor:
    """The gradient of the sum, from that of the mean. It is not of a half type, which the division could underflow."""
    backend = _backend(ticket, Structure(indptr, indices, edge_ids, (len(grad), num_columns)), grad.device)
    return grad.contiguous().to(accumulator(grad.dtype)) / backend.indptr.diff().clamp(min=1)[:, None]


@spmm.register_fake
def _(*arguments: Any) -> tuple[Tensor, Tensor]:
    _, _, indices, _, x, _, _, _, num_rows, with_winners = arguments
    out = x.new_empty((num_rows, x.shape[1]))
    if with_winners:
        return out, torch.empty_like(out, dtype=id_dtype(indices.numel()))
    return out, x.new_empty(0, dtype=torch.int32)


@x_grad.register_fake
def _(*arguments: Any) -> Tensor:
    *_, grad, _, _, _, num_columns = arguments
    return grad.new_empty((num_columns, grad.shape[1]))


@weight_grad.register_fake
def _(*arguments: Any) -> Tensor:
    _, _, indices, _, _, x, _, _ = arguments
    return x.new_empty(indices.numel(), dtype=accumulator(x.dtype))


@mean_grad.register_fake
def _(*arguments: Any) -> Tensor:
    *_, grad, _ = arguments
    return grad.new_empty(grad.shape, dtype=accumulator(grad.dtype))


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *ctx.matrix, x, weight, ctx.reduce, ctx.threads, _, with_winners = inputs
    ctx.num_columns = x.shape[0]
    # Only the weights' gradient needs x, which is otherwise free to go.
    keep_x = weight is not None and weight.requires_grad
    ctx.save_for_backward(x if keep_x else None, weight, output[1] if with_winners else None)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    grads: list[Tensor | None] = [None] * 10
    if grad is not None:
        x, weight, winners = ctx.saved_tensors
        dtype = grad.dtype
        if ctx.reduce == "mean":
            grad = mean_grad(*ctx.matrix, grad, ctx.num_columns)
        if ctx.needs_input_grad[4]:
            grads[4] = x_grad(*ctx.matrix, grad, weight, winners, ctx.threads, ctx.num_columns).to(dtype)
        if x is not None:
            grads[5] = weight_grad(*ctx.matrix, grad, x, winners, ctx.threads)
    return tuple(grads)


spmm.register_autograd(_backward, setup_context=_save)
