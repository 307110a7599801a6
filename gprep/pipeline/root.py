"""The folder that holds results, downloads and the pointer to the last result."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from gprep.errors import DataError, UsageError
from gprep.format.manifest_io import MANIFEST, read_manifest
from gprep.format.paths import slug

_FETCHED = "fetched"


class Root:
    """Results are `<name>/<step>-<key>/`; what else gprep keeps is in `downloads/` and `.gprep/`."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        given = Path(path or os.environ.get("GPREP_ROOT") or "dataset")
        try:
            self.path = given.expanduser().resolve()
        except (OSError, RuntimeError) as error:  # The current folder is gone, or symbolic links make a loop.
            raise UsageError(f"The root {given} cannot be found: {error}.") from error
        self.downloads = self.path / "downloads"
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

    def last(self) -> Path | None:
        return self._read(self._last_name)

    def set_last(self, dataset: Path | None) -> None:
        self._write(self._last_name, dataset)

    def pointed_to(self) -> set[Path]:
        """The datasets that a name or a last-result pointer, of any job, stands for."""
        pointers = [*self.state.glob(f"{_FETCHED}-*"), *self.state.glob("last*")]
        return {path for pointer in pointers if (path := self._read(pointer.name))}

    def locate(self, dataset: str | os.PathLike[str]) -> Path:
        """The folder that a path or a name means. A name wins unless a dataset lies at that very path."""
        text, path = os.fspath(dataset), Path(dataset)
        if (path / MANIFEST).exists():
            return path
        if not ("/" in text and path.exists()) and (fetched := self.fetched(text)):
            return fetched
        if "/" in text or path.exists():
            return path
        hint = " Its other results need their path, which `gprep list` shows." if self.results(text) else ""
        raise DataError(f"There is no dataset {text!r} in {self.path}. Fetch or import it first, or give a path.{hint}")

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
