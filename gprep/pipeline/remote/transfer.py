"""Moving many objects at once, within a memory budget."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gprep.engine.engine import Engine, Work
from gprep.engine.space import require_space
from gprep.errors import StorageError
from gprep.model.indexing import spans
from gprep.pipeline.remote.place import CONNECTIONS, Remote
from gprep.progress import Advance, log, track
from gprep.units import format_size

DEFAULT_MEMORY = 512 << 20
PIECE_BYTES = 48 << 20
PART_BYTES = 16 << 20
_MAX_PARTS = 10_000
# Python, NumPy and the client. A transfer loads neither Numba nor Arrow.
_RESIDENT = 128 << 20


class ObjectCopy(NamedTuple):
    """An object, and the file that is to hold it."""

    name: str
    size: int | None
    path: Path


def transfer_engine(memory: int | str | None = None) -> Engine:
    engine = Engine(memory=DEFAULT_MEMORY if memory is None else memory)
    engine.threads = CONNECTIONS  # They wait on the network, and each task says what memory it takes.
    engine.budget = min(engine.budget, (engine.memory - _RESIDENT) // 2)  # The client copies what is in flight.
    return engine


def download(remote: Remote, wanted: Sequence[ObjectCopy], engine: Engine) -> None:
    """Complete each file. Pieces are asked for side by side but written in order, so a file's size is its progress."""
    if not wanted:
        return
    held = {item: _held(remote, item) for item in wanted}
    total, done = sum(item.size or 0 for item in wanted), sum(held.values())
    require_space(wanted[0].path.parent, total - done, f"Downloading {remote.url}")
    if done:
        log.info("Resuming with %s of %s", format_size(done), format_size(total))
    with track("Downloading", total - done) as advance:
        if remote.is_web:
            jobs = [partial(remote.save, item.name, item.path, _stoppable(advance, engine)) for item in wanted]
            _run(engine, [Work(job, 0, "") for job, item in zip(jobs, wanted, strict=True) if held[item] != item.size])
            return
        pieces = [(item, *span) for item in wanted for span in spans(item.size or 0, PIECE_BYTES, held[item])]
        for (item, _, _), data in zip(
            pieces, _read(remote, [(i.name, a, b) for i, a, b in pieces], engine), strict=True
        ):
            with item.path.open("ab") as file:
                advance(file.write(data))


def upload(remote: Remote, files: dict[str, Path], engine: Engine, before: Callable[[str], object]) -> list[str]:
    """Send the files, each after `before(name)`. Returns the names that turned out to be taken."""
    sizes = {name: path.stat().st_size for name, path in files.items()}
    names = sorted(files, key=sizes.__getitem__, reverse=True)

    def send(name: str, part: int, lanes: int, advance: Advance) -> bool:
        before(name)
        return remote.upload(name, files[name], part, lanes, advance)

    with track("Uploading", sum(sizes.values())) as advance:
        jobs = []
        for name in names:
            part = PART_BYTES * (sizes[name] // (PART_BYTES * _MAX_PARTS) + 1)
            # Two large files share the budget, so that one is sending while the other reads or completes.
            lanes = min(max(engine.budget // 2 // part - 1, 1), CONNECTIONS)
            job = partial(send, name, part, lanes, _stoppable(advance, engine))
            jobs.append(Work(job, min(sizes[name], part * (lanes + 1)), f"A part of {name}"))
        return [name for name, created in zip(names, _run(engine, jobs), strict=True) if not created]


def pieces_of(remote: Remote, name: str, start: int, stop: int, engine: Engine) -> Iterator[bytes]:
    return _read(remote, [(name, *span) for span in spans(stop, PIECE_BYTES, start)], engine)


def _read(remote: Remote, pieces: list[tuple[str, int, int]], engine: Engine) -> Iterator[bytes]:
    def read(name: str, start: int, stop: int) -> bytes:
        data = remote.read(name, start, stop)
        if len(data) != stop - start:
            raise StorageError(f"{remote.shown(name)} was truncated or replaced: it does not have {stop:,} bytes.")
        return data

    jobs = (Work(partial(read, name, start, stop), stop - start, name) for name, start, stop in pieces)
    return engine.map(Work.__call__, jobs)


def _held(remote: Remote, item: ObjectCopy) -> int:
    """How much of the file an earlier run has left that can be kept."""
    item.path.parent.mkdir(parents=True, exist_ok=True)
    size = item.path.stat().st_size if item.path.exists() else 0
    if size and (size == item.size or (size < (item.size or 0) and not remote.is_web)):
        return size
    item.path.unlink(missing_ok=True)
    item.path.touch()
    return 0


def _run(engine: Engine, jobs: list[Work]) -> list:
    """From another thread, so that Ctrl-C here stops the jobs instead of waiting for them."""
    return engine.side_by_side([lambda: list(engine.map(Work.__call__, jobs))])[0]


def _stoppable(advance: Advance, engine: Engine) -> Advance:
    def checked(amount: int) -> None:
        engine.check_running()
        advance(amount)

    return checked
