"""The folder that holds results, downloads and what gprep remembers about them."""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from gprep.errors import DataError, UsageError
from gprep.format.manifest import Manifest
from gprep.format.manifest_io import MANIFEST, digest_of, read_manifest
from gprep.format.paths import slug
from gprep.pipeline import jobs
from gprep.readers.listing import is_glob, printable
from gprep.storage.urls import is_url, local_path

LATEST = "@latest"
COPY_NAME = "[0-9a-f]" * 16
_FETCHED = "fetched"
_KEPT = "kept"


class Origin(msgspec.Struct, frozen=True):
    """What a dataset, and all that is made from it, started as. `key` is the first stage's.

    `source` has the absolute paths or the URL that were read, which a manifest never holds. It may be empty.
    """

    key: str
    source: str

    @classmethod
    def of(cls, key: str, paths: list[Any]) -> "Origin":
        """Whatever is no path, such as a table in memory, stdin or a member of an .npz file, is left out."""
        names = [os.fspath(path) for path in paths if isinstance(path, str | os.PathLike)]
        shown = [name if is_url(name) else os.fspath(Path(name).absolute()) for name in names if _is_place(name)]
        return cls(key, printable(", ".join(dict.fromkeys(shown))))


class Root:
    """Results are `<name>/<step>-<key>/`; what else gprep keeps is in `downloads/` and `.gprep/`."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        given = local_path(path or os.environ.get("GPREP_ROOT") or "dataset", "The root")
        try:
            self.path = given.expanduser().resolve()
        except (OSError, RuntimeError) as error:  # The current folder is gone, or symbolic links make a loop.
            raise UsageError(f"The root {given} cannot be found: {error}.") from error
        self.downloads = self.path / "downloads"
        self.copies = self.downloads / "objects"
        self.state = self.path / ".gprep"
        self._sessions = self.state / "sessions"

    def result(self, name: str, step: str, key: str) -> Path:
        return (self.path / slug(name)).resolve() / f"{step}-{key[:12]}"

    def results(self, name: str | None = None) -> list[Path]:
        """Every folder that has the name of a result, of one dataset or of any."""
        found = self.path.glob(f"{'*' if name is None else slug(name)}/[a-z]*-{'[0-9a-f]' * 12}")
        return sorted({path.parent.resolve() / path.name for path in found if path.is_dir()})

    def fetched(self, name: str) -> Path | None:
        """The dataset that `name` stands for: as it was last fetched or imported, before any step."""
        path = self._read(f"{_FETCHED}-{slug(name)}")
        with suppress(DataError):  # A folder given as --out may since have been given to another dataset.
            if path and ((manifest := read_manifest(path)).name, len(manifest.steps)) != (name, 1):
                return None
        return path

    def set_fetched(self, name: str, dataset: Path) -> None:
        self._write(f"{_FETCHED}-{slug(name)}", dataset)

    def pulled(self, key: str) -> Path | None:
        """The whole copy that was last pulled from the URL with this digest."""
        return self._read(f"pulled-{key}")

    def set_pulled(self, key: str, dataset: Path) -> None:
        self._write(f"pulled-{key}", dataset)

    def latest(self, name: str) -> Path | None:
        """The result of this name that was last made or reused."""
        found = [path for path in (*self.results(name), self.fetched(name)) if path and (path / MANIFEST).exists()]
        return max(found, key=lambda path: path.stat().st_mtime_ns, default=None)

    def set_latest(self, dataset: Path) -> None:
        now = time.time_ns()  # The file system's own clock is too coarse to order quick results.
        with suppress(OSError):
            if dataset.is_relative_to(self.path):
                os.utime(dataset, ns=(now, now))

    def origin(self, manifest: Manifest) -> Origin:
        first = _first_checksum(manifest)
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self.state / f"origin-{slug(first)}").read_bytes(), type=Origin)
        return Origin(first, "")

    def set_origin(self, manifest: Manifest, origin: Origin) -> None:
        _put(self.state / f"origin-{slug(_first_checksum(manifest))}", msgspec.json.encode(origin))

    def last(self) -> Path | None:
        """The last result of any job. Each SLURM job has its own."""
        return self._read(self._last_name)

    def last_of_job(self) -> list[Path | None]:
        """The results that may be this job's last, likeliest first, with None for a failure. Empty if it has none."""
        records = jobs.predecessors(jobs.read_records(self._sessions / jobs.session_name()))
        return [None if record.result is None else self._decoded(record.result) for record in records]

    def set_last(self, dataset: Path | None) -> None:
        """None stands for a failure. That alone is no reason to create a root."""
        if dataset is not None or self.path.exists():
            self._record_last(dataset)

    def begin(self) -> None:
        """Count a command as failed until it says otherwise, because one that is killed cannot do so later."""
        self._record_last(None)

    def _record_last(self, dataset: Path | None) -> None:
        self._write(self._last_name, dataset)
        session = self._sessions / jobs.session_name()
        if not os.path.lexists(session):
            jobs.remove_old_sessions(self._sessions)
        record = jobs.CommandRecord.now(None if dataset is None else self._encoded(dataset))
        _put(session / record.name, msgspec.json.encode(record))

    def keep(self, dataset: Path) -> None:
        """Tell `gprep clean` that this is no intermediate result, whatever is made from it."""
        self._write(f"{_KEPT}-{digest_of(self._encoded(dataset))[:16]}", dataset)

    def pointed_to(self) -> set[Path]:
        """The datasets that are to be kept, that a name stands for, or that are a job's last result."""
        found = set(self._pointers().values())
        for session in self._sessions.glob("*"):
            records = jobs.last_of_live_jobs(jobs.read_records(session))
            found.update(self._decoded(record.result) for record in records if record.result is not None)
        return found

    def forget(self, dataset: Path) -> None:
        """Drop the pointers to a dataset that has been removed."""
        for name, path in self._pointers().items():
            if path == dataset:
                self._write(name, None)

    def locate(self, dataset: str | os.PathLike[str], or_latest: bool = False) -> Path:
        """The folder that a path, NAME or NAME@latest means. A name wins unless a dataset lies at that very path.

        With `or_latest`, a name that was never fetched or imported by itself means NAME@latest.
        """
        text, path = os.fspath(dataset), local_path(dataset, "The dataset")
        if (path / MANIFEST).exists():
            return path
        if not ("/" in text and path.exists()) and (fetched := self.fetched(text)):
            return fetched
        name = text.removesuffix(LATEST)
        latest = None if "/" in text else self.latest(name)
        if latest and (or_latest or name != text):
            return latest
        if "/" in text or (path.exists() and not latest):
            return path
        hint = f" Its newest result is {name}{LATEST}." if latest else ""
        raise DataError(f"There is no dataset {name!r} in {self.path}. Fetch or import it first, or give a path.{hint}")

    @property
    def _last_name(self) -> str:
        job = jobs.slurm_job()
        return f"last-{slug(job)}" if job else "last"

    def _pointers(self) -> dict[str, Path]:
        files = [file for pattern in (f"{_FETCHED}-*", f"{_KEPT}-*", "last*") for file in self.state.glob(pattern)]
        return {file.name: path for file in files if (path := self._read(file.name))}

    def _read(self, name: str) -> Path | None:
        with suppress(OSError):
            return self._decoded((self.state / name).read_bytes())
        return None

    def _write(self, name: str, dataset: Path | None) -> None:
        _put(self.state / name, None if dataset is None else self._encoded(dataset))

    def _encoded(self, dataset: Path) -> bytes:
        """Relative where possible, so that the root can be moved."""
        return os.fsencode(dataset.relative_to(self.path) if dataset.is_relative_to(self.path) else dataset)

    def _decoded(self, pointer: bytes) -> Path:
        return self.path / os.fsdecode(pointer)


def is_copy(file: Path) -> bool:
    """Whether it is some root's copy of an object at a URL."""
    return any(folder.match(f"downloads/objects/{COPY_NAME}") for folder in file.parents)


def _is_place(name: str) -> bool:
    return is_url(name) or os.path.lexists(name) or is_glob(name)


def _first_checksum(manifest: Manifest) -> str:
    return manifest.made_from[0] if manifest.made_from else manifest.checksum


def _put(file: Path, content: bytes | None) -> None:
    """Replace a file of the root's state, or remove it. A root that cannot be written goes without."""
    with suppress(OSError):
        if content is None:
            file.unlink()
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary = file.with_name(f".{uuid.uuid4().hex}")
        temporary.write_bytes(content)
        temporary.replace(file)
