"""Freeing disk space in a root."""

import fcntl
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gprep.errors import DataError
from gprep.format.integrity import check_sizes, foreign_files
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import PathLike
from gprep.inventory.describe import local_datasets
from gprep.pipeline.root import Root
from gprep.pipeline.workspace import LOCK, SUFFIX, discard, remove_if_empty, workspace
from gprep.progress import log
from gprep.sources import download


def clean(*, root: PathLike | None = None, dry_run: bool = False, downloads: bool = False) -> dict[Path, int]:
    """Remove intermediate results and what killed jobs left, and with `downloads` the archives too.

    A step's result is intermediate if a whole, later one in the root was made from it, and it is no job's last
    result. What a job is using, or gprep did not write, stays. Returns each path that went (or with
    `dry_run`, would go) and the bytes that this frees; a file that is still linked elsewhere frees none.
    """
    home, tally = Root(root), _Tally(dry_run)
    places = ("", "*/", "exports/*/", f"{home.copies.relative_to(home.path)}/")
    for folder in sorted(path for above in places for path in home.path.glob(f"{above}.*{SUFFIX}")):
        with _if_unused(folder / LOCK) as unused:
            if unused and not folder.is_symlink() and tally.add(folder):
                discard(folder)
        if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
            tally.freed.setdefault(folder, 0)
            if not dry_run:
                remove_if_empty(folder)
    for folder in _intermediate(home):
        with _if_unused(folder / MANIFEST) as unused:
            if unused and tally.add(folder):
                with workspace(folder) as work:  # One rename, so that no half of a result is ever left in its place.
                    folder.rename(work / "removed")
    for files in download.reclaimable(home.downloads, finished=downloads):
        for file in filter(tally.add, files):
            file.unlink()
    for folder in filter(tally.add, sorted(home.copies.glob("[0-9a-f]" * 16)) if downloads else ()):
        with workspace(folder) as work:
            folder.rename(work / "removed")
    return tally.freed


class _Tally:
    def __init__(self, dry_run: bool) -> None:
        self.freed: dict[Path, int] = {}
        self._dry_run, self._unlinked = dry_run, Counter[tuple[int, int]]()

    def add(self, path: Path) -> bool:
        """Count the bytes that go with `path`, and say whether to remove it."""
        self.freed[path], links = 0, self._unlinked if self._dry_run else Counter[tuple[int, int]]()
        for status in (file.lstat() for file in (path, *path.rglob("*")) if not file.is_dir()):
            links[status.st_dev, status.st_ino] += 1
            if links[status.st_dev, status.st_ino] == status.st_nlink:
                self.freed[path] += status.st_size
        return not self._dry_run


def _intermediate(root: Root) -> list[Path]:
    checksums, used = {}, set[str]()
    for snapshot in local_datasets(root):
        if len(snapshot.manifest.steps) > 1:
            checksums[snapshot.path] = snapshot.manifest.checksum
        with suppress(DataError):
            check_sizes(snapshot)
            used.update(snapshot.manifest.made_from)
    # A symbolic link to a dataset elsewhere resolves to a path that is not among the results.
    ours, found = set(root.results()) - root.pointed_to(), []
    for path in (path for path, checksum in checksums.items() if checksum in used and path in ours):
        if foreign := foreign_files(path):
            log.info("Leaving %s: gprep did not write %s", path, foreign[0])
        else:
            found.append(path)
    return found


@contextmanager
def _if_unused(path: Path) -> Iterator[bool]:
    """Whether the file exists and no job has a lock on it. If so, none can take one meanwhile."""
    try:
        # NFS gives an exclusive lock only on a file that is open for writing.
        descriptor = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
    except OSError:
        yield False
        return
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            log.info("Leaving %s, which a job may be using", path.parent)
            yield False
        else:
            yield True
    finally:
        os.close(descriptor)
