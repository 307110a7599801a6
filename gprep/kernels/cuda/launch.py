"""The one way that Triton kernels are launched."""

import subprocess
import traceback
from typing import Any

import torch

from gprep.errors import GprepError


def launch(kernel: Any, programs: int, beside: torch.Tensor, *args: Any, **constants: Any) -> Any:
    """Run `kernel` on the device of the tensor `beside`. Returns what Triton compiled, or None in its interpreter."""
    try:
        with torch.cuda.device_of(beside):
            return kernel[(programs,)](*args, **constants)
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        frames = traceback.walk_tb(error.__traceback__)
        if not any(frame.f_globals.get("__name__") == "triton.runtime.build" for frame, _ in frames):
            raise
        raise GprepError(
            "Triton could not build its launcher, for which it needs a C compiler and Python's headers at run time. "
            "Install them (on Debian: apt install gcc python3-dev) or set CC to a compiler; or choose the device cpu. "
            f"Triton said: {error}"
        ) from error
