"""The stage that cuts shards. It is the pipeline's own, which adds it so that what was sharded stays sharded."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.draft import Draft, Forecast
from gprep.format.manifest import Manifest
from gprep.format.snapshot import Snapshot
from gprep.options import Option
from gprep.pipeline.stage import Source, Stage, Transform
from gprep.units import parse_size

DEFAULT_SIZE = 256 << 20
MAX_SHARDS = 20_000


class Shard(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "shard"
    version: ClassVar[int] = 2

    size: Annotated[int | str | None, Option("Bytes in a shard.", "SIZE", default="256MiB")] = None
    count: Annotated[int | None, Option("Number of shards, in place of their size.", "N", least=1, most=MAX_SHARDS)] = (
        None
    )

    def __post_init__(self) -> None:
        if self.size is not None and self.count is not None:
            raise UsageError("Give a shard size or a shard count, not both.")
        if self._bytes < 1:
            raise UsageError("The shard size must be 1 byte or more.")

    @property
    def _bytes(self) -> int:
        return DEFAULT_SIZE if self.size is None else parse_size(self.size)

    def params(self) -> dict:
        return {"count": self.count} if self.count else {"size": self._bytes}

    def count_for(self, nbytes: int) -> int:
        return self.count or max(1, -(-nbytes // self._bytes))

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        from gprep.ops.sharding import Cutter

        cutter, parts = Cutter(snapshot, draft, engine), snapshot.manifest.num_parts
        count = min(self.count or parts or self.count_for(cutter.total_bytes()), cutter.most_shards)
        if parts and count != parts:
            draft.warnings.append(f"With {count:,} shards for {parts:,} parts, a shard is no longer one part.")
        elif parts and self._bytes != DEFAULT_SIZE:
            draft.warnings.append(f"Each of the {parts:,} parts is a shard, whatever its size. --count cuts otherwise.")
        if count > MAX_SHARDS:
            raise UsageError(f"That size makes {count:,} shards, and the limit is {MAX_SHARDS:,}. Give a larger one.")
        if self.count and count < self.count:
            draft.warnings.append(f"The dataset is too small for {self.count:,} shards; it was cut into {count:,}.")
        draft.report["num_shards"] = count
        return cutter.cut(count, math.inf if self.count else self._bytes)


def resharded(start: Snapshot | Source, steps: Sequence[Transform]) -> list[Transform]:
    """`steps` and, if one of them undoes the shards, a last one that cuts them again by the latest rule."""
    history = start.manifest.steps if isinstance(start, Snapshot) and start.manifest.shards else ()
    rules = [Shard(**earlier.params) for earlier in history if earlier.name == Shard.name]
    for step in steps:
        if isinstance(step, Shard):
            rules.append(step)
        elif step.makes_parts:
            rules.append(Shard())
    changes = [step for step in steps if not step.only_checks]
    if rules and changes and not isinstance(changes[-1], Shard):
        return [*steps, rules[-1]]
    return list(steps)


def forecast_for(stages: Sequence[Stage]) -> Forecast | None:
    """If the last of `stages` cuts shards, and the nodes reach it as the first leaves them."""
    last = stages[-1]
    if not isinstance(last, Shard) or not all(
        isinstance(step, Transform) and step.keeps_nodes for step in stages[1:-1]
    ):
        return None
    return Forecast(lambda nbytes: min(last.count_for(nbytes), MAX_SHARDS))
