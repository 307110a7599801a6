"""Which device a name stands for, and running work on one."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from gprep.errors import GprepError, UsageError

if TYPE_CHECKING:
    import torch

T = TypeVar("T")

# The kernels' relaxed atomics came with Volta.
_OLDEST_GPU = (7, 0)


def resolve_device(name: "str | torch.device" = "auto") -> "torch.device":
    """The device for "cpu", "cuda", "cuda:N" or "auto", which is a usable GPU or else the CPU. A GPU has its index."""
    match = re.fullmatch(r"auto|cpu|cuda(?::([0-9]+))?", str(name))
    if not match:
        raise UsageError(f"{str(name)!r} is not a device. Choose from: auto, cpu, cuda, cuda:N.")
    import torch

    if match[0] == "cpu" or (match[0] == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        why = "torch finds no GPU" if torch.version.cuda else f"torch {torch.__version__} was built without CUDA"
        raise GprepError(f"The device {match[0]} needs an NVIDIA GPU, but {why}. To run without one, choose cpu.")
    index, count = int(match[1] or torch.cuda.current_device()), torch.cuda.device_count()
    if index >= count:
        raise GprepError(f"There is no GPU {match[0]}; torch finds {count} (cuda:0 to cuda:{count - 1}).")
    if match[0] == "auto" and torch.cuda.get_device_capability(index) < _OLDEST_GPU:
        return torch.device("cpu")
    check_capability(index)
    return torch.device("cuda", index)


def check_capability(index: int) -> None:
    """Refuse a GPU that Triton cannot compile the kernels for."""
    import torch

    major, minor = torch.cuda.get_device_capability(index)
    if (major, minor) < _OLDEST_GPU:
        raise GprepError(
            f"The GPU cuda:{index} ({torch.cuda.get_device_name(index)}) has compute capability {major}.{minor}, and "
            "gprep's kernels need 7.0 or later. Choose the device cpu, and move the results to the GPU."
        )


@contextmanager
def on_stream(stream: "torch.cuda.Stream | None") -> Iterator[None]:
    """Make `stream` and its GPU current. A new thread starts on GPU 0, and would open a context there."""
    if stream is None:
        yield
        return
    import torch

    with torch.cuda.device(stream.device), torch.cuda.stream(stream):
        yield


def timed(work: Callable[[], T], device: "torch.device") -> tuple[T, float]:
    """The result of `work()`, and the seconds until the device has finished it."""
    _synchronise(device)
    start = time.perf_counter()
    result = work()
    _synchronise(device)
    return result, time.perf_counter() - start


def _synchronise(device: "torch.device") -> None:
    if device.type == "cuda":
        import torch

        torch.cuda.synchronize(device)
