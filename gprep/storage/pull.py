"""Downloading the files of a dataset, all of them or those that one rank of a job needs."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import DataError, StorageError
from gprep.format.folder import Folder
from gprep.format.integrity import file_headers
from gprep.format.manifest import File, Manifest
from gprep.format.paths import shard_of
from gprep.format.ranks import rank_rows
from gprep.format.snapshot import Snapshot
from gprep.model.names import Group
from gprep.storage.download import download_files
from gprep.storage.store import RemoteFile, Store, Version


def download_verified(store: Store, manifest: Manifest, files: list[File], folder: Path, engine: Engine) -> None:
    """Make `folder` hold the files, read-only and with the digests that the manifest gives."""
    folder.mkdir(exist_ok=True)
    # Twice, since what an earlier run left may be wrong, and so may what came over the wire.
    for _ in range(2):
        wanted = {folder / file.path: RemoteFile(file.path, Version(file.bytes, file.digest)) for file in files}
        download_files(store, wanted, engine.budget)
        for path in wanted:
            path.chmod(path.stat().st_mode & 0o555)
        files = damaged(folder, manifest, files, engine)
        if not files:
            return
        for file in files:
            (folder / file.path).unlink(missing_ok=True)
    raise StorageError(
        f"{store.shown(files[0].path)} is damaged: it does not have the digest that the manifest gives. "
        "Remove that object, and push the dataset again."
    )


def damaged(folder: Path, manifest: Manifest, files: list[File], engine: Engine) -> list[File]:
    """The files that are missing or not as they were written. It reads all of each."""
    headers, reader = file_headers(manifest), Folder(folder)

    def is_sound(file: File) -> bool:
        with suppress(DataError):
            reader.verify(file, headers[file])
            return True
        return False

    return [file for file, sound in zip(files, engine.map(is_sound, files), strict=True) if not sound]


def lacking(folder: Path, manifest: Manifest, files: Iterable[File]) -> list[File]:
    """The files that are missing, or have the wrong size or header."""
    headers, reader, found = file_headers(manifest), Folder(folder), []
    for file in files:
        try:
            with reader.open(file, headers[file]):
                pass
        except DataError:
            found.append(file)
    return found


def rank_files(snapshot: Snapshot, rank: int, world_size: int) -> list[File]:
    """The shards that have its nodes, or in a collection its graphs, and whatever is in no shard, such as splits.

    A feature store slices every type on its own, so an attribute's part in another shard may be needed too.
    """
    manifest = snapshot.manifest
    if world_size == 1 or len(manifest.shards) < 2:
        return list(manifest.all_files())
    shards = {
        group: _shards_with(manifest, group, rank_rows(snapshot, group, rank, world_size))
        for group, _, _ in manifest.groups()
    }
    leading: list[Group] = [*manifest.nodes] if manifest.num_graphs == 1 else [None]
    own = {None, *(shard for group in leading for shard in shards[group])}
    sliced = {
        part
        for group, _, columns in manifest.groups()
        for column in columns.values()
        for array in column.arrays.values()
        for part in array.parts
        if shard_of(part.path) in shards[group]
    }
    # Sampling needs every shard, so the indexes are of use only where all ranks share a root. One rank gets them.
    files = (manifest if rank == 0 else structs.replace(manifest, indexes={})).all_files()
    return [file for file in files if shard_of(file.path) in own or file in sliced]


def _shards_with(manifest: Manifest, group: Group, rows: range) -> set[int]:
    if group is None:
        spans = [shard.graphs for shard in manifest.shards]
    elif isinstance(group, str):
        spans = [shard.nodes[group] for shard in manifest.shards]
    else:
        index = [edges.type for edges in manifest.edges].index(group)
        spans = [shard.edges[index] for shard in manifest.shards]
    return {number for number, (start, stop) in enumerate(spans) if max(start, rows.start) < min(stop, rows.stop)}
