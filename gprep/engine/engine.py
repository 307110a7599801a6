"""An ordered, bounded map: the one way that steps work in parallel."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, count, islice, takewhile
from numbers import Integral
from pathlib import Path
from typing import Any, Generic, Self, TypedDict, TypeVar
from weakref import WeakKeyDictionary

from gprep.engine.ahead import in_order
from gprep.engine.cluster import Cluster
from gprep.engine.limits import available_memory, available_threads
from gprep.engine.threads import lending
from gprep.errors import UsageError
from gprep.spelling import warn
from gprep.units import format_size, parse_size

T = TypeVar("T")
R = TypeVar("R")
Items = TypeVar("Items", bound=Iterable[Any])

# Python, NumPy, Arrow and Numba's compiler are resident before any data is.
BASELINE = 320 << 20
MIN_MEMORY = 384 << 20
# Larger blocks fall out of the CPU's caches and are no faster.
MAX_BLOCK = 8 << 20
MIN_BLOCK = 1 << 20
# A task holds its input, its output and a few temporaries, and its result may wait for its turn.
BLOCKS_PER_THREAD = 24
MAX_STREAMS = 3
_AHEAD = 3
# A worker process has an interpreter of its own, with NumPy and RDKit.
WORKER_BYTES = 96 << 20


class Resources(TypedDict, total=False):
    """What a step may use. None stands for the default."""

    threads: int | None
    memory: int | str | None
    scheduler: str | None


@dataclass(frozen=True)
class Work(Generic[R]):
    """A call that takes about `nbytes` of memory. If that is more than a block's, it is because of `what`."""

    call: Callable[[], R]
    nbytes: float
    what: str

    def __call__(self) -> R:
        return self.call()

    def then(self, function: Callable[[R], T]) -> "Work[T]":
        """The work of calling this, and `function` with its result."""
        return Work(partial(_chain, self.call, function), self.nbytes, self.what)


