"""The engine's map on a Dask cluster whose workers share the file system."""

import pickle
import uuid
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from gprep.engine.ahead import in_order
from gprep.errors import GprepError
from gprep.optional import require

CONNECT_SECONDS = 10
WORKER_SECONDS = 600


class Cluster:
    def __init__(self, address: str) -> None:
        self._dask = require("distributed", "dask")
        try:
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise GprepError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
        try:
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            self.close()
            raise GprepError(f"No worker joined the scheduler at {address} in {WORKER_SECONDS} s.") from error

    def close(self) -> None:
        self._client.close()

    def map(self, task: Callable[[Any], Any], items: Iterable[Any], scratch: Path) -> Generator[Any]:
        def submit(item: Any) -> Any:
            # Bytes, because Dask looks inside tuples and lists for tasks of its own.
            return self._client.submit(_run, pickle.dumps((task, item)), str(scratch), pure=False)

        ahead = 2 * max(1, sum(self._client.nthreads().values()))
        try:
            with closing(in_order(submit, items, ahead, abandon=self._client.cancel)) as paths:
                for path in paths:
                    yield _take_result(Path(path))
        except (self._dask.KilledWorker, self._dask.CancelledError) as error:
            raise GprepError(f"The Dask cluster lost a task: {error}") from error


def _take_result(path: Path) -> Any:
    with path.open("rb") as file:
        result = pickle.load(file)
    path.unlink()
    return result


def _run(call: bytes, scratch: str) -> str:
    """Run a task on a worker. Its result goes to a file of its own, so only a path crosses the network."""
    if not Path(scratch).is_dir():
        raise GprepError(f"A Dask worker cannot see {scratch}. Workers must share the output's file system.")
    task, item = pickle.loads(call)
    path = Path(scratch, f"result-{uuid.uuid4().hex}")
    with path.open("wb") as file:
        pickle.dump(task(item), file, protocol=5)
    return str(path)
