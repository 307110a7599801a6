"""Writing a dataset in another tool's format, a block at a time."""

import warnings
from importlib import import_module
from pathlib import Path
from typing import Literal, Unpack, get_args

from gprep.adapters.export import receipt
from gprep.adapters.export.job import Job
from gprep.engine.engine import Engine
from gprep.errors import DamagedError, GprepWarning, UsageError, unknown
from gprep.progress import log
from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.integrity import damaged_files
from gprep.storage.manifest_io import digest_of
from gprep.storage.paths import slug
from gprep.storage.pipeline import engine_for, open_input, output_folder
from gprep.storage.root import Root
from gprep.storage.stage import Options
from gprep.storage.workspace import publish, remove, workspace

# Each names a module here, with the function `write`.
Format = Literal["graphbolt", "parquet", "npz", "csv"]
# Raise it when the same dataset would give other files.
_VERSION = 1


def export(dataset: Dataset | PathLike, format: Format, **options: Unpack[Options]) -> Path:
    """Write a dataset as "graphbolt", "parquet", "npz" or "csv", and return the folder: `out`, or one in the root.

    Whatever the format cannot hold is left out, and named in a `GprepWarning`.
    """
    if format not in get_args(Format):
        raise unknown("format", format, get_args(Format))
    engine, source = engine_for(options), open_input(dataset, options.get("root"))
    key, out = digest_of([source._manifest.checksum, format, _VERSION]), options.get("out")
    target = Root(options.get("root")).path / "exports" / slug(source.name) / f"{format}-{key[:12]}"
    target = target if out is None else output_folder(out)
    if source.path.is_relative_to(target) or target.is_relative_to(source.path):
        raise UsageError(f"The output {target} overlaps the input. Datasets never change; choose another folder.")
    with workspace(target) as work:
        if not options.get("force") and (found := receipt.intact(target, key)):
            log.info("Reusing %s", target)
        else:
            receipt.check_replaceable(target)
            found = _build(source, format, key, work / "draft", engine)
            receipt.check_replaceable(target)
            publish(work / "draft", target)
    for message in found.warnings:
        warnings.warn(message, GprepWarning, stacklevel=2)
    return target


def _build(dataset: Dataset, format: Format, key: str, folder: Path, engine: Engine) -> receipt.Receipt:
    remove(folder)
    folder.mkdir()
    try:
        with engine:
            # The new files carry no digests, so damage that got into them would never be found.
            for problem in damaged_files(dataset, engine):
                raise DamagedError(problem)
            job = Job(dataset, format, folder, engine)
            import_module(f"{__name__}.{format}").write(job)
        return receipt.write(job, key)
    except BaseException:
        remove(folder)
        raise
