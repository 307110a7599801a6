"""The one way that Triton kernels are launched."""

import traceback
from collections.abc import Hashable
from typing import Any

import torch

from gprep.engine.device import check_capability
from gprep.errors import GprepError

# Triton 3.10 stops fusing a multiplication with an addition by default, which would change results and speed.
OPTIONS = {"enable_fp_fusion": True}


def launch(kernel: Any, programs: int, beside: torch.Tensor, *args: Any, **constants: Any) -> Any:
    """Run `kernel` on the device of the tensor `beside`. Returns what Triton compiled, or None in its interpreter."""
    try:
        with torch.cuda.device_of(beside):
            return kernel[(programs,)](*args, **constants, **OPTIONS)
    except Exception as error:
        if beside.is_cuda:
            check_capability(beside.get_device())
        frames = traceback.walk_tb(error.__traceback__)
        if not any(frame.f_globals.get("__name__") == "triton.runtime.build" for frame, _ in frames):
            raise
        raise GprepError(
            "Triton could not build its launcher, for which it needs a C compiler and Python's headers at run time. "
            "Install them (on Debian: apt install gcc python3-dev) or set CC to a compiler; or choose the device cpu. "
            f"Triton said: {error}"
        ) from error


class Launcher:
    """Launches one kernel many times. Triton's own choice of a compiled variant takes longer than a small kernel."""

    def __init__(self, kernel: Any, **options: Any) -> None:
        self._kernel, self._options = kernel, options
        self._compiled: dict[Hashable, Any] = {}

    def __call__(self, variant: Hashable | None, programs: int, arguments: tuple[Any, ...], wait: bool) -> None:
        """`arguments` has every parameter in order, and starts with a tensor on the device.

        `variant` must tell apart all that Triton compiles for: dtypes, alignment, which pointers are None, the widths
        of integers, and constants. None leaves the choice to Triton.
        """
        compiled, device = self._compiled.get(variant), arguments[0].get_device()
        if compiled is not None and device == torch.cuda.current_device():
            compiled[programs, 1, 1](*arguments)
        else:
            compiled = launch(self._kernel, programs, arguments[0], *arguments, **self._options)
            if variant is not None:
                self._compiled[variant] = compiled
        if wait:
            torch.cuda.current_stream(device).synchronize()
