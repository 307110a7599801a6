"""`export.json`, which lists what an export wrote, so that a repeat reuses it and overwrites nothing else."""

import hashlib
import os
import stat
from pathlib import Path

import msgspec
import xxhash

from gprep.errors import UsageError
from gprep.export.job import Export
from gprep.export.layout import Layout

RECEIPT = "export.json"


class Check(msgspec.Struct, frozen=True, array_like=True):
    """A file need not be read while it has this inode and change time, which no program can keep as it changes it."""

    inode: int
    ctime_ns: int
    digest: str


class Receipt(msgspec.Struct, frozen=True, omit_defaults=True):
    """`files` has each one's size and time of modification, by its relative path."""

    format: str
    key: str
    left_out: list[str]
    warnings: list[str]
    files: dict[str, tuple[int, int]]
    checks: dict[str, Check] = {}
    layout: Layout | None = None


def write(job: Export, key: str) -> None:
    left_out = [name for names in job.left_out.values() for name in names]
    omissions = [f"Left out {', '.join(names)}: {reason}." for reason, names in job.left_out.items()]
    found = _statuses(job.folder)
    files = {name: (status.st_size, status.st_mtime_ns) for name, status in found.items()}
    digests = job.engine.map(_digest, [job.folder / name for name in found], local=True)
    checks = {
        name: Check(status.st_ino, status.st_ctime_ns, digest)
        for (name, status), digest in zip(found.items(), digests, strict=True)
    }
    receipt = Receipt(job.format, key, left_out, omissions + job.warnings, files, checks, job.layout)
    (job.folder / RECEIPT).write_bytes(msgspec.json.format(msgspec.json.encode(receipt)))


def read(folder: Path) -> Receipt | None:
    try:
        return msgspec.json.decode((folder / RECEIPT).read_bytes(), type=Receipt)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def intact(folder: Path, key: str) -> Receipt | None:
    """The receipt in `folder`, if it has this key and its files are as they were written. Others may have come."""
    receipt = read(folder)
    if receipt and receipt.key == key and all(_is_unchanged(folder, name, receipt) for name in receipt.files):
        return receipt
    return None


def check_replaceable(folder: Path) -> None:
    """Refuse a folder that holds anything but the unchanged files of an earlier export."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is in the way: an export is a folder. Choose a new or empty one.")
    receipt = read(folder)
    ours = receipt.files if receipt else {}
    foreign = [name for name in _statuses(folder) if not (receipt and _is_unchanged(folder, name, receipt))]
    if not receipt and (folder / RECEIPT).exists():
        foreign.append(RECEIPT)
    if foreign:
        name = foreign[0]
        why = f"{name} has changed since it was written" if name in ours else f"gprep did not write {name}"
        raise UsageError(f"{folder} is in the way: {why}. Remove it, or choose a new or empty folder with --out.")


def _is_unchanged(folder: Path, name: str, receipt: Receipt) -> bool:
    if name not in receipt.files or not os.path.lexists(folder / name):
        return False
    status, (size, mtime_ns), check = (folder / name).lstat(), receipt.files[name], receipt.checks.get(name)
    if status.st_size != size or not stat.S_ISREG(status.st_mode):
        return False
    if check is None:  # The receipts of gprep 0.1.0 have none.
        return status.st_mtime_ns == mtime_ns
    untouched = (status.st_mtime_ns, status.st_ino, status.st_ctime_ns) == (mtime_ns, check.inode, check.ctime_ns)
    return untouched or _digest(folder / name) == check.digest


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


def _statuses(folder: Path) -> dict[str, os.stat_result]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix(): path.lstat() for path in files if path != folder / RECEIPT}
