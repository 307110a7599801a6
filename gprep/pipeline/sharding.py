"""The stage that cuts shards. It is the pipeline's own, which adds it so that what was sharded stays sharded."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import ClassVar

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.draft import Draft, Forecast
from gprep.format.manifest import Manifest
from gprep.format.snapshot import Snapshot
from gprep.pipeline.stage import Source, Stage, Transform
from gprep.units import parse_size

DEFAULT_SIZE = 256 << 20
MAX_SHARDS = 20_000
_KEEPING_NODES = ("validate", "dedup", "csr")
PARTITION = "partition"
"""The step after which shards are the parts."""


class Sharding(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "shard"
    version: ClassVar[int] = 2
    size: int | str | None = None
    count: int | None = None

    def __post_init__(self) -> None:
        if self.size is not None and self.count is not None:
            raise UsageError("Give a shard size or a shard count, not both.")
        if self.count is not None and not (isinstance(self.count, Integral) and 1 <= self.count <= MAX_SHARDS):
            raise UsageError(f"The shard count is {self.count!r}; it must be a whole number from 1 to {MAX_SHARDS:,}.")
        if self._bytes < 1:
            raise UsageError("The shard size must be 1 byte or more.")

    @property
    def _bytes(self) -> int:
        return DEFAULT_SIZE if self.size is None else parse_size(self.size)

    def params(self) -> dict:
        return {"count": int(self.count)} if self.count else {"size": self._bytes}

    def count_for(self, nbytes: int) -> int:
        return int(self.count or max(1, -(-nbytes // self._bytes)))

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        from gprep.ops.sharding import Cutter

        cutter, parts = Cutter(snapshot, draft, engine), snapshot.manifest.num_parts
        count = min(int(self.count or parts) or self.count_for(cutter.total_bytes()), cutter.most_shards)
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
    cutting = (Sharding.name, PARTITION)
    records = [(earlier.name, earlier.params) for earlier in history if earlier.name in cutting]
    records += [(step.name, step.params()) for step in steps if step.name in cutting]
    rules = [Sharding() if name == PARTITION else Sharding(**params) for name, params in records]
    changes = [step for step in steps if step.name != "validate"]
    if rules and changes and not isinstance(changes[-1], Sharding):
        return [*steps, rules[-1]]
    return list(steps)


def forecast_for(stages: Sequence[Stage]) -> Forecast | None:
    """If the last of `stages` cuts shards, and the nodes reach it as the first leaves them."""
    last = stages[-1]
    if not isinstance(last, Sharding) or not all(stage.name in _KEEPING_NODES for stage in stages[1:-1]):
        return None
    return Forecast(lambda nbytes: min(last.count_for(nbytes), MAX_SHARDS))
