"""Cut a dataset into shards."""

from typing import Unpack

from gprep.dataset.dataset import Dataset
from gprep.format.snapshot import PathLike
from gprep.pipeline.produce import produce
from gprep.pipeline.sharding import Sharding
from gprep.pipeline.stage import Options


def shard(
    dataset: Dataset | PathLike, *, size: int | str | None = None, count: int | None = None, **options: Unpack[Options]
) -> Dataset:
    """Cut into shards of about `size` bytes (256 MiB by default), or into `count` shards of even size.

    A shard holds whole graphs or, of one big graph, a range of nodes with their edges, which are sorted first.
    """
    return produce(dataset, [Sharding(size=size, count=count)], options)
