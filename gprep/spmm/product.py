"""Sparse times dense, with a choice of reduction: how a GNN layer gathers its messages."""

import math
from functools import cache
from typing import Any

import numpy as np

from gprep.engine.limits import available_threads
from gprep.errors import UsageError, unknown
from gprep.model.structure import check_structure
from gprep.spmm.adjacency import is_tensor, remembered, structure_of, values_of
from gprep.spmm.operands import check_features, check_weight

REDUCTIONS = ("sum", "mean", "min", "max")

_default_threads = cache(available_threads)


def spmm(adj: Any, x: Any, reduce: str = "sum", *, weight: Any = None, threads: int | None = None) -> Any:
    """For each row of `adj`, the sum (or "add"), mean, min or max of `weight * x[column]` over the row's entries.

    `adj` is a `gprep.CSR`, or a SciPy or torch CSR matrix, of shape (rows, columns). It is checked on first use, and
    must not be changed in place afterwards. `x` has the shape (columns, ...) and a floating dtype. The result is new,
    has the shape (rows, ...), and is like `x`: a NumPy array, or a tensor on the same device, with gradients for `x`
    and the weights. An empty row gives 0, NaN propagates, and half types accumulate in float32.

    `weight` has one number for each edge, in the graph's edge order, and replaces the values of a SciPy or torch
    matrix. `threads` is by default torch's number for tensors, and the cores that the job has for arrays.
    """
    reduce = "sum" if reduce == "add" else reduce
    if reduce not in REDUCTIONS:
        raise unknown("reduction", reduce, REDUCTIONS)
    if threads is not None and threads < 1:
        raise UsageError(f"threads is {threads}; it must be 1 or more.")
    if is_tensor(x):
        from gprep.spmm.tensors import spmm_tensors

        return spmm_tensors(adj, x, reduce, weight, threads)
    return _spmm_arrays(adj, x, reduce, weight, threads or _default_threads())


def _spmm_arrays(adj: Any, x: Any, reduce: str, weight: Any, threads: int) -> np.ndarray:
    from gprep.spmm.cpu.multiply import multiply

    (_, indices, edge_ids, shape), plan = remembered(adj, _planned)
    if hasattr(x, "toarray"):
        raise UsageError("x is sparse; it must be dense. Convert it with x.toarray().")
    x = np.asarray(x, np.float64 if isinstance(x, list | tuple) else None)
    check_features(x.shape, x.dtype.name, shape, "x.astype('float32')")
    x = np.ascontiguousarray(x, x.dtype.newbyteorder("="))

    weight = values_of(adj) if weight is None else weight
    if weight is not None:
        weight = weight.detach().cpu().double().numpy() if is_tensor(weight) else np.asarray(weight)
        check_weight(weight.shape, weight.dtype.name, len(indices))
        weight = np.ascontiguousarray(weight.reshape(-1), np.float64 if x.itemsize == 8 else np.float32)
        weight = weight if edge_ids is None else weight[edge_ids]

    rows = x.reshape(len(x), math.prod(x.shape[1:]))
    out, _ = multiply(plan, rows.view(np.uint16) if x.dtype.name == "bfloat16" else rows, weight, reduce, threads)
    return out.view(x.dtype).reshape(shape[0], *x.shape[1:])


def _planned(adj: Any) -> Any:
    from gprep.spmm.cpu.plan import Plan

    structure = structure_of(adj).map(lambda ids: ids.cpu().numpy() if is_tensor(ids) else ids)
    check_structure(structure)
    return structure, Plan(structure.indptr, structure.indices, structure.shape[1])
