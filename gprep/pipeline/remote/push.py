"""Copying a dataset to a bucket."""

from typing import NamedTuple

import xxhash

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.integrity import check_sizes, file_headers
from gprep.format.manifest import File
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import PathLike, Snapshot
from gprep.pipeline.opening import open_input
from gprep.pipeline.remote.claim import Claim, in_the_way
from gprep.pipeline.remote.place import Remote
from gprep.pipeline.remote.pull import forget
from gprep.pipeline.remote.transfer import pieces_of, transfer_engine, upload
from gprep.progress import log
from gprep.units import counted, format_size


class Sent(NamedTuple):
    files: int
    bytes: int


def push(
    dataset: Dataset | PathLike,
    url: str,
    *,
    force: bool = False,
    root: PathLike | None = None,
    memory: int | str | None = None,
) -> str:
    """Copy a dataset to `url`, such as "s3://bucket/products", and return that.

    The manifest goes last, and a rerun sends only the files that are missing. `force` replaces another dataset that
    gprep has pushed there, and reads back any file that is kept. No other object is ever overwritten.
    """
    remote = destination(url)
    send(open_input(dataset, root), remote, force, memory)
    return remote.url


def destination(url: PathLike) -> Remote:
    """The place, once it is known to answer: bad keys are best found before a long build."""
    remote = Remote(url)
    if remote.is_web:
        raise UsageError(f"{remote.url} can only be read. Push to s3://BUCKET/PATH or gs://BUCKET/PATH.")
    remote.look(MANIFEST)
    return remote


def send(snapshot: Snapshot, remote: Remote, force: bool, memory: int | str | None) -> Sent:
    files = {file.path: (file, header) for file, header in file_headers(snapshot.manifest).items()}
    with transfer_engine(memory) as engine:
        check_sizes(snapshot)
        claim = Claim(remote, snapshot)
        claim.take(replace=force)
        forget(remote)

        def check(name: str) -> None:
            if not _is_same(remote, *files[name], engine):
                claim.doubt()
                raise in_the_way(remote, name)

        for name in sorted(files.keys() & claim.objects.keys()):
            if force or claim.in_doubt or claim.objects[name].size != files[name][0].bytes:
                check(name)
        missing = {name: snapshot.path / name for name in files if name not in claim.objects}
        # A name is taken if another job is pushing this dataset too, or a reply was lost and the client tried again.
        for name in upload(remote, missing, engine, before=lambda name: snapshot.folder.verify(*files[name])):
            check(name)
        claim.finish()
    sent = Sent(len(missing), sum(files[name][0].bytes for name in missing))
    if missing:
        log.info("Pushed %s (%s) to %s", counted(sent.files, "file"), format_size(sent.bytes), remote.url)
    else:
        log.info("%s has every file already", remote.url)
    return sent


def _is_same(remote: Remote, file: File, header: bytes, engine: Engine) -> bool:
    listing = remote.look(file.path)
    if listing is None or listing.size != file.bytes or (header and remote.read(file.path, 0, len(header)) != header):
        return False
    digest = xxhash.xxh3_128()
    for piece in pieces_of(remote, file.path, len(header), file.bytes, engine):
        digest.update(piece)
    return digest.hexdigest() == file.digest
