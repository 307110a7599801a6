"""Writing a dataset in another tool's format, a block at a time."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Literal, Unpack, get_args

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.engine.release import releasing
from gprep.errors import UsageError, unknown
from gprep.export import receipt
from gprep.export.job import Export
from gprep.format.integrity import damaged_files
from gprep.format.manifest_io import digest_of
from gprep.format.paths import slug
from gprep.format.snapshot import PathLike, Snapshot
from gprep.ops.choosing import Key, choose_attributes
from gprep.pipeline.opening import open_input
from gprep.pipeline.produce import engine_for
from gprep.pipeline.root import Root
from gprep.pipeline.stage import Options
from gprep.pipeline.target import Target, check_apart, output_folder
from gprep.pipeline.workspace import remove
from gprep.spelling import public, warn

# Each names a module here, with the function `write`.
Format = Literal["graphbolt", "dgl-chunked", "parquet", "npz", "csv"]
Formulas = Literal["keep", "escape"]
# Raise it when the same dataset would give other files.
_VERSION = 3


@public
@releasing()
def export(
    dataset: Dataset | PathLike,
    format: Format,
    *,
    original_ids: bool = False,
    attributes: str | Sequence[str] | None = None,
    formulas: Formulas | None = None,
    **options: Unpack[Options],
) -> Path:
    """Write a dataset as "graphbolt", "dgl-chunked", "parquet", "npz" or "csv", and return the folder.

    That is `out`, or one in the root. "dgl-chunked" needs the parts that `partition` makes.
    With `original_ids`, Parquet and CSV name each node by its attribute "orig_id", in edges and splits too.
    With `attributes`, such as ["pred"] or ["paper.pred"], no others are written. Parquet and CSV then have only the
    tables that hold them, and no splits.
    CSV refuses text that a spreadsheet would run, such as "=A1", until `formulas` is "keep" or "escape".
    Whatever the format cannot hold is left out, and named in a `GprepWarning`.
    """
    if format not in get_args(Format):
        raise unknown("format", format, get_args(Format))
    if original_ids and format not in ("parquet", "csv"):
        raise UsageError(f"{format} numbers its nodes from 0, so --original-ids needs `--format parquet` or csv.")
    if formulas not in (None, *get_args(Formulas)):
        raise unknown("value of formulas", formulas, get_args(Formulas))
    if formulas and format != "csv":
        raise UsageError(f"{format} keeps text as it is, so --formulas needs `--format csv`.")
    engine, source = engine_for(options), open_input(dataset, options.get("root"))
    chosen = None if attributes is None else _chosen(source, attributes)
    key = digest_of([source.manifest.checksum, format, original_ids, formulas, _VERSION, *(chosen or ())])
    out = options.get("out")
    in_root = Root(options.get("root")).path / "exports" / slug(source.name) / f"{format}-{key[:12]}"
    folder = in_root if out is None else output_folder(out)
    check_apart(folder, source.path)
    find, check = partial(receipt.intact, folder, key), partial(receipt.check_replaceable, folder)
    target = Target(folder, find, check, options.get("force", False))
    if target.reuse() is None:
        target.fill(partial(_build, source, format, original_ids, formulas, chosen, key, engine))
    found = receipt.read(folder)
    assert found is not None
    for message in found.warnings:
        warn(message)
    return folder


def _chosen(source: Snapshot, names: str | Sequence[str]) -> list[Key]:
    chosen = choose_attributes([(group, name) for group, columns in source.columns.items() for name in columns], names)
    if not chosen:
        raise UsageError("attributes is empty. Name at least one, or leave it out to export them all.")
    return chosen


def _warn_of_removed_columns(job: Export) -> None:
    for name, task in job.snapshot.manifest.tasks.items():
        if task.remove_columns and job.chosen is None and job.format != "parquet":
            columns = ", ".join(map(".".join, task.remove_columns))
            job.warnings.append(f"The export has {columns}, which a model for the task {name!r} must not see.")


def _build(
    snapshot: Snapshot,
    format: Format,
    original_ids: bool,
    formulas: Formulas | None,
    chosen: list[Key] | None,
    key: str,
    engine: Engine,
    work: Path,
) -> Path:
    folder = work / "draft"
    remove(folder)
    folder.mkdir()
    try:
        with engine:
            # The new files carry no digests, so damage that got into them would never be found.
            if error := next(damaged_files(snapshot, engine), None):
                raise error
            job = Export(snapshot, format, folder, engine, original_ids, formulas, chosen)
            import_module(f"{__name__}.{format.replace('-', '_')}").write(job)
            if snapshot.history.num_edges and job.layout is None:
                job.leave_out("the history", f"{format} gets the training graph alone, but `--format parquet` has both")
            _warn_of_removed_columns(job)
            receipt.write(job, key)
        return folder
    except BaseException:
        remove(folder)
        raise
