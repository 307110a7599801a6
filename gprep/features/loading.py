"""Streaming an attribute from its files into the tiers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue

import numpy as np
import torch

from gprep.engine.device import on_stream
from gprep.engine.engine import Engine
from gprep.features.memory import host_memory
from gprep.features.tiers import Tiers
from gprep.format.reader import ArrayReader
from gprep.model.indexing import spans
from gprep.progress import Advance

# More threads than this only compete for the page cache's locks.
MAX_THREADS = 8
_MIN_BUFFER = 1 << 17
_SPARE_BUFFERS = 2


class Staging:
    """Pinned buffers that are lent in turn, so that the GPU empties one while the next is being read into."""

    def __init__(self, size: int, threads: int, widest_row: int, device: torch.device) -> None:
        # A block costs about as much to hand over as a megabyte does to read, so buffers are few and large.
        count = threads + _SPARE_BUFFERS
        self.block_bytes = max(size // count, _MIN_BUFFER, 2 * widest_row)
        self._stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
        self._free: SimpleQueue[tuple[torch.Tensor, torch.cuda.Event | None]] = SimpleQueue()
        for buffer in host_memory(count, self.block_bytes, device)[0]:
            self._free.put((buffer, None))

    @contextmanager
    def lend(self, rows: int, width: int) -> Iterator[torch.Tensor]:
        """Bytes of shape (rows, width). Copies that start from them may go on after the `with` statement."""
        buffer, copied = self._free.get()
        with on_stream(self._stream):
            try:
                if copied:
                    copied.synchronize()
                yield buffer[: rows * width].view(rows, width)
            finally:
                self._free.put((buffer, self._stream.record_event() if self._stream else None))

    def close(self) -> None:
        if self._stream:
            self._stream.synchronize()


def fill(
    table: Tiers,
    readers: Sequence[ArrayReader],
    slots: np.ndarray | None,
    staging: Staging,
    engine: Engine,
    advance: Advance,
) -> None:
    """Read the rows that `table` keeps in memory. `readers` has one array for each of its components."""
    on_device, resident = table.share.device, table.share.device + table.share.host
    for reader, near, far in zip(readers, table.near, table.far, strict=True):
        if not (resident and reader.row_bytes):
            continue
        loader = _Loader(reader, table.rows.span.start, near, far, staging)
        step = staging.block_bytes // reader.row_bytes
        if slots is None:
            sizes = engine.map(loader.run, spans(on_device, step) + spans(resident, step, on_device), local=True)
        else:
            blocks = ((low, slots[low:high]) for low, high in spans(len(slots), step // 2))
            sizes = engine.map(loader.pick, blocks, local=True)
        for size in sizes:
            advance(size)


class _Loader:
    """Loads blocks of one array, and returns the bytes that it kept of each."""

    def __init__(self, reader: ArrayReader, first: int, near: torch.Tensor, far: torch.Tensor, staging: Staging):
        self._reader, self._first, self._near, self._far, self._staging = reader, first, near, far, staging

    def run(self, block: tuple[int, int]) -> int:
        """Rows that all go to one tier, in the slots of the same numbers."""
        start, stop = block
        on_device = len(self._near)
        target = self._near[start:stop] if start < on_device else self._far[start - on_device : stop - on_device]
        if target.is_cpu:
            self._read(start, target)
        else:
            with self._staging.lend(*target.shape) as rows:
                self._read(start, rows)
                target.copy_(rows, non_blocking=True)
        return target.nbytes

    def pick(self, block: tuple[int, np.ndarray]) -> int:
        """Rows from `start` on that go to `slots`: a run on the device, a run on the host, and the rest nowhere."""
        start, slots = block
        on_device, resident = len(self._near), len(self._near) + len(self._far)
        hot, warm = np.flatnonzero(slots < on_device), np.flatnonzero((slots >= on_device) & (slots < resident))
        if len(hot) + len(warm):
            with self._staging.lend(2 * len(slots), self._reader.row_bytes) as buffer:
                rows, picked = buffer.chunk(2)
                self._read(start, rows)
                if len(hot):
                    _take(rows, hot, picked)
                    self._near[slots[hot[0]] :][: len(hot)].copy_(picked[: len(hot)], non_blocking=True)
                if len(warm):
                    _take(rows, warm, self._far[slots[warm[0]] - on_device :])
        return (len(hot) + len(warm)) * self._reader.row_bytes

    def _read(self, start: int, out: torch.Tensor) -> None:
        self._reader.read(self._first + start, self._first + start + len(out), out.numpy())


def _take(rows: torch.Tensor, places: np.ndarray, out: torch.Tensor) -> None:
    # In its default mode, `take` would go through a copy of `out`.
    rows.numpy().take(places, axis=0, out=out.numpy()[: len(places)], mode="clip")
