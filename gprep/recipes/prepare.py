"""From a name or a file to shards, in one go."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from gprep.dataset.dataset import Dataset
from gprep.engine.release import releasing
from gprep.format.snapshot import PathLike
from gprep.pipeline.produce import produce
from gprep.pipeline.sharding import Sharding
from gprep.pipeline.stage import Transform
from gprep.recipes.start import starting_point
from gprep.sources.fetch import CONNECTIONS
from gprep.sources.importing import ImportOptions, Tables, split_options
from gprep.steps.csr import Csr
from gprep.steps.dedup import Dedup
from gprep.steps.reorder import Reorder


def prepare(
    source: Dataset | Tables,
    *,
    mirror: PathLike | None = None,
    sha256: str | None = None,
    connections: int = CONNECTIONS,
    name: str | None = None,
    keys: Sequence[str] | None = None,
    reduce: str | Mapping[str, str] | None = None,
    undirected: bool = False,
    self_loops: str = "keep",
    fill: Mapping[str, float | str] | None = None,
    keep_ids: bool = False,
    reorder: bool | str = False,
    rows: str = "dst",
    size: int | str | None = None,
    count: int | None = None,
    **options: Unpack[ImportOptions],
) -> Dataset:
    """Fetch a name or import a path, then `dedup`, `csr` and `shard`. Only the last result is kept.

    The arguments are those of these steps. `reorder` is True, "community" or "degree" to include that step.
    If it is interrupted, the same call continues from the last finished stage.
    """
    files, run_options = split_options(options)
    steps: list[Transform] = [Dedup.of(keys, reduce, undirected, self_loops, fill, keep_ids)]
    if reorder is True:
        steps.append(Reorder())
    elif reorder:
        steps.append(Reorder(by=reorder))
    steps += [Csr(rows=rows), Sharding(size=size, count=count)]
    with releasing():
        start = starting_point(source, run_options, files, name, mirror, sha256, connections)
        return produce(start, steps, run_options, keep=True)
