"""Copying a dataset to a bucket."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import xxhash

from gprep.engine.engine import Engine, Work
from gprep.errors import UsageError
from gprep.format.integrity import check_sizes, file_headers
from gprep.format.manifest import File
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.indexing import spans
from gprep.progress import Advance, log, track
from gprep.storage.bucket import CONNECTIONS, Bucket
from gprep.storage.claim import Claim, in_the_way
from gprep.storage.clients import open_store
from gprep.storage.download import transfer_engine
from gprep.units import counted, format_size

PART_BYTES = 16 << 20
_MAX_PARTS = 10_000


class Sent(NamedTuple):
    files: int
    bytes: int


def destination(url: PathLike) -> Bucket:
    """The place, once it is known to answer: bad keys are best found before a long build."""
    bucket = open_store(url)
    if not isinstance(bucket, Bucket):
        raise UsageError(f"{bucket.url} can only be read. Push to s3://BUCKET/PATH or gs://BUCKET/PATH.")
    bucket.look(MANIFEST)
    return bucket


def upload_dataset(snapshot: Snapshot, bucket: Bucket, force: bool, memory: int | str | None) -> Sent:
    files = {file.path: (file, header) for file, header in file_headers(snapshot.manifest).items()}
    with transfer_engine(memory) as engine:
        check_sizes(snapshot)
        claim = Claim(bucket, snapshot)
        claim.take(replace=force)

        def check(name: str) -> None:
            if not _is_same(bucket, *files[name], engine):
                claim.doubt()
                raise in_the_way(bucket, name)

        for name in sorted(files.keys() & claim.objects.keys()):
            if force or claim.in_doubt or claim.objects[name].size != files[name][0].bytes:
                check(name)
        missing = {name: snapshot.path / name for name in files if name not in claim.objects}
        # A name is taken if another job is pushing this dataset too, or a reply was lost and the client tried again.
        for name in _upload(bucket, missing, engine, before=lambda name: snapshot.folder.verify(*files[name])):
            check(name)
        claim.finish()
    sent = Sent(len(missing), sum(files[name][0].bytes for name in missing))
    if missing:
        log.info("Pushed %s (%s) to %s", counted(sent.files, "file"), format_size(sent.bytes), bucket.url)
    else:
        log.info("%s has every file already", bucket.url)
    return sent


def _upload(bucket: Bucket, files: dict[str, Path], engine: Engine, before: Callable[[str], object]) -> list[str]:
    """Send the files, each after `before(name)`. Returns the names that turned out to be taken."""
    sizes = {name: path.stat().st_size for name, path in files.items()}
    names = sorted(files, key=sizes.__getitem__, reverse=True)

    def send_file(name: str, part: int, lanes: int, advance: Advance) -> bool:
        def advance_or_stop(amount: int) -> None:
            engine.check_running()
            advance(amount)

        before(name)
        return bucket.upload(name, files[name], part, lanes, advance_or_stop)

    with track("Uploading", sum(sizes.values())) as advance:
        jobs = []
        for name in names:
            part = PART_BYTES * (sizes[name] // (PART_BYTES * _MAX_PARTS) + 1)
            # Two large files share the budget, so that one is sending while the other reads or completes.
            lanes = min(max(engine.budget // 2 // part - 1, 1), CONNECTIONS)
            job = partial(send_file, name, part, lanes, advance)
            jobs.append(Work(job, min(sizes[name], part * (lanes + 1)), f"A piece of {name}"))
        # From another thread, so that Ctrl-C here stops the jobs instead of waiting for them.
        (created,) = engine.side_by_side([lambda: list(engine.map(Work.__call__, jobs))])
    return [name for name, is_new in zip(names, created, strict=True) if not is_new]


def _is_same(bucket: Bucket, file: File, header: bytes, engine: Engine) -> bool:
    version = bucket.look(file.path)
    if version is None or version.size != file.bytes or (header and bucket.read(file.path, 0, len(header)) != header):
        return False
    digest = xxhash.xxh3_128()
    pieces = spans(file.bytes, bucket.chunk_bytes, len(header))
    jobs = (Work(partial(bucket.read_range, file.path, start, stop), stop - start, file.path) for start, stop in pieces)
    for piece in engine.map(Work.__call__, jobs):
        digest.update(piece)
    return digest.hexdigest() == file.digest
