"""Cut a dataset into shards. The fields and the work are in the pipeline, which also cuts other steps' results."""

from gprep.dataset.dataset import Dataset
from gprep.pipeline import sharding
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary
from gprep.units import counted


class Shard(sharding.Shard, frozen=True, kw_only=True):
    """Cut a dataset into shards.

    A shard holds whole graphs or, of one big graph, a range of nodes with their features and edges.

    Example: gprep fetch demo | gprep shard --count 4
    """

    def summary(self, result: Dataset) -> Summary:
        count = result.report["num_shards"]
        return Summary([f"Cut into {counted(count, 'shard')}"], {"num_shards": count})


shard = function_of(Shard)
