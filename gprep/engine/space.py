"""Knowing that the disk is too small before the work starts."""

import shutil
from pathlib import Path

from gprep.errors import GprepError
from gprep.units import format_size


def free_space(path: Path) -> int:
    """Free bytes where `path` is, or would be."""
    return shutil.disk_usage(_nearest(path)).free


def same_disk(first: Path, second: Path) -> bool:
    return _nearest(first).stat().st_dev == _nearest(second).stat().st_dev


def require_space(path: Path, needed: float, work: str) -> None:
    if needed > (free := free_space(path)):
        raise GprepError(
            f"{work} needs at least {format_size(needed)} of disk space, but only {format_size(free)} is free at "
            f"{path}. Free some with `gprep clean`, or choose another --root."
        )


def _nearest(path: Path) -> Path:
    return next(folder for folder in (path, *path.absolute().parents) if folder.exists())
