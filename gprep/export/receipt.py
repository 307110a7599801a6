"""`export.json`, which lists what an export wrote, so that a repeat reuses it and overwrites nothing else."""

from pathlib import Path

import msgspec

from gprep.errors import UsageError
from gprep.export.job import Export

RECEIPT = "export.json"


class Receipt(msgspec.Struct, frozen=True):
    """`files` has each one's size and time of modification, by its relative path."""

    format: str
    key: str
    left_out: list[str]
    warnings: list[str]
    files: dict[str, tuple[int, int]]


def write(job: Export, key: str) -> None:
    left_out = [name for names in job.left_out.values() for name in names]
    omissions = [f"Left out {', '.join(names)}: {reason}." for reason, names in job.left_out.items()]
    receipt = Receipt(job.format, key, left_out, omissions + job.warnings, _stamps(job.folder))
    (job.folder / RECEIPT).write_bytes(msgspec.json.format(msgspec.json.encode(receipt)))


def read(folder: Path) -> Receipt | None:
    try:
        return msgspec.json.decode((folder / RECEIPT).read_bytes(), type=Receipt)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def intact(folder: Path, key: str) -> Receipt | None:
    """The receipt in `folder`, if it has this key and its files are as they were written. Others may have come."""
    receipt = read(folder)
    return receipt if receipt and receipt.key == key and receipt.files.items() <= _stamps(folder).items() else None


def check_replaceable(folder: Path) -> None:
    """Refuse a folder that holds anything but the unchanged files of an earlier export."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is in the way: an export is a folder. Choose a new or empty one.")
    receipt = read(folder)
    ours = receipt.files if receipt else {}
    foreign = [name for name, stamp in _stamps(folder).items() if ours.get(name) != stamp]
    if not receipt and (folder / RECEIPT).exists():
        foreign.append(RECEIPT)
    if foreign:
        name = foreign[0]
        why = f"{name} has changed since it was written" if name in ours else f"gprep did not write {name}"
        raise UsageError(f"{folder} is in the way: {why}. Remove it, or choose a new or empty folder with --out.")


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_symlink() or not path.is_dir())
    stats = {path.relative_to(folder).as_posix(): path.lstat() for path in files if path != folder / RECEIPT}
    return {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
