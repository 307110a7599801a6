"""How the rows of a dense attribute lie in memory, and how they become tensors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gprep.errors import DataError
from gprep.features.memory import empty
from gprep.format.npy import DTYPES
from gprep.model.narrow import Narrow, narrow
from gprep.model.packed import Encoding

Parts = list[torch.Tensor]
"""Rows as they are kept: bytes of shape (rows, width) for the values and, for int8, for their scales."""

_SCALE_BYTES = 4


class RowFormat:
    """Rows of `shape`, kept as `stored` and read as `dtype`: float32 if they were narrowed, else the same."""

    def __init__(self, shape: tuple[int, ...], stored: torch.dtype, narrowed: Narrow | None = None) -> None:
        self.shape, self.stored, self.narrowed = shape, stored, narrowed
        self.dtype = torch.float32 if narrowed else stored
        self.widths = (math.prod(shape) * stored.itemsize, *([_SCALE_BYTES] if narrowed == "int8" else []))
        self.row_bytes = sum(self.widths)
        name = str(stored).removeprefix("torch.")
        self._array_dtype = np.dtype(name) if name in DTYPES and narrowed != "int8" else None

    @classmethod
    def of(cls, encoding: Encoding) -> "RowFormat":
        stored: Any = encoding.dtype if encoding.kind == "dense" else encoding.kind
        narrowed = encoding.kind != "dense" or encoding.rounded
        return cls(encoding.shape, getattr(torch, stored), stored if narrowed else None)

    def __str__(self) -> str:
        name = str(self.stored).removeprefix("torch.")
        return f"{name} {list(self.shape)}" if self.shape else name

    def typed(self, parts: Parts) -> list[torch.Tensor]:
        """The values as (rows, values in a row) and any scales as (rows, 1), shared."""
        return [_view(part, dtype) for part, dtype in zip(parts, (self.stored, torch.float32), strict=False)]

    def decode(self, parts: Parts, dtype: torch.dtype) -> torch.Tensor:
        """The rows as (rows, *shape). They share memory with `parts` if nothing has to change."""
        values, *scales = self.typed(parts)
        if scales:
            values = _converted(values, torch.float32).mul_(scales[0])
        return _converted(values, dtype).view(len(values), *self.shape)

    def decode_arrays(self, parts: list[np.ndarray], dtype: torch.dtype) -> torch.Tensor:
        """`decode` for parts that NumPy holds, with a single call into torch if nothing has to change."""
        if dtype is self.stored and self._array_dtype is not None:
            return torch.from_numpy(np.ndarray((len(parts[0]), *self.shape), self._array_dtype, parts[0]))
        return self.decode([torch.from_numpy(part) for part in parts], dtype)

    def encode(self, values: torch.Tensor, place: Callable[[int], str]) -> Parts:
        """The bytes of (rows, *shape), on its device unless it is narrowed. `place` names a row that does not fit."""
        if self.narrowed:
            packed = narrow(values.float().cpu().numpy(), self.narrowed, place)
            parts = [torch.from_numpy(np.ascontiguousarray(array)) for array in packed.arrays.values()]
        else:
            parts = [values.to(self.stored)]
            if values.dtype != self.stored:
                _check_kept(values, parts[0], place)
        return [
            _view(part.reshape(-1), torch.uint8).view(len(values), width)
            for part, width in zip(parts, self.widths, strict=True)
        ]


def _check_kept(values: torch.Tensor, kept: torch.Tensor, place: Callable[[int], str]) -> None:
    """Floats may be rounded, but nothing may overflow, wrap around or lose its fraction."""
    if kept.is_floating_point():
        lost = kept.isinf() & ~values.isinf()
    else:
        lost = (kept.to(values.dtype) != values) | (kept.double() != values.double())
    if lost.any():
        at = tuple(lost.nonzero()[0].tolist())
        raise DataError(
            f"{place(at[0])} cannot hold {values[at].item()}: its dtype is {kept.dtype}. "
            "To change the dtype, set the whole tensor."
        )


def _view(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """`tensor.view(dtype)`, which torch refuses for some tensors of no or one value because of their strides."""
    shape = (*tensor.shape[:-1], tensor.shape[-1] * tensor.itemsize // dtype.itemsize)
    if not tensor.numel():
        return torch.empty(shape, dtype=dtype, device=tensor.device)
    return tensor.contiguous().as_strided((tensor.numel(),), (1,)).view(dtype).view(shape)


def _converted(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if values.dtype == dtype:
        return values
    return _view(empty(len(values), values.shape[1] * dtype.itemsize, values.device), dtype).copy_(values)
