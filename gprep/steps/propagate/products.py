"""Three ways to multiply the matrix by features that are in memory. The two on the CPU give the same bits."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import GprepError
from gprep.format.manifest import Span
from gprep.model.indexing import spans
from gprep.optional import require
from gprep.spmm.cpu.multiply import aligned_empty, multiply
from gprep.spmm.cpu.plan import Plan
from gprep.steps.propagate.matrix import FLOAT_BYTES, Matrix
from gprep.units import format_size

# For each node: its offsets in two orders, its label, and the arrays that sort the labels.
_PLAN_BYTES = 64
# On a GPU, a column of the features takes this many copies: itself, the result, and room for partial results.
_GPU_COPIES = 3


class Product(ABC):
    @abstractmethod
    def start(self, x: np.ndarray) -> None:
        """Take the features, which stay as they are until the last call of `rows`."""

    @abstractmethod
    def rows(self, start: int, stop: int) -> np.ndarray:
        """These rows of the product, for the caller to change. Threads may ask side by side."""


class Streamed(Product):
    """Reads the matrix block by block, and holds none of the result."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    def start(self, x: np.ndarray) -> None:
        self._x = x

    def rows(self, start: int, stop: int) -> np.ndarray:
        indptr, indices, weights = self._matrix.rows(start, stop)
        return multiply(Plan(indptr, indices, len(self._x)), self._x, weights, "sum", threads=1)[0]


class Resident(Product):
    """Holds the matrix and the result, so the kernel may take rows by community. Changes to `rows` last."""

    def __init__(self, matrix: Matrix, width: int, engine: Engine) -> None:
        indices = np.empty(matrix.edges.count, matrix.edges.dtype)
        self._weights = None if matrix.weights is None else np.empty(len(indices), np.float32)

        def load(span: Span) -> None:
            indices[slice(*span)], weights = matrix.entries(*span)
            if self._weights is not None:
                self._weights[slice(*span)] = weights

        list(engine.map(load, spans(len(indices), engine.block_rows(16)), local=True))
        self._plan = Plan(matrix.offsets(0, matrix.num_rows), indices, matrix.num_rows, reused=True)
        self._out, self._threads = aligned_empty((matrix.num_rows, width), np.dtype(np.float32)), engine.threads

    @staticmethod
    def nbytes(matrix: Matrix, width: int) -> int:
        return matrix.edges.count * matrix.entry_bytes + matrix.num_rows * (_PLAN_BYTES + width * FLOAT_BYTES)

    def start(self, x: np.ndarray) -> None:
        multiply(self._plan, x, self._weights, "sum", self._threads, out=self._out)

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._out[start:stop]


class OnDevice(Product):
    """Holds the matrix and the result on a GPU."""

    def __init__(self, matrix: Matrix, device: Any, engine: Engine) -> None:
        require("triton", "cuda")
        import torch

        from gprep.spmm.cuda.multiply import multiply
        from gprep.spmm.cuda.plan import DevicePlan
        from gprep.spmm.dtypes import id_dtype

        count, self._device, self._multiply = matrix.edges.count, device, multiply
        if (needed := count * matrix.entry_bytes + matrix.num_rows * _PLAN_BYTES) > (free := _free_memory(device)):
            raise GprepError(f"The edges need {format_size(needed)} on {device}, which has {format_size(free)} free.")
        indices = torch.empty(count, dtype=id_dtype(matrix.num_rows), device=device)
        self._weights = None if matrix.weights is None else torch.empty(count, dtype=torch.float32, device=device)
        for span in spans(count, engine.block_rows(16)):
            columns, weights = matrix.entries(*span)
            indices[slice(*span)] = torch.from_numpy(columns)
            if self._weights is not None:
                self._weights[slice(*span)] = torch.from_numpy(weights)
        indptr = torch.from_numpy(matrix.offsets(0, matrix.num_rows)).to(device)
        self._plan = DevicePlan(indptr, indices, matrix.num_rows)
        self.most_columns = max(1, _free_memory(device) // (_GPU_COPIES * FLOAT_BYTES * max(matrix.num_rows, 1)))

    def start(self, x: np.ndarray) -> None:
        import torch

        self._out: Any = None  # The last result goes before the next is made.
        self._out = self._multiply(self._plan, torch.from_numpy(x).to(self._device), self._weights, "sum")[0]

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._out[start:stop].cpu().numpy()


def _free_memory(device: Any) -> int:
    import torch

    return torch.cuda.mem_get_info(device)[0]
