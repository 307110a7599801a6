"""The gradients of SpMM on the CPU that are not SpMM themselves. Floats are all float32 or all float64."""

from functools import partial

import numpy as np

from gprep.engine.jit import jit
from gprep.engine.threads import run_parts
from gprep.spmm.cpu.multiply import require_unchanged
from gprep.spmm.cpu.parts import MIN_PART, row_parts

# Threads that write to the same rows keep to whole cache lines of them.
_FEATURES_PER_LINE = 16


def weight_grad(
    indptr: np.ndarray, indices: np.ndarray, x: np.ndarray, grad: np.ndarray, winners: np.ndarray | None, threads: int
) -> np.ndarray:
    """For each entry, `grad[row] @ x[column]`; with `winners`, only over the features that the entry won."""
    out = np.zeros(len(indices), x.dtype)
    if winners is None:
        task = partial(_dots, indptr, indices, x, grad, out)
    else:
        task = partial(_winners_dots, winners, indices, x, grad, out)
    require_unchanged(run_parts(task, row_parts(indptr, len(indices), x.shape[1], threads).tolist(), threads))
    return out


def winners_grad(
    indices: np.ndarray,
    num_columns: int,
    grad: np.ndarray,
    weight: np.ndarray | None,
    winners: np.ndarray,
    threads: int,
) -> np.ndarray:
    """The (num_columns, width) gradient of x for min or max. Threads take features, so each sum has one order."""
    width = grad.shape[1]
    out = np.zeros((num_columns, width), grad.dtype)
    parts = min(threads, 1 + grad.size * _FEATURES_PER_LINE // MIN_PART)
    step = _FEATURES_PER_LINE * (1 + max(width - 1, 0) // (parts * _FEATURES_PER_LINE))
    task = partial(_scatter, winners, indices, weight, grad, out)
    require_unchanged(run_parts(task, [*range(0, width, step), width], threads))
    return out


@partial(jit, fastmath={"reassoc", "contract"})
def _dots(
    indptr: np.ndarray, indices: np.ndarray, x: np.ndarray, grad: np.ndarray, out: np.ndarray, first: int, last: int
) -> bool:
    for row in range(first, last):
        start, stop = indptr[row], indptr[row + 1]
        if not 0 <= start <= stop <= len(indices):
            return False
        for entry in range(start, stop):
            column = indices[entry]
            if not 0 <= column < len(x):
                return False
            total = out.dtype.type(0)
            for feature in range(x.shape[1]):
                total += grad[row, feature] * x[column, feature]
            out[entry] = total
    return True


@jit
def _winners_dots(
    winners: np.ndarray, indices: np.ndarray, x: np.ndarray, grad: np.ndarray, out: np.ndarray, first: int, last: int
) -> bool:
    for row in range(first, last):
        for feature in range(x.shape[1]):
            entry = winners[row, feature]
            if entry >= 0:
                column = indices[entry]
                if not 0 <= column < len(x):
                    return False
                out[entry] += grad[row, feature] * x[column, feature]
    return True


@jit
def _scatter(
    winners: np.ndarray,
    indices: np.ndarray,
    weight: np.ndarray | None,
    grad: np.ndarray,
    out: np.ndarray,
    first: int,
    last: int,
) -> bool:
    for row in range(len(grad)):
        for feature in range(first, last):
            entry = winners[row, feature]
            if entry >= 0:
                column = indices[entry]
                if not 0 <= column < len(out):
                    return False
                out[column, feature] += grad[row, feature] if weight is None else grad[row, feature] * weight[entry]
    return True
