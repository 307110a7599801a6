"""Running one step on a dataset."""

from gprep.steps.shard import Sharding
from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.pipeline import open_input, produce
from gprep.storage.stage import Options, Transform


def run_step(dataset: Dataset | PathLike, step: Transform, options: Options) -> Dataset:
    """Publish `step`'s result. A sharded input gives a result that is sharded by the same rule."""
    source = open_input(dataset, options.get("root"))
    rules = [earlier.params for earlier in source._manifest.steps if earlier.name == Sharding.name]
    again = [Sharding(**rules[-1])] if source._manifest.shards and rules else []
    return produce(source, [step, *again], options)
