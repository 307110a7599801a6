"""Datasets that exist only within a stage, so that it can run other steps on a part of its work."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.categories import store_names
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.manifest_io import write_manifest
from gprep.format.snapshot import Snapshot
from gprep.pipeline.stage import Transform


def interim(manifest: Manifest, folders: Sequence[Path], draft: Draft) -> Snapshot:
    """A dataset in the draft's scratch folder. Each of its files is a link to the one in the first of `folders`."""
    folder = Path(tempfile.mkdtemp(dir=draft.scratch))
    manifest = store_names(structs.replace(manifest, indexes={}, obsolete=(), shards=()), folder)
    for path in {file.path for file in manifest.all_files()}:
        if not (folder / path).exists():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).symlink_to(find(path, folders).resolve())
    write_manifest(folder, manifest)
    return Snapshot(folder)


def find(path: str, folders: Sequence[Path]) -> Path:
    return next(folder / path for folder in folders if (folder / path).exists())


def side_draft(draft: Draft) -> Draft:
    """An empty draft in the scratch folder of `draft`, with a report and warnings of its own."""
    work = Path(tempfile.mkdtemp(dir=draft.scratch))
    side = Draft(work / "output", work / "scratch")
    side.folder.mkdir()
    side.scratch.mkdir()
    return side


def run_within(step: Transform, snapshot: Snapshot, draft: Draft, engine: Engine) -> Snapshot:
    """The step's result as an interim dataset. Its warnings join the draft's."""
    side = side_draft(draft)
    manifest = step.apply(snapshot, side, engine)
    draft.warnings += side.warnings
    return interim(manifest, [side.folder, snapshot.path], draft)
