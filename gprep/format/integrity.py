"""Comparing a dataset's files with its manifest."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from gprep.engine.engine import Engine
from gprep.errors import DamagedFileError, DataError
from gprep.format import npy
from gprep.format.folder import PARTIAL, Folder
from gprep.format.manifest import File, Manifest
from gprep.format.manifest_io import MANIFEST, read_manifest
from gprep.format.snapshot import Snapshot
from gprep.progress import track


def file_headers(manifest: Manifest) -> dict[File, bytes]:
    """Every file, with the header that it must begin with."""
    headers: dict[File, bytes] = dict.fromkeys(manifest.files.values(), b"")
    for array in manifest.arrays():
        for part in array.parts:
            headers[part] = npy.header(array.dtype, (part.stop - part.start, *array.shape[1:]))
    return headers


def check_sizes(snapshot: Snapshot) -> None:
    """Fail if a file is missing or has the wrong size or header. Reads no data."""
    for file, header in file_headers(snapshot.manifest).items():
        with snapshot.folder.open(file, header):
            pass


def foreign_files(path: Path) -> list[Path]:
    """The files at or below `path` that are not part of a dataset there."""
    if not path.is_dir():
        return [path] if path.exists() else []
    try:
        ours = {MANIFEST, PARTIAL, *(file.path for file in read_manifest(path).all_files())}
    except DataError:
        ours = set()
    files = (file for file in path.rglob("*") if file.is_symlink() or not file.is_dir())
    return [file for file in files if file.relative_to(path).as_posix() not in ours]


def damaged_files(snapshot: Snapshot, engine: Engine, only: Iterable[File] | None = None) -> Iterator[DamagedFileError]:
    """Read the files, all by default, and give an error for each that is not as it was written."""
    headers = file_headers(snapshot.manifest)
    jobs = [(snapshot.folder, file, headers[file]) for file in (headers if only is None else only)]
    with track("Checking digests", sum(file.bytes for _, file, _ in jobs)) as advance:
        for (_, file, _), problem in zip(jobs, engine.map(_problem, jobs), strict=True):
            advance(file.bytes)
            if problem:
                yield problem


def _problem(job: tuple[Folder, File, bytes]) -> DamagedFileError | None:
    folder, file, header = job
    try:
        folder.verify(file, header)
    except DamagedFileError as error:
        return error.with_traceback(None)
    return None
