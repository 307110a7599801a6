"""Freeing disk space in a root."""

import fcntl
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gprep.errors import NEXT_LINE, DataError, GprepError, UsageError
from gprep.format.integrity import check_sizes, foreign_files
from gprep.format.manifest import Manifest
from gprep.format.manifest_io import MANIFEST, read_manifest
from gprep.format.snapshot import PathLike
from gprep.inventory.describe import local_datasets, source_of
from gprep.pipeline.root import COPY_NAME, Root
from gprep.pipeline.workspace import LOCK, SUFFIX, discard, remove_if_empty, workspace
from gprep.progress import log
from gprep.storage.receipts import reclaimable


def clean(*, root: PathLike | None = None, dry_run: bool = False, downloads: bool = False) -> dict[Path, int]:
    """Remove intermediate results and what killed jobs left, and with `downloads` the archives too.

    A step's result is intermediate if a whole, later one in the root was made from it. What `fetch`, `import_`,
    `pull`, `prepare` or `run` returned stays, as does a job's last result, what a job is using, and what gprep did
    not write. Returns each path that went (or with `dry_run`, would go) and the bytes that this frees; a file that
    is still linked elsewhere frees none.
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
                _remove_folder(folder)
    for files in reclaimable(home.downloads, finished=downloads):
        for file in filter(tally.add, files):
            file.unlink()
    for folder in filter(tally.add, sorted(home.copies.glob(COPY_NAME)) if downloads else ()):
        _remove_folder(folder)
    return tally.freed


def remove(dataset: PathLike, *, root: PathLike | None = None, dry_run: bool = False) -> dict[Path, int]:
    """Remove every result in the root that has this name, or the one that a path or NAME@latest means.

    Nothing goes if a job has one of them open, or if one holds a file that gprep did not write. The files that they
    were imported from stay, as do downloads and exports. Returns what `clean` does.
    """
    home, tally = Root(root), _Tally(dry_run)
    folders = _results_meant(os.fspath(dataset), home)
    with ExitStack() as locks:
        for folder in folders:
            if foreign := foreign_files(folder):
                raise GprepError(f"Nothing was removed, because gprep did not write {foreign[0]}. Move it first.")
            if not locks.enter_context(_if_unused(folder / MANIFEST)):
                raise GprepError(f"Nothing was removed, because a job may be using {folder}.")
        for folder in filter(tally.add, folders):
            _remove_folder(folder)
            home.forget(folder)
            remove_if_empty(folder.parent)
    return tally.freed


def _results_meant(text: str, root: Root) -> list[Path]:
    ours = [path for path in root.results() if not path.is_symlink()]
    named = {}
    for path in set(root.results(text)).intersection(ours):
        with suppress(DataError):
            named[path] = read_manifest(path)
    if not named or (Path(text) / MANIFEST).exists():
        folder = root.locate(text)
        if folder.resolve() not in ours:
            raise UsageError(f"{folder} is not a result in {root.path}, and gprep removes nothing else.")
        return [folder.resolve()]
    sources = {path: source_of(named[path], root) for path in sorted(named)}
    # The catalogue's datasets are the same wherever they came from.
    own = {sources[path] for path, manifest in named.items() if manifest.task is None}
    # Of a result that the root has no record of, only the file's name is known.
    if len(own - {Path(source).name for source in own if Path(source).is_absolute()}) > 1:
        problem = f"Datasets from several sources have the name {text!r}. Give the path of each that is to go:"
        raise UsageError(NEXT_LINE.join([problem, *(f"{path} (from {source})" for path, source in sources.items())]))
    return list(sources)


def _remove_folder(folder: Path) -> None:
    """With one rename, so that no half of it is ever left in its place."""
    with workspace(folder) as work:
        folder.rename(work / "removed")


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
        # What came straight from a source stays, since that may be gone.
        if snapshot.manifest.made_from and not _may_be_prepared(snapshot.manifest):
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


def _may_be_prepared(manifest: Manifest) -> bool:
    """Whether it ends as `prepare` does, and is from before a root recorded which results were prepared."""
    unrecorded = any(step.name == "dedup" and step.version < 3 for step in manifest.steps)
    return unrecorded and manifest.steps[-1].name == "shard" and manifest.steps[-2].name in ("csr", "reorder")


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
