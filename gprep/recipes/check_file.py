"""Checking files without importing them."""

from pathlib import Path
from typing import Any, Unpack

from gprep.dataset.dataset import snapshot_of
from gprep.engine.engine import Resources
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import PathLike
from gprep.ingest.importing import Tables, source_for
from gprep.pipeline.produce import produce
from gprep.pipeline.root import Root
from gprep.pipeline.workspace import scratch_folder
from gprep.readers.listing import is_glob
from gprep.steps.validate import Validate


def check_file(
    path: Tables, name: str | None, files: dict[str, Any], root: PathLike | None, **resources: Unpack[Resources]
) -> dict[str, Any]:
    """The counts and facts of what `import_` would make of `path`. Nothing is kept."""
    source = source_for(path, name, files)
    with scratch_folder(Root(root).state) as scratch:
        dataset = produce(source, [Validate()], {"root": scratch, **resources})
    counts = {"num_graphs": len(dataset), "num_nodes": dataset.num_nodes, "num_edges": dataset.num_edges}
    return counts | snapshot_of(dataset).manifest.steps[-1].report


def is_importable(path: Path) -> bool:
    """Whether `path` is a file, a glob or a folder of files, rather than a dataset, what is left of one, or nothing."""
    if not path.is_dir():
        return path.exists() or is_glob(str(path))
    is_dataset = (path / MANIFEST).exists() or any(path.glob("**/nodes/*/ptr.npy"))
    return not is_dataset and any(path.iterdir())
