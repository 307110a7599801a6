"""From a name or a file to shards, in one go."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from gprep.errors import DataError, UsageError
from gprep.sources import catalogue
from gprep.sources.fetch import CONNECTIONS, fetch_source
from gprep.sources.files.source import STDIN, Files
from gprep.sources.importing import ImportOptions, source_for, split_options
from gprep.steps.csr import Csr
from gprep.steps.dedup import Dedup
from gprep.steps.reorder import Reorder
from gprep.steps.shard import Sharding
from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.manifest_io import MANIFEST
from gprep.storage.pipeline import produce
from gprep.storage.root import Root
from gprep.storage.stage import Options, Source


def prepare(
    source: Dataset | PathLike,
    *,
    mirror: PathLike | None = None,
    sha256: str | None = None,
    connections: int = CONNECTIONS,
    name: str | None = None,
    keys: Sequence[str] | None = None,
    reduce: Mapping[str, str] | None = None,
    undirected: bool = False,
    self_loops: str = "keep",
    fill: Mapping[str, float | str] | None = None,
    keep_ids: bool = False,
    reorder: bool | str = False,
    rows: str = "dst",
    size: int | str | None = None,
    count: int | None = None,
    **options: Unpack[ImportOptions],
) -> Dataset:
    """Fetch a name or import a path, then `dedup`, `csr` and `shard`. Only the last result is kept.

    The arguments are those of these steps. `reorder` is True, "community" or "degree" to include that step.
    If it is interrupted, the same call continues from the last finished stage.
    """
    files, rest = split_options(options)
    steps = [
        Dedup.of(keys, reduce, undirected, self_loops, fill, keep_ids),
        *([Reorder() if reorder is True else Reorder(by=reorder)] if reorder else []),
        Csr(rows=rows),
        Sharding(size=size, count=count),
    ]
    return produce(starting_point(source, rest, files, name, mirror, sha256, connections), steps, rest)


def starting_point(
    source: Dataset | PathLike,
    options: Options,
    files: Any,
    name: str | None = None,
    mirror: PathLike | None = None,
    sha256: str | None = None,
    connections: int = CONNECTIONS,
) -> Dataset | Source:
    """A catalogue name is fetched, a path is imported, and a dataset, or the name of an import, is taken as it is."""
    text, path = os.fspath(source), Path(source)
    # A folder with a dataset's name may be no more than the one in which the root keeps its results.
    holds_data = path.is_file() or (path / "raw").is_dir() or (path / MANIFEST).exists()
    known = text == catalogue.DEMO or catalogue.find(text)
    named = None if holds_data or sha256 or mirror else _imported(text, options)
    looks_like_path = path.exists() or bool({"/", "."} & set(text))
    is_path = holds_data or text == STDIN or (looks_like_path and not known and named is None)
    if sha256 and is_path:
        raise UsageError(f"--sha256 pins the archive of a catalogue dataset, but {text} is a path.")
    if is_path and not (path / MANIFEST).exists():
        return source_for(source, name, files)
    if flag := "name" if name else next(iter(files), None):
        raise UsageError(f"--{flag.replace('_', '-')} is for importing files, but {text} is a dataset.")
    if is_path:
        return Dataset(path)
    return fetch_source(text, options, mirror, sha256, connections) if named is None else named


def _imported(name: str, options: Options) -> Dataset | None:
    with suppress(DataError):
        if (path := Root(options.get("root")).fetched(name)) and Dataset(path)._manifest.steps[0].name == Files.name:
            return Dataset(path)
    return None
