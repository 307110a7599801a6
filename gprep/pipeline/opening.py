"""From what a user calls a dataset to the dataset."""

import os
from pathlib import Path

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.errors import UsageError
from gprep.format.snapshot import PathLike, Snapshot
from gprep.pipeline.pull import pulled
from gprep.pipeline.root import Root
from gprep.storage.urls import is_url


def open(path: PathLike, *, root: PathLike | None = None) -> Dataset:
    """Open the dataset in the folder `path`, or the one that NAME or NAME@latest stands for in the root.

    Only its manifest is read. A URL is first pulled into the root, unless it has been.
    """
    return Dataset(_folder_of(path, Root(root)))


def open_input(dataset: PathLike, root: PathLike | None = None) -> Snapshot:
    """The same for a step, which may be given an open dataset too."""
    if isinstance(dataset, Dataset):
        return snapshot_of(dataset)
    if isinstance(dataset, Snapshot):
        return dataset
    if not isinstance(dataset, str | os.PathLike):
        raise UsageError(
            f"This takes a dataset or its path, not a {type(dataset).__name__}. "
            "Store a graph or a table first: ds = gprep.prepare(data)"
        )
    return Snapshot(_folder_of(dataset, Root(root)))


def _folder_of(dataset: PathLike, root: Root) -> Path:
    return pulled(os.fspath(dataset), root) if is_url(dataset) else root.locate(dataset)
