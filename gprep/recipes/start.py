"""What a name or a path stands for at the start of `prepare` or of a recipe."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.errors import DataError, UsageError
from gprep.format.manifest import Manifest
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import PathLike, Snapshot
from gprep.ingest import catalogue
from gprep.ingest.fetch import CONNECTIONS, fetch_source
from gprep.ingest.importing import Tables, source_for, source_like
from gprep.ingest.like import ImportLike
from gprep.ingest.tables.options import OPTIONS
from gprep.ingest.tables.relbench import is_relbench
from gprep.ingest.tables.stages import IMPORT, ImportTables
from gprep.pipeline.pull import holds_dataset, pulled
from gprep.pipeline.root import LATEST, Root
from gprep.pipeline.stage import Options, Source, Transform
from gprep.readers.databases.places import as_server
from gprep.readers.listing import STDIN, is_glob
from gprep.storage.urls import is_url, redact


def starting_point(
    source: Tables,
    options: Options,
    files: Any,
    name: str | None = None,
    mirror: PathLike | None = None,
    sha256: str | None = None,
    connections: int = CONNECTIONS,
    like: Snapshot | None = None,
) -> Snapshot | Source:
    """A catalogue name is fetched, a path is imported, and a dataset, or the name of an import, is taken as it is."""
    source = as_server(source)
    if not isinstance(source, str | os.PathLike):
        return _import(source, name, files, options, like)
    text, path = os.fspath(source), Path(source)
    if is_url(text):
        root = Root(options.get("root"))
        if sha256:
            raise UsageError("--sha256 pins the archive of a catalogue dataset, but a URL was given.")
        if not holds_dataset(text, root):
            return _import(text, name, files, options, like)
        path = pulled(text, root)
        text, imported, is_path = redact(text), None, True
    elif _holds_data(text):
        imported, is_path = None, True
    elif text.endswith(LATEST):
        path = Root(options.get("root")).locate(text)
        imported, is_path = None, True
    else:
        imported = None if sha256 or mirror else _imported(text, options)
        is_path = imported is None and _can_only_be_a_path(text)

    if is_path and sha256:
        raise UsageError(f"--sha256 pins the archive of a catalogue dataset, but {text} is a path.")
    if is_path and not (path / MANIFEST).exists():
        return _import(source, name, files, options, like)
    if name or files:
        flag = "--name" if name else OPTIONS[next(iter(files))].flag
        raise UsageError(f"{flag} is for importing files, but {text} is a dataset.")
    if is_path:
        return Snapshot(path)
    return imported or fetch_source(text, options, mirror, sha256, connections)


def repeated_steps(start: Snapshot | Source, like: Snapshot) -> list[Transform]:
    """What follows `start`, so that its result is prepared as `like` was."""
    from gprep.steps.like import Conform, steps_like  # It loads Arrow.

    if isinstance(start, ImportLike):
        return steps_like(like, start.is_mirrored)
    return [Conform(like=like), *steps_like(like, is_mirrored=True)]


def _import(path: Tables, name: str | None, files: Any, options: Options, like: Snapshot | None) -> Source:
    if like is not None:
        return source_like(path, name, files, like, options.get("root"))
    source = source_for(path, name, files, options.get("root"))
    return structs.replace(source, indexed_next=True) if isinstance(source, ImportTables) else source


def _holds_data(text: str) -> bool:
    """Any other folder may be no more than the one in which the root keeps the results of that name."""
    path = Path(text)
    has_layout = (path / "raw").is_dir() or (path / MANIFEST).exists() or is_relbench(path)
    return text == STDIN or path.is_file() or has_layout


def _can_only_be_a_path(text: str) -> bool:
    if text == catalogue.DEMO or catalogue.find(text):
        return False
    return Path(text).exists() or "/" in text or "." in text or is_glob(text)


def _imported(name: str, options: Options) -> Snapshot | None:
    """The dataset that was last imported under this name from a user's files."""
    if path := Root(options.get("root")).fetched(name):
        with suppress(DataError):
            snapshot = Snapshot(path)
            manifest = snapshot.manifest
            if manifest.steps[0].name == IMPORT and not (Path(name).is_dir() and _was_read_from(manifest, name)):
                return snapshot
    return None


def _was_read_from(manifest: Manifest, folder: str) -> bool:
    """A folder that gave an import its name may have gained files since, so it goes before that import."""
    source = manifest.source
    tables = [*source.edges, source.molecules]
    # The record has the files of a folder that mixes nodes and edges, but the step has what it was given.
    params = manifest.steps[0].params
    given = params.get("spec", params.get("files", {})).get("edges", ())
    if any(list(edges.get("path", ())) == [folder] for edges in given):
        return True
    return source.origin == folder or any(table and table.path == (folder,) for table in tables)
