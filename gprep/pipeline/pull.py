"""Bringing what a URL names into the root: a dataset, one rank's share of it, or a user's files."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import DataError, StorageError
from gprep.format.folder import PARTIAL
from gprep.format.integrity import check_sizes
from gprep.format.manifest import File, Manifest
from gprep.format.manifest_io import MANIFEST, digest_of, read_manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.indexing import whole_number
from gprep.pipeline.root import Root
from gprep.pipeline.target import check_replaceable, output_folder
from gprep.pipeline.workspace import publish, publish_into, remove, workspace
from gprep.progress import log
from gprep.spelling import public
from gprep.storage.clients import open_store
from gprep.storage.copies import UserFiles
from gprep.storage.download import transfer_engine
from gprep.storage.manifests import Outline, read_outline
from gprep.storage.pull import damaged, download_verified, lacking, rank_files
from gprep.storage.store import Store
from gprep.storage.urls import is_url
from gprep.units import counted, format_size

_opened: dict[tuple[Path, str], Path] = {}
"""The copy that this process has of each URL, by root. Forks inherit it, and so need no client."""


@public
def pull(
    url: str,
    *,
    rank: int = 0,
    world_size: int = 1,
    root: PathLike | None = None,
    out: PathLike | None = None,
    force: bool = False,
    memory: int | str | None = None,
) -> Dataset:
    """Copy the dataset at `url` into the root, or to `out`, unless it is there. Every digest is checked.

    With `rank` and `world_size`, only the shards that hold that rank's slice come, and reading another is an error.
    An interrupted pull continues, and jobs that share a root take turns, so nothing is downloaded twice. `force`
    checks the digests of the files that are here already, and gets any damaged one again.
    """
    world_size = whole_number("world_size", world_size, 1)
    rank = whole_number("rank", rank, 0, world_size - 1)
    home, engine, store = Root(root), transfer_engine(memory), open_store(url)
    outline = read_outline(store)
    manifest = outline.snapshot.manifest
    if world_size > 1 and len(manifest.shards) < 2:
        log.info("%s is not sharded, so every rank needs all of it", store.url)
    folder = _place_in(home, manifest) if out is None else output_folder(out)
    files = rank_files(outline.snapshot, rank, world_size)
    # First without the lock, so that a root that cannot be written still serves what it has.
    if force or not _holds(folder, manifest) or lacking(folder, manifest, files):
        with engine, workspace(folder) as work:
            _complete(store, outline, files, folder, work, engine, force)
    else:
        log.info("Reusing %s", folder)
    home.set_latest(folder)
    if out is None:
        home.keep(folder)
    if out is None and not (folder / PARTIAL).exists():
        home.set_pulled(_key(url), folder)
        _opened[home.path, str(url)] = folder
    return Dataset(folder)


def pulled(url: str, root: Root) -> Path:
    """The whole copy of the dataset at `url`. A process asks the server once whether that is still what it holds."""
    if (known := _opened.get((root.path, url))) and _is_whole(known):
        return known
    try:
        return pull(url, root=root.path).path
    except StorageError as error:
        earlier = root.pulled(_key(url))
        if earlier is None or not _is_whole(earlier):
            raise
        # The dataset there may have been replaced since, so only the user can choose the old one.
        raise StorageError(f"{error} To use the copy that was pulled earlier, give its path: {earlier}") from None


def holds_dataset(url: str, root: Root) -> bool:
    """As against files to import."""
    if root.pulled(_key(url)):
        return True
    store = open_store(url)
    # Keys or a signature that are good for one file alone are refused here. Any other failure will come again.
    with suppress(StorageError):
        return store.look(MANIFEST) is not None
    return False


def local_copy(given: Any, root: PathLike | None) -> Any:
    """The file, folder or glob in the root that stands for a URL. Anything else is returned as it is.

    Only objects that are new or have changed are downloaded.
    """
    if not is_url(given):
        return given
    found = UserFiles(given)
    home = Root(root).copies / digest_of(os.fspath(given).encode(errors="backslashreplace"))[:16]
    # First without the lock, so that a root that cannot be written still serves what it has.
    if found.outdated(home) or found.strays(home):
        with workspace(home) as work:
            names = found.download(found.outdated(home), work, work / "new")
            for path in found.strays(home):
                remove(path)
            publish_into(work / "new", home, names)
    return os.fspath(home / found.top / found.pattern)


def forget(url: str) -> None:
    """This process may have changed what lies there."""
    for key in [key for key in _opened if key[1].rstrip("/") == url]:
        del _opened[key]


def _complete(
    store: Store, outline: Outline, files: list[File], folder: Path, work: Path, engine: Engine, force: bool
) -> None:
    """Files gather in the workspace, and reach `folder` only once all are known to be right."""
    manifest = outline.snapshot.manifest
    draft, adding = work / manifest.checksum, _holds(folder, manifest)
    if adding:
        files = damaged(folder, manifest, files, engine) if force else lacking(folder, manifest, files)
    else:
        check_replaceable(folder)
    if adding and not files:
        log.info("Reusing %s", folder)
    else:
        log.info("Pulling %s (%s)", counted(len(files), "file"), format_size(sum(file.bytes for file in files)))
    download_verified(store, manifest, files, draft, engine)
    if adding:
        publish_into(draft, folder, [file.path for file in files])
        if not lacking(folder, manifest, manifest.all_files()):
            remove(folder / PARTIAL)
        return
    kept = {draft / file.path for file in files}
    for path in [path for path in draft.rglob("*") if path.is_file() and path not in kept]:
        remove(path)  # A killed pull for another rank left it, unchecked.
    _write(draft / MANIFEST, outline.content)
    if len(kept) < len({file.path for file in manifest.all_files()}):
        _write(draft / PARTIAL, store.url.encode(errors="backslashreplace"))
    check_replaceable(folder)
    publish(draft, folder)


def _place_in(root: Root, manifest: Manifest) -> Path:
    """The root that made a dataset has it already, under its last step's name."""
    made = (path for path in root.results(manifest.name) if path.name.endswith(manifest.key[:12]))
    same = (path for path in made if _holds(path, manifest))
    return next(same, root.result(manifest.name, "pull", manifest.checksum))


def _holds(folder: Path, manifest: Manifest) -> bool:
    with suppress(DataError):
        return read_manifest(folder).checksum == manifest.checksum
    return False


def _is_whole(folder: Path) -> bool:
    with suppress(DataError):
        check_sizes(Snapshot(folder))
        return True
    return False


def _key(url: str) -> str:
    return digest_of(str(url).rstrip("/").encode(errors="backslashreplace"))


def _write(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    path.chmod(path.stat().st_mode & 0o555)
