"""What a name or a path stands for at the start of `prepare` or of a recipe."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from gprep.errors import DataError, UsageError
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import PathLike, Snapshot
from gprep.pipeline.root import Root
from gprep.pipeline.stage import Options, Source
from gprep.sources import catalogue
from gprep.sources.fetch import CONNECTIONS, fetch_source
from gprep.sources.files.source import STDIN, Files
from gprep.sources.importing import source_for


def starting_point(
    source: PathLike,
    options: Options,
    files: Any,
    name: str | None = None,
    mirror: PathLike | None = None,
    sha256: str | None = None,
    connections: int = CONNECTIONS,
) -> Snapshot | Source:
    """A catalogue name is fetched, a path is imported, and a dataset, or the name of an import, is taken as it is."""
    text, path = os.fspath(source), Path(source)
    if _holds_data(text):
        imported, is_path = None, True
    else:
        imported = None if sha256 or mirror else _imported(text, options)
        is_path = imported is None and _can_only_be_a_path(text)

    if is_path and sha256:
        raise UsageError(f"--sha256 pins the archive of a catalogue dataset, but {text} is a path.")
    if is_path and not (path / MANIFEST).exists():
        return source_for(source, name, files)
    if name or files:
        flag = "name" if name else next(iter(files)).replace("_", "-")
        raise UsageError(f"--{flag} is for importing files, but {text} is a dataset.")
    if is_path:
        return Snapshot(path)
    return imported or fetch_source(text, options, mirror, sha256, connections)


def _holds_data(text: str) -> bool:
    """Any other folder may be no more than the one in which the root keeps the results of that name."""
    path = Path(text)
    return text == STDIN or path.is_file() or (path / "raw").is_dir() or (path / MANIFEST).exists()


def _can_only_be_a_path(text: str) -> bool:
    if text == catalogue.DEMO or catalogue.find(text):
        return False
    return Path(text).exists() or "/" in text or "." in text


def _imported(name: str, options: Options) -> Snapshot | None:
    """The dataset that was last imported under this name from a user's files."""
    if path := Root(options.get("root")).fetched(name):
        with suppress(DataError):
            snapshot = Snapshot(path)
            if snapshot.manifest.steps[0].name == Files.name:
                return snapshot
    return None
