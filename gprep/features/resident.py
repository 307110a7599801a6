"""Gathering from the two tiers that are in memory, with the kernel that suits the device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gprep.engine import recycling
from gprep.features.row_format import Parts, RowFormat
from gprep.format.gather import Segments
from gprep.optional import require

Kernel = Callable[[torch.Tensor, torch.Tensor | None, int, torch.dtype], tuple[torch.Tensor, int, int]]
"""Takes ids, their slots (or None), the first id and a dtype. Gives rows, and how many came from each tier.

A row that neither tier has, because it is mapped or its id is wrong, is left undefined and not counted.
"""

_FUSED_CASTS = (torch.float16, torch.bfloat16, torch.float32)


def kernel_for(device: torch.device, form: RowFormat, near: Parts, far: Parts, threads: Callable[[], int]) -> Kernel:
    return triton_kernel(form, near, far) if device.type == "cuda" else _numba_kernel(form, near, far, threads)


def triton_kernel(form: RowFormat, near: Parts, far: Parts) -> Kernel:
    require("triton", "cuda")
    from gprep.features.cuda_gather import Gather

    launch = Gather(form.typed(near), form.typed(far))

    def kernel(ids: torch.Tensor, slots: torch.Tensor | None, first_id: int, dtype: torch.dtype) -> Any:
        fused = dtype in _FUSED_CASTS and form.dtype in _FUSED_CASTS
        out = torch.empty((ids.numel(), *form.shape), dtype=dtype if fused else form.dtype, device=ids.device)
        hits = launch(ids, out, slots, first_id)
        return out if out.dtype == dtype else out.to(dtype), *hits

    return kernel


def _numba_kernel(form: RowFormat, near: Parts, far: Parts, threads: Callable[[], int]) -> Kernel:
    components = [Segments([tier.numpy() for tier in tiers]) for tiers in zip(near, far, strict=True)]

    def kernel(ids: torch.Tensor, slots: torch.Tensor | None, first_id: int, dtype: torch.dtype) -> Any:
        # NumPy until the end, since a call into torch costs as much as copying a hundred rows.
        wanted, places, parts = ids.numpy(), None if slots is None else slots.numpy(), []
        for segments, width in zip(components, form.widths, strict=True):
            out = recycling.empty((len(wanted), width), np.uint8)
            near, far = segments.gather(wanted, out, threads(), places, first_id)
            parts.append(out)
        return form.decode_arrays(parts, dtype), near, far

    return kernel
