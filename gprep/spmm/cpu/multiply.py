"""SpMM on the CPU: choosing the kernel for a width and a processor, and running it on threads."""

import math
import platform
from functools import cache
from typing import Any

import numpy as np
from numba.core.registry import cpu_target

from gprep.engine.limits import has_huge_pages
from gprep.engine.prefetch import CACHE_LINE
from gprep.engine.threads import run_parts
from gprep.errors import DataError
from gprep.model.indexing import even_cuts, index_dtype
from gprep.spmm.cpu.plan import Plan
from gprep.spmm.cpu.rows import Variant, kernel_for, team_kernel_for

# How far ahead rows of x are prefetched, as bytes in flight for each thread.
PREFETCH_BYTES = 8 << 10
# Features smaller than this stay in the cache, where a prefetch is only one more instruction.
PREFETCH_ABOVE = 3 << 20
# Larger features, in small pages, miss the processor's table of pages on nearly every entry.
HUGE_PAGES_ABOVE = 32 << 20
# A copy of the features pays once each row is read this often, and one that is padded or in panels from this often.
COPY_FROM_READS, PANELS_FROM_READS = 12, 128
# A panel has this many bytes of each row, and must fit in a core's own cache.
PANEL_ROW_BYTES, MAX_PANEL_BYTES = 128, 1 << 20
_MIN_PANELS = 4
# malloc uses smaller blocks again by itself.
RECYCLE_FROM = 32 << 20


def multiply(
    plan: Plan,
    x: np.ndarray,
    weight: np.ndarray | None,
    reduce: str,
    threads: int,
    with_winners: bool = False,
    out: np.ndarray | None = None,
    launch: int | None = None,
) -> tuple[np.ndarray, Any]:
    """The (rows, width) result in the dtype of `x`, and, if asked, the entry that each minimum or maximum came from.

    All arrays are contiguous. `x` is (columns, width), with uint16 standing for bfloat16. `weight` is float64 if
    `x` is, else float32. Where no entry won, the winner is -1. The bits do not depend on `threads`. `out` is memory
    for the result, which may go unused. With `launch`, from `openmp.launcher`, the threads are OpenMP's.
    """
    if x.dtype == np.float16 and not _converts_float16():
        out, winners = multiply(plan, x.astype(np.float32), weight, reduce, threads, with_winners, launch=launch)
        with np.errstate(over="ignore"):
            return out.astype(np.float16), winners
    indptr, indices = plan.indptr, plan.indices
    shape = len(indptr) - 1, x.shape[1]
    size = math.prod(shape) * x.itemsize
    if out is None and plan.results is not None and size >= RECYCLE_FROM:
        out = plan.results.lend(size).view(x.dtype).reshape(shape)
    elif out is None:
        out = aligned_empty(shape, x.dtype)
    winners = aligned_empty(shape, index_dtype(len(indices))) if with_winners else None
    if not out.size:
        return out, winners
    small_and_dense = len(x) * PANEL_ROW_BYTES <= MAX_PANEL_BYTES and len(indices) > PANELS_FROM_READS * len(x)
    if small_and_dense and math.ceil(x.shape[1] * x.itemsize / PANEL_ROW_BYTES) >= max(threads, _MIN_PANELS):
        _by_panels(plan, x, weight, reduce, threads, out, winners)
    elif small_and_dense and _straddles_lines(x):
        _through_copy(plan, x, slice(None), weight, reduce, threads, out, winners, launch)
    else:
        if x.nbytes > HUGE_PAGES_ABOVE and len(indices) >= COPY_FROM_READS * len(x) and len(x) <= 2 * len(out):
            x = _in_huge_pages(x, threads)
        variant = _variant(reduce, x.dtype, x.shape[1], with_winners)
        tile_bytes = max(variant.lanes * variant.vectors * x.itemsize, 2 * CACHE_LINE)
        ahead = PREFETCH_BYTES // tile_bytes if x.nbytes > PREFETCH_ABOVE else 0
        source, target = (x.view(np.uint16), out.view(np.uint16)) if x.itemsize == 2 else (x, out)
        order = plan.order(x, threads)
        arguments = order.rows, indptr, indices, source, weight, target, winners, ahead
        bounds = plan.parts(order, shape[1], threads, launch is not None)
        if launch is not None and len(bounds) > 2:
            valid = team_kernel_for(variant)(launch, threads, bounds, arguments)
        else:
            kernel = kernel_for(variant)
            valid = run_parts(lambda first, last: kernel(first, last, *arguments), bounds.tolist(), threads)
        require_unchanged(valid)
    return out, winners


