"""Copying a dataset to a bucket, by whatever name the user gives it."""

from gprep.dataset.dataset import Dataset
from gprep.format.snapshot import PathLike, Snapshot
from gprep.pipeline.opening import open_input
from gprep.pipeline.pull import forget
from gprep.spelling import public
from gprep.storage.bucket import Bucket
from gprep.storage.push import Sent, destination, upload_dataset


@public
def push(
    dataset: Dataset | PathLike,
    url: str,
    *,
    force: bool = False,
    root: PathLike | None = None,
    memory: int | str | None = None,
) -> str:
    """Copy a dataset to `url`, such as "s3://bucket/products", and return that.

    The manifest goes last, and a rerun sends only the files that are missing. `force` replaces another dataset that
    gprep has pushed there, and reads back any file that is kept. No other object is ever overwritten.
    """
    bucket = destination(url)
    send(open_input(dataset, root), bucket, force, memory)
    return bucket.url


def send(snapshot: Snapshot, bucket: Bucket, force: bool, memory: int | str | None) -> Sent:
    try:
        return upload_dataset(snapshot, bucket, force, memory)
    finally:
        forget(bucket.url)
