"""The folder that holds results, downloads and the pointer to the last result."""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path

from gprep.errors import DataError, UsageError
from gprep.format.manifest_io import MANIFEST, read_manifest
from gprep.format.paths import slug
from gprep.format.urls import local_path

LATEST = "@latest"
_FETCHED = "fetched"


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

    def last(self) -> Path | None:
        return self._read(self._last_name)

    def set_last(self, dataset: Path | None) -> None:
        self._write(self._last_name, dataset)

    def pointed_to(self) -> set[Path]:
        """The datasets that a name or a last-result pointer, of any job, stands for."""
        pointers = [*self.state.glob(f"{_FETCHED}-*"), *self.state.glob("last*")]
        return {path for pointer in pointers if (path := self._read(pointer.name))}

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
        job = os.environ.get("SLURM_JOB_ID")
        return f"last-{slug(job)}" if job else "last"

    def _read(self, name: str) -> Path | None:
        with suppress(OSError):
            return self.path / os.fsdecode((self.state / name).read_bytes())
        return None

    def _write(self, name: str, dataset: Path | None) -> None:
        """Pointers are a convenience, so a root that cannot be written goes without them."""
        with suppress(OSError):
            if dataset is None:
                (self.state / name).unlink()
                return
            # Relative where possible, so that the root can be moved.
            target = dataset.relative_to(self.path) if dataset.is_relative_to(self.path) else dataset
            self.state.mkdir(parents=True, exist_ok=True)
            temporary = self.state / f".{uuid.uuid4().hex}"
            temporary.write_bytes(os.fsencode(target))
            temporary.replace(self.state / name)
