"""The locked, hidden sibling in which a result is built, and the move that publishes it."""

import os
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from gprep.errors import DataError, GprepError, UsageError
from gprep.progress import log

SUFFIX = ".gprep-tmp"
LOCK = "lock"
_FLUSH_BYTES = 32 << 20
_FLUSH_SECONDS = 0.1
# Looking at thousands of small files would hold up the step, so each makes the pause this much longer.
_FILE_SECONDS = 0.001
# The file system commits its journal once for all the syncs that are waiting.
_SYNCS_AT_ONCE = 16


@contextmanager
def workspace(target: Path) -> Iterator[Path]:
    """A folder beside `target` that one process at a time may use.

    It is removed afterwards, unless the work was cut short by something other than its input or arguments:
    then what a rerun can continue from is left in it.
    """
    from filelock import FileLock, Timeout

    folder = target.with_name(f".{target.name}{SUFFIX}")
    lock = FileLock(folder / LOCK)
    try:
        while not lock.is_locked:
            # The holder removes the folder when it is done.
            with suppress(FileNotFoundError):
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    lock.acquire(blocking=False)
                except Timeout:
                    log.info("Waiting for another job that is making %s", target)
                    lock.acquire()
        try:
            yield folder
        except BaseException as error:
            if isinstance(error, DataError | UsageError) or [path.name for path in folder.iterdir()] == [LOCK]:
                discard(folder)
            raise
        else:
            discard(folder)
        finally:
            lock.release()
            remove_if_empty(folder)
    except OSError as error:
        place = error.filename or target
        raise GprepError(f"Cannot make {target}: {error.strerror or error} ({place}).") from error


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    """A folder for work that publishes nothing: in `home`, where `gprep clean` looks, unless that is read-only."""
    with suppress(OSError):
        home.mkdir(parents=True, exist_ok=True)
    home = home if os.access(home, os.W_OK) else Path(tempfile.gettempdir())
    with workspace(home / f"scratch-{uuid.uuid4().hex}") as work, tempfile.TemporaryDirectory(dir=work) as folder:
        yield Path(folder)


def discard(folder: Path) -> None:
    """Empty a workspace whose lock is held. The lock goes last, since the next job may start once it is gone."""
    for path in folder.iterdir():
        if path.name != LOCK:
            remove(path)
    (folder / LOCK).unlink(missing_ok=True)


def remove_if_empty(folder: Path) -> None:
    """Only once the lock is closed: NFS keeps a file that is unlinked while open, under a hidden name."""
    with suppress(OSError):
        folder.rmdir()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def publish(built: Path, target: Path) -> None:
    """Make `built`, a file or folder in the workspace, durable, then put it in place of `target`."""
    _sync_all([*built.rglob("*"), built])
    if target.is_dir() and any(target.iterdir()):
        remove(built.with_name("replaced"))
        target.rename(built.with_name("replaced"))
    built.replace(target)
    _sync(target.parent)


def publish_into(built: Path, target: Path, names: list[str]) -> None:
    """Make these files of the folder `built` durable, then move each into `target`, which keeps its others."""
    _sync_all([built / name for name in names])
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (built / name).replace(target / name)


@contextmanager
def flushing(folder: Path, pattern: str = "**/*.npy") -> Iterator[None]:
    """Write the large files that match to the disk as they grow, so that `publish` has little left to wait for."""
    done = threading.Event()
    with ThreadPoolExecutor(1, "gprep-flush") as pool:
        flusher = pool.submit(_flush_until, done, folder, pattern)
        try:
            yield
        finally:
            done.set()
        flusher.result()  # The kernel reports a failed write to the first sync only.


def _flush_until(done: threading.Event, folder: Path, pattern: str) -> None:
    flushed: dict[Path, int] = {}
    files: list[Path] = []
    while not done.wait(_FLUSH_SECONDS + len(files) * _FILE_SECONDS):
        with suppress(FileNotFoundError):
            for path in (files := list(folder.glob(pattern))):
                if not done.is_set() and (size := path.stat().st_size) - flushed.get(path, 0) >= _FLUSH_BYTES:
                    flushed[path] = size
                    _sync(path)


def _sync_all(paths: list[Path]) -> None:
    with ThreadPoolExecutor(_SYNCS_AT_ONCE, "gprep-sync") as pool:
        list(pool.map(_sync, paths))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
