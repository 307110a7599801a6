"""What a contender should give, in float64, from plain dense indexing.

It covers every row of a matrix of modest size. Of a larger one it covers a sample, with the longest and the shortest
row, since the whole would take many times as long as the benchmark.
"""

import numpy as np
import torch
from torch import Tensor

from gprep.bench.spmm_contenders import TORCH_NAMES, Case
from gprep.model.indexing import expand_ranges, owners, spans

# In entries times features: how much is checked, and how much at a time.
MAX_WORK = 1 << 28
_BLOCK = 1 << 21
# The largest error allowed, as a share of the largest value: a few roundings to a half type, or many to a full one.
TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


class Reference:
    """`rows` are those that are checked. For a backward case, `grad` is a gradient that is zero in all others."""

    def __init__(self, case: Case, grad: Tensor | None) -> None:
        self._case, device = case, case.x.device
        rows = _sample(np.diff(case.adj.indptr), MAX_WORK // case.x.shape[1])
        entries, offsets = expand_ranges(case.adj.indptr[rows], case.adj.indptr[rows + 1])
        self.rows = torch.from_numpy(rows).to(device)
        self._columns = torch.from_numpy(case.adj.indices[entries]).to(device).long()
        self._owners = torch.from_numpy(owners(offsets)).to(device)
        self._counts = torch.from_numpy(np.diff(offsets)).to(device)[:, None]
        self._out = self._forward()
        self.grad = None
        if grad is not None:
            self.grad = torch.zeros_like(grad).index_copy_(0, self.rows, grad[self.rows])
            self._x_grad = self._backward(grad[self.rows].double())

    @staticmethod
    def size(case: Case) -> int:
        """About the bytes that it needs."""
        width = case.x.shape[1]
        checked = min(1, MAX_WORK / width / (len(case.adj.indices) + case.adj.shape[0]))
        whole = 12 * max(case.adj.shape) * width if case.backward else 0
        return whole + int(checked * 32 * (len(case.adj.indices) + case.adj.shape[0] * width))

    def error(self, out: Tensor, x_grad: Tensor | None) -> float:
        """The largest difference from the reference, as a share of its largest value. NaN counts as infinite."""
        errors = [_difference(out[self.rows], self._out)]
        if x_grad is not None and self._case.reduce in ("min", "max"):
            # Any entry of a tie may take its gradient, or a share of it. Totals by value are the same either way.
            x = self._case.x
            errors.append(_difference(_by_value(x_grad, x), _by_value(self._x_grad, x)))
        elif x_grad is not None:
            errors.append(_difference(x_grad, self._x_grad))
        return max(errors)

    def _blocks(self) -> list[tuple[Tensor, Tensor]]:
        blocks = spans(len(self._columns), max(_BLOCK // self._case.x.shape[1], 1))
        return [(self._owners[start:stop], self._columns[start:stop]) for start, stop in blocks]

    def _forward(self) -> Tensor:
        _, x, reduce, _ = self._case
        identity = {"min": np.inf, "max": -np.inf}.get(reduce, 0.0)
        out = x.new_full((len(self.rows), x.shape[1]), identity, dtype=torch.float64)
        for rows, columns in self._blocks():
            values = x[columns].double()
            out.scatter_reduce_(0, rows[:, None].expand_as(values), values, TORCH_NAMES[reduce] if identity else "sum")
        return torch.where(self._counts > 0, out / self._counts if reduce == "mean" else out, 0)

    def _backward(self, grad: Tensor) -> Tensor:
        _, x, reduce, _ = self._case

        def takes(rows: Tensor, columns: Tensor) -> Tensor:
            return (x[columns] == self._out[rows]).double()

        extreme, shares = reduce in ("min", "max"), torch.zeros_like(grad)
        for rows, columns in self._blocks() if extreme else ():
            shares.index_add_(0, rows, takes(rows, columns))
        grad = grad if reduce == "sum" else grad / (shares if extreme else self._counts).clamp(min=1)
        x_grad = torch.zeros_like(x, dtype=torch.float64)
        for rows, columns in self._blocks():
            x_grad.index_add_(0, columns, grad[rows] * takes(rows, columns) if extreme else grad[rows])
        return x_grad


def _sample(counts: np.ndarray, max_entries: int) -> np.ndarray:
    rows = np.random.default_rng(0).permutation(len(counts))
    rows = rows[np.cumsum(counts[rows] + 1) <= max_entries]
    return np.union1d(rows, [counts.argmin(), counts.argmax()])


def _by_value(x_grad: Tensor, x: Tensor) -> Tensor:
    """For each feature, the gradient summed within each of a few classes of equal values of x."""
    totals = x.new_zeros((61, x.shape[1]), dtype=torch.float64)
    for start, stop in spans(len(x), max(_BLOCK // x.shape[1], 1)):
        classes = (x[start:stop].float() + 0.0).view(torch.int32).remainder(len(totals))  # Adding 0 turns -0 into 0.
        totals.scatter_add_(0, classes.long(), x_grad[start:stop].double())
    return totals


def _difference(actual: Tensor, expected: Tensor) -> float:
    largest = max(float(expected.max()), -float(expected.min())) or 1.0
    blocks = zip(actual.reshape(-1).split(_BLOCK), expected.reshape(-1).split(_BLOCK), strict=True)
    return max(float((a - b).abs().nan_to_num(np.inf, np.inf).max()) for a, b in blocks) / largest
