"""Gathers that run beside the training step."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import torch

from gprep.engine.device import on_stream


class Prefetched:
    """Rows that are on their way."""

    def __init__(self, future: Future) -> None:
        self._future = future

    @classmethod
    def of(cls, rows: Any) -> "Prefetched":
        """Rows that are here already."""
        future: Future = Future()
        future.set_result(rows)
        return cls(future)

    def result(self) -> Any:
        """Wait for the rows, or raise what the gather raised. They are then ready for the current stream."""
        return handed_over(self._future.result())


def handed_over(value: Any) -> Any:
    """`value`, which another stream has finished making, for use on the current one."""
    if isinstance(value, torch.Tensor) and value.is_cuda:
        # Otherwise that stream could be given this memory again while the model still reads it.
        for tensor in (value._indices(), value._values()) if value.is_sparse else (value,):
            tensor.record_stream(torch.cuda.current_stream(value.device))
    return value


class Prefetcher:
    """A thread and, on a GPU, a stream. The thread does the waiting, and any reading of mapped rows."""

    def __init__(self, device: torch.device) -> None:
        self.process = os.getpid()
        self._thread = ThreadPoolExecutor(1, "gprep-prefetch")
        self._stream = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None

    def start(self, gather: Callable[[], Any]) -> Prefetched:
        """Run `gather` after the work that is already on the current stream, which may be making its ids."""
        stream = self._stream
        if stream is None:
            return Prefetched(self._thread.submit(gather))
        ready = torch.cuda.current_stream(stream.device).record_event()

        def when_ready() -> Any:
            with on_stream(stream):
                stream.wait_event(ready)
                rows = gather()
                stream.synchronize()
            return rows

        return Prefetched(self._thread.submit(when_ready))

    def finish(self) -> None:
        """Wait for every gather that has been started."""
        wait([self._thread.submit(int)])