class Engine:
    """Threads and a memory budget, with a Dask cluster if `scheduler` is given. Use it in a `with` statement.

    `budget` is the memory left for data. A task that works on `block_bytes` of input at a time keeps within it.

    It owns its threads, and the generators that feed them or wait for them, and ends them all with the statement. An
    error leaves generators suspended, and the garbage collector might close one on a thread that it then waits for.
    """

    def __init__(
        self, threads: int | None = None, memory: int | str | None = None, scheduler: str | None = None
    ) -> None:
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise UsageError(f"threads is {threads!r}; it must be a whole number, 1 or more.")
        self.memory = max(available_memory() // 2, MIN_MEMORY) if memory is None else parse_size(memory)
        if self.memory < MIN_MEMORY:
            raise UsageError(
                f"A memory budget of {format_size(self.memory)} is too small: with the interpreter and its "
                f"libraries, gprep needs at least {format_size(MIN_MEMORY)}."
            )
        self.budget = self.memory - BASELINE
        self.threads = min(threads or available_threads(), self.budget // (MIN_BLOCK * BLOCKS_PER_THREAD))
        self.block_bytes = min(MAX_BLOCK, self.budget // (self.threads * BLOCKS_PER_THREAD))
        self.scheduler = scheduler
        self.scratch: Path | None = None
        """A folder that a cluster's workers share. Without one, tasks stay on this machine."""
        self._stack = ExitStack()
        self._generators: WeakKeyDictionary[Generator, None] = WeakKeyDictionary()
        self._stopping = False
        self._warned_of = 0.0

    def __enter__(self) -> Self:
        self._pool = self._stack.enter_context(ThreadPoolExecutor(self.threads, "gprep"))
        self._stack.callback(self._pool.shutdown, cancel_futures=True)
        self._stack.enter_context(lending(self._pool))
        return self

    def __exit__(self, *error: Any) -> None:
        with self._stack:
            self.close_generators()

    def own(self, items: Items) -> Items:
        """`items`, which `close_generators` closes if it is a generator that is still suspended."""
        if isinstance(items, Generator):
            self._generators[items] = None
        return items

    def close_generators(self) -> None:
        """Cancel the tasks that wait, finish those that run, and close the files that they read, newest first."""
        with ExitStack() as stack:
            for generator in list(self._generators):
                stack.callback(generator.close)

    def require_memory(self, needed: float, work: str) -> None:
        """Refuse `work` that has to hold so many bytes at once, if the budget lacks them."""
        if needed > self.budget:
            total = int(self.memory - self.budget + needed)
            raise UsageError(
                f"{work} needs {format_size(total)} of memory, and the budget is {format_size(self.memory)}. "
                f"Raise --memory to {(total >> 20) + 1}MiB."
            )

    def reserve(self, nbytes: int, work: str) -> None:
        """Take out of the budget what `work` holds throughout."""
        self.require_memory(nbytes + MIN_MEMORY - BASELINE, work)
        self.budget -= nbytes
        self.block_bytes = min(self.block_bytes, self.budget // (self.threads * BLOCKS_PER_THREAD))

    def block_rows(self, row_bytes: float) -> int:
        """How many rows of this size make a block."""
        return max(1, int(self.block_bytes / max(row_bytes, 1)))

    def map(self, task: Callable[[T], R], items: Iterable[T], *, local: bool = False) -> Iterator[R]:
        """`task(item)` for each item, in order, with only a few started ahead of the caller.

        Items that are `Work` start only as far as the budget has room for them together. Unless `local`, a task may
        run on a cluster, and more than once. It must then pickle, take paths and not arrays, and give the same
        result each time.
        """
        items = self.own(items)
        if self.scheduler and self.scratch and not local:
            return self.own(self._cluster.map(task, items, self.scratch))
        return self.own(self._map_on_threads(task, items))

    @contextmanager
    def in_processes(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[Iterator[R]]:
        """`map` for small tasks that hold Python's lock: on the cluster, or in as many processes as there is room for.

        They end with the `with` statement.
        """
        from gprep.engine.workers import Workers

        items = self.own(iter(items))
        first = list(islice(items, min(self.threads, self.budget // WORKER_BYTES)))
        items = chain(first, items)
        if self.scheduler and self.scratch:
            with closing(self._cluster.map(task, items, self.scratch)) as results:
                yield results
        elif len(first) < 2:
            yield map(task, items)
        else:
            with (
                Workers(len(first)) as workers,
                closing(self._map_on_threads(partial(workers.call, task), items)) as results,
            ):
                yield results

    @contextmanager
    def ahead(self, items: Iterator[T]) -> Iterator[Iterator[T]]:
        """`items`, of which a thread of its own makes a few in advance, so that a serial stream waits for nothing.

        A generator that has this in a `with` statement must be given to `own`. The thread is joined with the engine.
        """
        thread = self._stack.enter_context(ThreadPoolExecutor(1, "gprep-ahead"))
        # Each task gives a list of the next item, which is empty at the end.
        results = in_order(lambda _: thread.submit(list, islice(items, 1)), count(), _AHEAD)
        try:
            yield chain.from_iterable(takewhile(bool, results))
        finally:
            results.close()
            thread.shutdown(wait=False)

    def side_by_side(self, jobs: Sequence[Callable[[], R]]) -> list[R]:
        """The results of jobs that each drive a serial stream, such as one gzip file, a few at a time.

        When one fails, the others stop at their next `map` task or `check_running`.
        """
        with ThreadPoolExecutor(min(self.threads, MAX_STREAMS), "gprep-stream") as streams:
            futures = [streams.submit(job) for job in jobs]
            try:
                for future in as_completed(futures):
                    future.result()
            except BaseException:
                self._stopping = True
                streams.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def check_running(self) -> None:
        if self._stopping:
            raise CancelledError

    def _map_on_threads(self, task: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
        def submit(item: T) -> Future[R]:
            self.check_running()
            return self._pool.submit(task, item)

        return in_order(submit, items, self.threads + 1, nbytes=self._needed_for, budget=self.budget)

    def _needed_for(self, item: Any) -> float:
        """The warning comes before the memory is taken, and is not stored, since it depends on the budget."""
        if not isinstance(item, Work):
            return 0
        if item.nbytes > max(self.budget, 2 * self._warned_of):
            self._warned_of = item.nbytes
            warn(
                f"{item.what} cannot be divided, so this may need up to {format_size(int(BASELINE + item.nbytes))} "
                f"of memory, where the budget is {format_size(self.memory)}. Raise --memory."
            )
        return item.nbytes

    @cached_property
    def _cluster(self) -> Cluster:
        assert self.scheduler
        cluster = Cluster(self.scheduler)
        self._stack.callback(cluster.close)
        return cluster


def _chain(first: Callable[[], R], second: Callable[[R], T]) -> T:
    return second(first())
