"""SpMM and its gradients on a GPU. Tensors are contiguous and on the plan's device."""

from typing import Any

import torch
from torch import Tensor

from gprep.engine.launch import Launcher, launch
from gprep.model.indexing import INT32_LIMIT, ceil_div
from gprep.spmm.cuda.kernels import dot_segments, reduce_segments
from gprep.spmm.cuda.plan import DevicePlan
from gprep.spmm.dtypes import accumulator, id_dtype

# Wider rows are shared between programs.
MAX_FEATURES = 256
# Small programs, since each waits for its longest segment.
WARPS = 1
# The rows of x that a thread has in flight.
UNROLL = 8

_reduce = Launcher(reduce_segments, num_warps=WARPS)


def multiply(
    plan: DevicePlan,
    x: Tensor,
    weight: Tensor | None,
    reduce: str,
    with_winners: bool = False,
    only: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Any]:
    """The (rows, width) result in the dtype of `x`, and, if asked, the entry that each minimum or maximum came from.

    `weight` is float64 if `x` is, else float32. With `only`, which is (winners, origins), entry k counts just for the
    features where `winners[indices[k]]` is `origins[k]`.
    """
    width, real, indices = x.shape[1], accumulator(x.dtype), plan.indices
    out = x.new_empty((plan.num_rows, width))
    winners = torch.empty_like(out, dtype=id_dtype(len(indices))) if with_winners else None
    x_winners, origins = only or (None, None)
    for segments, num_partials in plan.levels if width else ():
        partials = x.new_empty((num_partials, width), dtype=real)
        partial_winners = None if winners is None else winners.new_empty((num_partials, width))
        shape, count = _tile_shape(x), segments.shape[0]
        programs = ceil_div(count, shape["SEGMENTS"]) * ceil_div(width, shape["FEATURES"])
        tensors = plan.indptr, indices, x, weight, x_winners, origins, out, winners, partials, partial_winners
        constants = reduce, width, shape["SEGMENTS"], shape["FEATURES"], UNROLL
        variant = x.device, count < INT32_LIMIT, *constants, *map(_kind, tensors)
        _reduce(variant, programs, (segments, count, *tensors, *constants), wait=False)
        x, x_winners = partials, partial_winners
        indices = weight = origins = None  # type: ignore[assignment]
    return out, winners


def weight_grad(plan: DevicePlan, x: Tensor, grad: Tensor, winners: Tensor | None) -> Tensor:
    """For each entry, `grad[row] @ x[column]`; with `winners`, only over the features that the entry won."""
    out = x.new_zeros(len(plan.indices), dtype=accumulator(x.dtype))
    if len(out) and x.shape[1]:
        segments, shape = plan.levels[0].segments, _tile_shape(x)
        programs = ceil_div(len(segments), shape["SEGMENTS"])
        launch(dot_segments, programs, x, segments, len(segments), plan.indices, x, grad, winners, out, **shape)
    return out


def _kind(tensor: Tensor | None) -> tuple[torch.dtype, bool] | None:
    """What Triton compiles for, of a pointer."""
    return None if tensor is None else (tensor.dtype, tensor.data_ptr() % 16 == 0)


def _tile_shape(x: Tensor) -> dict[str, int]:
    """As many segments as give each thread one load for each step: 16 bytes, if the rows are aligned to that."""
    width = x.shape[1]
    features = min(1 << (width - 1).bit_length(), MAX_FEATURES)
    per_load = min(16 // x.element_size(), width & -width)
    segments = max(32 * WARPS * per_load // features, 1)
    return {"WIDTH": width, "SEGMENTS": segments, "FEATURES": features, "num_warps": WARPS}
