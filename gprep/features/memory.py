"""Memory for rows: on a device, or on the host and pinned, so that a GPU can read it."""

import mmap
import os
import warnings
import weakref
from contextlib import suppress

import numpy as np
import torch

from gprep.engine import recycling
from gprep.errors import GprepWarning
from gprep.units import format_size

CPU = torch.device("cpu")
# cudaHostRegisterPortable | cudaHostRegisterMapped
_READABLE_BY_ALL_GPUS = 3
_never_unmapped: list[mmap.mmap] = []


def empty(rows: int, width: int, device: torch.device = CPU) -> torch.Tensor:
    """Bytes of shape (rows, width)."""
    if device.type == "cpu":
        # NumPy asks for huge pages and torch does not. Page faults are most of what a large gather costs.
        return torch.from_numpy(recycling.empty((rows, width), np.uint8))
    return torch.empty((rows, width), dtype=torch.uint8, device=device)


def upload_buffer(rows: int, width: int, device: torch.device) -> torch.Tensor:
    """Host bytes of shape (rows, width) for one gather's trip to `device`, from torch's pool of pinned memory."""
    if device.type == "cuda":
        with suppress(RuntimeError):
            return torch.empty((rows, width), dtype=torch.uint8, pin_memory=True)
    return empty(rows, width)


def host_memory(rows: int, width: int, device: torch.device) -> tuple[torch.Tensor, bool]:
    """Host bytes of shape (rows, width), and whether `device` can read them where they are.

    torch's own pinned memory is rounded up to a power of two and never given back, so this pins pages itself.
    """
    if not rows * width:
        return empty(rows, width), True
    pages = recycling.anonymous_pages(rows * width)
    array = np.ndarray((rows, width), np.uint8, pages)
    if failure := pin(array, pages, device):
        message = f"{format_size(array.nbytes)} of host memory could not be pinned ({failure})."
        warnings.warn(
            f"{message} Its rows go to the GPU in staged copies, which is slower.", GprepWarning, stacklevel=2
        )
    return torch.from_numpy(array), not failure


def pin(array: np.ndarray, pages: mmap.mmap, device: torch.device) -> str | None:
    """Pin `pages` for as long as `array`, which covers them, lives. Returns the reason if that fails."""
    if device.type != "cuda":
        return None
    runtime, address = torch.cuda.cudart(), array.ctypes.data
    with torch.cuda.device(device):
        status = runtime.cudaHostRegister(address, array.nbytes, _READABLE_BY_ALL_GPUS)
        if int(status):
            # CUDA reports the failure once more, at the next launch. Better here than in the user's code.
            with suppress(RuntimeError):
                torch.ones(1, device=device)
            return runtime.cudaGetErrorString(status)
    pages.madvise(mmap.MADV_DONTFORK)  # Otherwise Linux copies every pinned page for each loader worker.
    weakref.finalize(array, _unpin, address, pages, os.getpid()).atexit = False
    return None


def _unpin(address: int, pages: mmap.mmap, owner: int) -> None:
    """`pages` is passed so that it is unmapped only after this."""
    if owner == os.getpid():
        torch.cuda.cudart().cudaHostUnregister(address)
    else:  # A forked child did not inherit the pages, and may have put something else at their address.
        _never_unmapped.append(pages)
