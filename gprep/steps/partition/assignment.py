"""Reading the parts that another tool has chosen."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gprep.errors import DataError, UsageError, unknown
from gprep.format.snapshot import Snapshot


def files_of(path: Path) -> list[Path]:
    if not path.exists():
        raise UsageError(f"There is no file or folder {path} to read the parts from.")
    return sorted(path.glob("*.txt")) if path.is_dir() else [path]


def given_parts(given: Any, snapshot: Snapshot, count: int) -> np.ndarray:
    """A part below `count` for each node, type after type, from a path, an array or arrays by type."""
    sizes = {name: nodes.count for name, nodes in snapshot.manifest.nodes.items()}
    if isinstance(given, str) and Path(given).is_dir():
        given = {name: str(Path(given, f"{name}.txt")) for name in sizes}
    if not isinstance(given, Mapping):
        return _checked(given, snapshot.num_nodes, "nodes", count)
    for name in given.keys() - sizes.keys():
        raise unknown("node type", name, sizes)
    return np.concatenate([_checked(given.get(name, []), size, f"{name} nodes", count) for name, size in sizes.items()])


def _checked(given: Any, size: int, what: str, count: int) -> np.ndarray:
    name, parts = (given, _read(Path(given))) if isinstance(given, str) else ("The assignment", np.asarray(given))
    if parts.dtype.kind not in "iuf" or parts.shape not in ((size,), (size, 1)):
        raise DataError(
            f"{name} has {parts.dtype} values of shape {parts.shape}; expected one part for each of the {size:,} "
            f"{what}, in the order of their ids."
        )
    parts = parts.reshape(-1)
    wrong = ~((parts >= 0) & (parts < count) & (parts == parts.round()))
    if wrong.any():
        at = wrong.argmax()
        raise DataError(
            f"{name} puts node {at:,} in part {parts[at]:g}; a part is a whole number from 0 to {count - 1:,}."
        )
    return parts.astype(np.int16)


def _read(path: Path) -> np.ndarray:
    try:
        if path.suffix == ".npy":
            return np.asarray(np.load(path))
        with warnings.catch_warnings(action="ignore"):  # A type without nodes has an empty file.
            return np.loadtxt(path, delimiter=",", quotechar='"', ndmin=1, encoding="utf-8-sig")
    except (OSError, ValueError, EOFError) as error:
        raise DataError(
            f"{path} cannot be read: {error} Expected a .npy file, or UTF-8 text with no header and one node's part on "
            "each line."
        ) from error