def _straddles_lines(x: np.ndarray) -> bool:
    """Whether vectors would be loaded across cache lines, which takes twice as long."""
    row_bytes = x.shape[1] * x.itemsize
    return row_bytes >= CACHE_LINE and (row_bytes % CACHE_LINE != 0 or x.ctypes.data % CACHE_LINE != 0)


def _by_panels(
    plan: Plan, x: np.ndarray, weight: Any, reduce: str, threads: int, out: np.ndarray, winners: Any
) -> None:
    """Each thread takes a few features at a time through the whole matrix."""
    width, step = x.shape[1], PANEL_ROW_BYTES // x.itemsize

    def panel(start: int, stop: int) -> bool:
        _through_copy(plan, x, slice(start, stop), weight, reduce, 1, out, winners)
        return True

    run_parts(panel, [*range(0, width, step), width], threads)


def _through_copy(
    plan: Plan,
    x: np.ndarray,
    features: slice,
    weight: Any,
    reduce: str,
    threads: int,
    out: np.ndarray,
    winners: Any,
    launch: int | None = None,
) -> None:
    """Multiply some features from a copy whose rows fill whole cache lines."""
    width, per_line = x[:, features].shape[1], CACHE_LINE // x.itemsize
    copy = aligned_empty((len(x), math.ceil(width / per_line) * per_line), x.dtype)
    copy[:, :width], copy[:, width:] = x[:, features], 0
    result, won = multiply(plan, copy, weight, reduce, threads, winners is not None, launch=launch)
    out[:, features] = result[:, :width]
    if winners is not None:
        winners[:, features] = won[:, :width]


def _in_huge_pages(x: np.ndarray, threads: int) -> np.ndarray:
    """`x` if it lies in them, as what NumPy allocates does, and otherwise a copy that NumPy allocated."""
    owner = x
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if owner.flags.owndata or has_huge_pages(x.ctypes.data + x.nbytes // 2):
        return x
    copy = aligned_empty((len(x), x.shape[1]), x.dtype)

    def part(start: int, stop: int) -> bool:
        copy[start:stop] = x[start:stop]
        return True

    run_parts(part, even_cuts(len(x), threads), threads)
    return copy


def require_unchanged(valid: bool) -> None:
    if not valid:
        raise DataError(
            "The matrix has an index that is out of range, so its arrays were changed in place after its first use. "
            "Build a new matrix to have it checked again."
        )


@cache
def _variant(reduce: str, dtype: np.dtype, width: int, with_winners: bool) -> Variant:
    """Vectors as wide as the processor and `width` allow, in the fewest even tiles that fit in its registers."""
    vector_bytes, registers = (64, 24) if _has("avx512f") else (32, 13)
    lanes = min(vector_bytes // max(dtype.itemsize, 4), 1 << width.bit_length() - 1)
    vectors = math.ceil(width / lanes)
    tiles = math.ceil(vectors / (registers // (1 + with_winners)))
    name = "bfloat16" if dtype == np.uint16 else dtype.name
    return Variant(reduce, name, lanes, math.ceil(vectors / tiles), lanes * vectors == width and tiles == 1)


def _converts_float16() -> bool:
    """Without instructions for it, LLVM would call a library that Numba does not link."""
    return _has("f16c") or platform.machine() == "aarch64"


@cache
def _has(feature: str) -> bool:
    """Whether the processor that Numba compiles for has this feature."""
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def aligned_empty(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """Starts on a cache line, for the next layer's sake. NumPy asks for huge pages, which torch does not."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)
