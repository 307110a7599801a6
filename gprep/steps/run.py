"""Running steps, so that what was sharded stays sharded."""

from collections.abc import Sequence

from gprep.steps.shard import Sharding
from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.pipeline import open_input, produce
from gprep.storage.stage import Options, Source, Transform


def run_step(dataset: Dataset | PathLike, step: Transform, options: Options) -> Dataset:
    return run_steps(open_input(dataset, options.get("root")), [step], options)


def run_steps(start: Dataset | Source, steps: Sequence[Transform], options: Options) -> Dataset:
    """Publish the last result. If a step rewrites shards, they are cut again at the end by the same rule."""
    history = start._manifest.steps if isinstance(start, Dataset) and start._manifest.shards else ()
    rules = [Sharding(**earlier.params) for earlier in history if earlier.name == Sharding.name]
    rules += [step for step in steps if isinstance(step, Sharding)]
    changes = [step for step in steps if step.name != "validate"]
    undone = changes and not isinstance(changes[-1], Sharding)
    return produce(start, [*steps, *(rules[-1:] if undone else ())], options)
