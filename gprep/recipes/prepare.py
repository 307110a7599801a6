"""From a name or a file to shards, in one go."""

from typing import Any

from gprep.dataset.dataset import Dataset
from gprep.engine.release import releasing
from gprep.errors import UsageError
from gprep.format.snapshot import PathLike
from gprep.ingest.fetch import CONNECTIONS
from gprep.ingest.importing import Tables
from gprep.ingest.tables.options import OPTIONS, split_options
from gprep.pipeline.declaration import with_keywords
from gprep.pipeline.opening import open_input
from gprep.pipeline.produce import produce
from gprep.pipeline.sharding import Shard as ShardStage
from gprep.pipeline.stage import Transform
from gprep.recipes.start import repeated_steps, starting_point
from gprep.steps.csr import Csr
from gprep.steps.dedup import Dedup
from gprep.steps.reorder import Reorder
from gprep.steps.shard import Shard

_STEPS: tuple[type[Transform], ...] = (Dedup, Csr, Shard)
_OF_STEPS = [parameter for step in _STEPS for parameter in step.parameters()]


@with_keywords([*_OF_STEPS, *OPTIONS.values()])
def prepare(
    source: Dataset | Tables,
    *,
    mirror: PathLike | None = None,
    sha256: str | None = None,
    connections: int = CONNECTIONS,
    name: str | None = None,
    like: Dataset | PathLike | None = None,
    reorder: bool | str = False,
    **options: Any,
) -> Dataset:
    """Fetch a name or import a path, then `dedup`, `csr` and `shard`. Only the last result is kept.

    The arguments are those of these steps. `reorder` is True, "community" or "degree" to include that step.
    If it is interrupted, the same call continues from the last finished stage.

    With `like`, the files are read as that dataset's were, and get its steps, with its vocabularies and statistics.
    See docs/guides/new-data.md.
    """
    given = [parameter for parameter in _OF_STEPS if parameter.name in options]
    steps = [_take(step, options) for step in _STEPS]
    if reorder:
        steps.insert(1, Reorder() if reorder is True else Reorder.of(by=reorder))
    cuts = [parameter for parameter in given if parameter in Shard.parameters()]
    if like is not None and (
        stray := [each.flag for each in given if each not in cuts] + ["--reorder"] * bool(reorder)
    ):
        raise UsageError(f"--like repeats the steps of that dataset, so {stray[0]} does not apply.")
    files, run_options = split_options(options)
    with releasing():
        model = None if like is None else open_input(like, run_options.get("root"))
        start = starting_point(source, run_options, files, name, mirror, sha256, connections, model)
        if model is not None:
            own = repeated_steps(start, model)
            steps = [*(step for step in own if not isinstance(step, ShardStage)), steps[-1]] if cuts else own
        return produce(start, steps, run_options, keep=True)


def _take(step: type[Transform], options: dict[str, Any]) -> Transform:
    """The step, with its options taken out of `options`."""
    return step.of(**{each.name: options.pop(each.name) for each in step.parameters() if each.name in options})
