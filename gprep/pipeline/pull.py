"""Copying a dataset, or one rank's share of it, from a bucket into the root."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import DataError, StorageError
from gprep.format.folder import PARTIAL, Folder
from gprep.format.integrity import check_sizes, file_headers
from gprep.format.manifest import File, Manifest
from gprep.format.manifest_io import MANIFEST, digest_of, read_manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.indexing import whole_number
from gprep.pipeline.root import Root
from gprep.pipeline.target import check_replaceable, output_folder
from gprep.pipeline.workspace import publish, publish_into, remove, workspace
from gprep.progress import log
from gprep.storage.clients import open_store
from gprep.storage.download import download_files, transfer_engine
from gprep.storage.manifests import Outline, read_outline
from gprep.storage.pull import rank_files
from gprep.storage.store import RemoteFile, Store, Version
from gprep.units import counted, format_size

_opened: dict[tuple[Path, str], Path] = {}
"""The copy that this process has of each URL, by root. Forks inherit it, and so need no client."""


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
    if force or not _holds(folder, manifest) or _lacking(folder, manifest, files):
        with engine, workspace(folder) as work:
            _Pull(store, outline, folder, work, engine).complete(files, force)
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


def forget(url: str) -> None:
    """This process is about to change what lies there."""
    for key in [key for key in _opened if key[1].rstrip("/") == url]:
        del _opened[key]


class _Pull:
    """Files gather in the workspace, and reach `folder` only once all are known to be right."""

    def __init__(self, store: Store, outline: Outline, folder: Path, work: Path, engine: Engine) -> None:
        self._store, self._outline, self._folder, self._engine = store, outline, folder, engine
        self._manifest = outline.snapshot.manifest
        self._draft = work / self._manifest.checksum

    def complete(self, files: list[File], force: bool) -> None:
        manifest, folder, draft = self._manifest, self._folder, self._draft
        adding = _holds(folder, manifest)
        if adding:
            files = self._damaged(folder, files) if force else _lacking(folder, manifest, files)
        else:
            check_replaceable(folder)
        if adding and not files:
            log.info("Reusing %s", folder)
        else:
            log.info("Pulling %s (%s)", counted(len(files), "file"), format_size(sum(file.bytes for file in files)))
        self._get(files)
        if adding:
            publish_into(draft, folder, [file.path for file in files])
            if not _lacking(folder, manifest, manifest.all_files()):
                remove(folder / PARTIAL)
            return
        kept = {draft / file.path for file in files}
        for path in [path for path in draft.rglob("*") if path.is_file() and path not in kept]:
            remove(path)  # A killed pull for another rank left it, unchecked.
        _write(draft / MANIFEST, self._outline.content)
        if len(kept) < len({file.path for file in manifest.all_files()}):
            _write(draft / PARTIAL, self._store.url.encode(errors="backslashreplace"))
        check_replaceable(folder)
        publish(draft, folder)

    def _get(self, files: list[File]) -> None:
        self._draft.mkdir(exist_ok=True)
        # Twice, since what a crash of the machine left may be wrong, and so may what came over the wire.
        for _ in range(2):
            wanted = {
                self._draft / file.path: RemoteFile(file.path, Version(file.bytes, file.digest)) for file in files
            }
            download_files(self._store, wanted, self._engine.budget)
            damaged = self._damaged(self._draft, files)
            for path in wanted:
                path.chmod(path.stat().st_mode & 0o555)
            for file in damaged:
                remove(self._draft / file.path)
            if not (files := damaged):
                return
        raise StorageError(
            f"{self._store.shown(files[0].path)} is damaged: it does not have the digest that the manifest gives. "
            "Remove that object, and push the dataset again."
        )

    def _damaged(self, folder: Path, files: list[File]) -> list[File]:
        headers, reader = file_headers(self._manifest), Folder(folder)

        def is_sound(file: File) -> bool:
            with suppress(DataError):
                reader.verify(file, headers[file])
                return True
            return False

        return [file for file, sound in zip(files, self._engine.map(is_sound, files), strict=True) if not sound]


def _place_in(root: Root, manifest: Manifest) -> Path:
    """The root that made a dataset has it already, under its last step's name."""
    made = (path for path in root.results(manifest.name) if path.name.endswith(manifest.key[:12]))
    same = (path for path in made if _holds(path, manifest))
    return next(same, root.result(manifest.name, "pull", manifest.checksum))


def _holds(folder: Path, manifest: Manifest) -> bool:
    with suppress(DataError):
        return read_manifest(folder).checksum == manifest.checksum
    return False


def _lacking(folder: Path, manifest: Manifest, files: Iterable[File]) -> list[File]:
    headers, reader, lacking = file_headers(manifest), Folder(folder), []
    for file in files:
        try:
            with reader.open(file, headers[file]):
                pass
        except DataError:
            lacking.append(file)
    return lacking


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
