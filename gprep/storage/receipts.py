"""Which files in a downloads folder are gprep's own, and who may touch them.

An archive is gprep's only while the receipt beside it describes it. Any other is a user's.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec

from gprep.progress import log, track
from gprep.storage.part import PART, UNFINISHED, beside, remove_unfinished

RECEIPT = ".gprep-receipt"
NEXT_RECEIPT = ".gprep-receipt-next"
LOCK = ".gprep-lock"
_UNFINISHED = (NEXT_RECEIPT, *UNFINISHED)


class Downloaded(msgspec.Struct, frozen=True):
    sha256: str
    size: int
    mtime_ns: int
    inode: int = 0
    ctime_ns: int = 0

    @classmethod
    def of(cls, sha256: str, status: os.stat_result) -> "Downloaded":
        return cls(sha256, status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)


def file_sha256(path: Path) -> str:
    with path.open("rb", buffering=0) as file, track(f"Hashing {path.name}", path.stat().st_size) as advance:
        digest = hashlib.file_digest(file, "sha256")
        advance(file.tell())
    return digest.hexdigest()


def recorded_sha256(target: Path) -> str | None:
    """The digest of `target` if gprep downloaded it and it has not changed since."""
    with suppress(OSError, ValueError, msgspec.DecodeError):
        receipt = msgspec.json.decode(beside(target, RECEIPT).read_bytes(), type=Downloaded)
        now = Downloaded.of(receipt.sha256, target.lstat())
        if now == receipt or ((now.size, now.mtime_ns) == (receipt.size, receipt.mtime_ns) and _confirm(target, now)):
            return receipt.sha256
    return None


@cache
def _confirm(target: Path, receipt: Downloaded) -> bool:
    """Only its bytes tell whether an archive was moved with its root, or changed with its size and time kept."""
    if file_sha256(target) != receipt.sha256:
        return False
    with suppress(OSError):
        _renew(target, receipt)
    return True


def _renew(target: Path, receipt: Downloaded) -> None:
    """In one step, since other jobs read a receipt without the lock."""
    draft = beside(target, NEXT_RECEIPT)
    # Jobs that renew it at once write the same bytes, so none needs to empty the file first.
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.write(msgspec.json.encode(receipt))
        file.truncate()
        file.flush()
        os.fsync(file.fileno())
    with suppress(FileNotFoundError):  # Another job has moved it.
        draft.replace(beside(target, RECEIPT))


def placed_by_hand(target: Path) -> bool:
    return recorded_sha256(target) is None and os.path.lexists(target)


@contextmanager
def locked(target: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold the lock of `target`, which ends with its process however that dies. False if busy and not to `wait`."""
    from filelock import FileLock, Timeout

    path = beside(target, LOCK)
    lock = FileLock(path)
    with suppress(Timeout):
        lock.acquire(blocking=False)
    if not lock.is_locked:
        if not wait:
            yield False
            return
        log.info("Waiting for another job that is downloading %s", target.name)
        lock.acquire()
    try:
        yield True
    finally:
        path.unlink(missing_ok=True)
        lock.release()


def publish(target: Path, sha256: str) -> None:
    """Move the finished part to `target`, in an order that never leaves it there without its receipt."""
    part = beside(target, PART)
    # Some network file systems set the time of the last write only when asked to flush; this settles it.
    os.utime(part)
    status = part.stat()
    target.unlink(missing_ok=True)
    # Only the receipt is synced. If a power cut takes some of the archive, a CRC fails and the receipt lets it go.
    _renew(target, Downloaded.of(sha256, status))
    part.replace(target)
    _renew(target, Downloaded.of(sha256, target.stat()))  # The move gave it a new change time.
    remove_unfinished(target)


def discard(target: Path) -> bool:
    """Remove an archive that gprep downloaded. False, with nothing removed, if there is none or it is a user's."""
    if recorded_sha256(target) is None:
        return False
    with locked(target):
        if placed_by_hand(target):
            return False
        target.unlink(missing_ok=True)
        beside(target, RECEIPT).unlink(missing_ok=True)
    return True


def reclaimable(folder: Path, *, finished: bool) -> Iterator[list[Path]]:
    """The files that gprep wrote for each download that no job is using, locked until the next is asked for.

    Those of abandoned downloads, and if `finished` the archives too. Remove them in the order given.
    """
    ours = [path for path in folder.glob("?*.gprep-*") if path.suffix in (*_UNFINISHED, RECEIPT, LOCK)]
    for target in sorted({path.with_suffix("") for path in ours}):
        with locked(target, wait=False) as held:
            files = [beside(target, suffix) for suffix in _UNFINISHED]
            if recorded_sha256(target) is None:
                files += [beside(target, RECEIPT)]
            elif finished:
                files += [target, beside(target, RECEIPT)]
            if held and (present := [path for path in files if path.exists()]):
                yield present
