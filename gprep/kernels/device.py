"""Which device a name stands for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gprep.errors import GprepError, UsageError

if TYPE_CHECKING:
    import torch


def resolve_device(name: "str | torch.device" = "auto") -> "torch.device":
    """The device for "cpu", "cuda", "cuda:N" or "auto", which is a GPU if there is one. A GPU always has its index."""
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
    return torch.device("cuda", index)


@contextmanager
def on_stream(stream: "torch.cuda.Stream | None") -> Iterator[None]:
    """Make `stream` and its GPU current. A new thread starts on GPU 0, and would open a context there."""
    if stream is None:
        yield
        return
    import torch

    with torch.cuda.device(stream.device), torch.cuda.stream(stream):
        yield
