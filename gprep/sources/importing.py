"""Convert files that are on this machine."""

import os
from pathlib import Path
from typing import Any, Unpack

from gprep.dataset.dataset import Dataset
from gprep.errors import DataError, UsageError, unknown
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import PathLike
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Options, Source
from gprep.progress import log
from gprep.sources import catalogue
from gprep.sources.files.source import STDIN, FileOptions, Files, printable
from gprep.sources.ogb.source import OgbFiles


class ImportOptions(FileOptions, Options, total=False):
    pass


def import_(path: PathLike, *, name: str | None = None, **options: Unpack[ImportOptions]) -> Dataset:
    """Convert an OGB folder or archive, or the user's own edge list or arrays ("-" is stdin).

    `name` names the result. For OGB's layout, a catalogue name also brings that entry's inverse edges, task and
    keys. docs/import-export.md lists the options for other files.
    """
    file_options, rest = split_options(options)
    return produce(source_for(path, name, file_options), [], rest)


def split_options(options: Any) -> tuple[Any, Any]:
    """The options that say how to read files, and the others."""
    reading = {key: value for key, value in options.items() if key in FileOptions.__annotations__}
    return reading, {key: value for key, value in options.items() if key not in reading}


def source_for(path: PathLike, name: str | None, file_options: FileOptions) -> Source:
    if stray := file_options.keys() - FileOptions.__annotations__.keys():
        raise unknown("option", stray.pop(), FileOptions.__annotations__)
    place = Path(path)
    if os.fspath(path) != STDIN and not place.exists():
        raise DataError(f"{place} does not exist.")
    if (place / MANIFEST).exists():
        raise UsageError(f"{place} is a gprep dataset already. Pass it to a step as it is.")
    if os.fspath(path) == STDIN or not (place.is_dir() or place.suffix.lower() == ".zip"):
        return Files(path=os.fspath(path), dataset=name, **file_options)
    if file_options:
        flag = next(iter(file_options)).replace("_", "-")
        raise UsageError(f"--{flag} is for a user's own files, but {place} is read as an OGB dataset.")
    return OgbFiles(path=place, dataset=_ogb_name(place.resolve(), name))


def _ogb_name(place: Path, given: str | None) -> str:
    name = given or (place.name if place.is_dir() else place.stem)
    if given and given.lower().startswith(("ogbn", "ogbl", "ogbg")):
        return catalogue.lookup(given).name
    if entry := catalogue.find(name):
        log.info("Reading %s as %s", place, entry.name)
        return entry.name
    if not given:
        likely = next((entry.name for entry in catalogue.catalogue().values() if entry.download_name == name), "NAME")
        log.info("Reading the edges as they are. If this is from the OGB catalogue, pass --name %s", likely)
    return printable(name)
