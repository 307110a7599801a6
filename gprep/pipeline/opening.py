"""From what a user calls a dataset to the dataset."""

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.format.snapshot import PathLike, Snapshot
from gprep.pipeline.root import Root


def open(path: PathLike, *, root: PathLike | None = None) -> Dataset:
    """Open the dataset in the folder `path`, or the one that NAME or NAME@latest stands for in the root.

    Only its manifest is read.
    """
    return Dataset(Root(root).locate(path))


def open_input(dataset: PathLike, root: PathLike | None = None) -> Snapshot:
    """The same for a step, which may be given an open dataset too."""
    if isinstance(dataset, Dataset):
        return snapshot_of(dataset)
    return dataset if isinstance(dataset, Snapshot) else Snapshot(Root(root).locate(dataset))
