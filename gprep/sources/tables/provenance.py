"""What a result records of the files that it came from: enough to tell when they change, and no absolute path."""

import os
from pathlib import Path
from typing import Any

import msgspec

from gprep.format.draft import Draft
from gprep.pipeline.stage import stamps
from gprep.readers.listing import STDIN, deciding_files, is_glob, printable, top_folder
from gprep.sources.tables.spec import Spec


def paths_of(spec: Spec) -> list[Any]:
    found: list[Any] = []
    spec.map_paths(lambda path: _note(found, path))
    return found


def stamps_of(spec: Spec) -> list[Any] | None:
    """None if something cannot be recognised again, such as stdin or a table in memory."""
    paths = paths_of(spec)
    if not all(isinstance(path, str) and path != STDIN for path in paths):
        return None
    # What is not there is a member of an .npz file, or is about to be reported.
    found = [stamps(deciding_files(path)) if is_glob(path) or Path(path).exists() else [] for path in paths]
    # Parameters are compared whatever the order of their keys, so that order has to be told here.
    order = [[*spec.nodes, *spec.node_attr, *spec.edge_attr, *spec.split], [list(edges.split) for edges in spec.edges]]
    return None if None in found else [found, order]


def params_of(spec: Spec) -> dict[str, Any]:
    return msgspec.to_builtins(spec.map_paths(lambda path: file_name(path) if isinstance(path, str) else "(table)"))


def file_name(path: str | Path) -> str:
    return printable(Path(path).name)


def hide_folders(draft: Draft, paths: list[Any]) -> None:
    """Warnings are stored with the dataset, so they name files without the absolute folders that they lay in."""
    folders = {top_folder(path) for path in paths if isinstance(path, str) and Path(path).is_absolute()}
    prefixes = sorted((f"{printable(os.fspath(f))}/" for f in folders if f != f.parent), key=len, reverse=True)
    for prefix in prefixes:
        draft.warnings[:] = [warning.replace(prefix, "") for warning in draft.warnings]
    draft.warnings[:] = dict.fromkeys(draft.warnings)


def _note(found: list[Any], path: Any) -> Any:
    found.append(path)
    return path
