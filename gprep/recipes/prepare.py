"""From a name or a file to shards, in one go."""

import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, Unpack

from gprep.dataset.dataset import Dataset
from gprep.engine.release import releasing
from gprep.format.snapshot import PathLike
from gprep.pipeline.declaration import described, keyword
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Transform
from gprep.recipes.start import starting_point
from gprep.sources.fetch import CONNECTIONS
from gprep.sources.importing import ImportOptions, Tables, split_options
from gprep.spelling import public
from gprep.steps.csr import Csr
from gprep.steps.dedup import Dedup
from gprep.steps.reorder import Reorder
from gprep.steps.shard import Shard

P = ParamSpec("P")

_STEPS: tuple[type[Transform], ...] = (Dedup, Csr, Shard)
_OF_STEPS = [parameter for step in _STEPS for parameter in step.parameters()]


def _with_options_of_steps(function: Callable[P, Dataset]) -> Callable[P, Dataset]:
    """Make it public, with them in its signature and its docstring."""
    signature = inspect.signature(function)
    *own, options = signature.parameters.values()
    parameters = [*own, *map(keyword, _OF_STEPS), options.replace(annotation=Unpack[ImportOptions])]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__doc__ = f"{inspect.getdoc(function)}\n\n{described(_OF_STEPS)}"
    return public(function, _OF_STEPS)


@_with_options_of_steps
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
