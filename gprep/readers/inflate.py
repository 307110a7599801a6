"""Inflating one gzip file on many cores."""

import io
from pathlib import Path
from typing import IO, Any

from gprep.engine.engine import MAX_STREAMS, Engine
from gprep.model.indexing import spans

# rapidgzip does about four times the work of ISA-L, so fewer threads than this gain nothing.
MIN_WORKERS = 6
# A smaller file has too few chunks to share out.
MIN_BYTES = 64 << 20
# What one of its threads can come to hold, if the text compresses very well.
_WORKER_BYTES = 320 << 20
_STREAM_THREADS = 2
_SKIP_BYTES = 1 << 20


def spare_workers(engine: Engine, size: int) -> int:
    """How many threads should inflate a file of `size` bytes, within half the budget; 0 if one stream is better."""
    workers = min(engine.threads - _STREAM_THREADS, engine.budget // (2 * MAX_STREAMS * _WORKER_BYTES))
    return workers if workers >= MIN_WORKERS and size >= MIN_BYTES else 0


class ParallelGzip(io.RawIOBase):
    """`serial` inflates the same file, and goes on where rapidgzip fails.

    So damage gets the same error for any number of cores, and padding after the data, which rapidgzip refuses, none.
    rapidgzip needs the file on disk: it refuses a stream that cannot seek, and deadlocks on a pipe that a thread feeds.
    """

    def __init__(self, path: Path, workers: int, serial: IO[bytes]) -> None:
        import rapidgzip

        self._parallel = rapidgzip.RapidgzipFile(str(path), parallelization=workers)
        self._serial, self._given = serial, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._parallel.closed:
            try:
                count = self._parallel.readinto(buffer)
                self._given += count
                return count
            except (ValueError, RuntimeError):
                self._parallel.close()
                for start, stop in spans(self._given, _SKIP_BYTES):  # A member of an archive cannot seek.
                    self._serial.read(stop - start)
        return self._serial.readinto(buffer)  # type: ignore[attr-defined]

    def close(self) -> None:
        self._parallel.close()
        super().close()
