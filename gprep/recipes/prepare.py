"""From a name or a file to shards, in one go."""

from typing import Any

from gprep.dataset.dataset import Dataset
from gprep.engine.release import releasing
from gprep.format.snapshot import PathLike
from gprep.ingest.fetch import CONNECTIONS
from gprep.ingest.importing import Tables
from gprep.ingest.tables.options import OPTIONS, split_options
from gprep.pipeline.declaration import with_keywords
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Transform
from gprep.recipes.start import starting_point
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
    reorder: bool | str = False,
    **options: Any,
) -> Dataset:
    """Fetch a name or import a path, then `dedup`, `csr` and `shard`. Only the last result is kept.

    The arguments are those of these steps. `reorder` is True, "community" or "degree" to include that step.
    If it is interrupted, the same call continues from the last finished stage.
    """
    steps = [_take(step, options) for step in _STEPS]
    if reorder:
        steps.insert(1, Reorder() if reorder is True else Reorder.of(by=reorder))
    files, run_options = split_options(options)
    with releasing():
        start = starting_point(source, run_options, files, name, mirror, sha256, connections)
        return produce(start, steps, run_options, keep=True)


def _take(step: type[Transform], options: dict[str, Any]) -> Transform:
    """The step, with its options taken out of `options`."""
    return step.of(**{each.name: options.pop(each.name) for each in step.parameters() if each.name in options})
