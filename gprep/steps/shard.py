"""Cut a dataset into shards."""

from numbers import Integral
from typing import ClassVar, Unpack

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.draft import Draft
from gprep.storage.manifest import Manifest
from gprep.storage.pipeline import open_input, produce
from gprep.storage.stage import Options, Transform
from gprep.units import parse_size

DEFAULT_SIZE = 256 << 20
MAX_SHARDS = 20_000


def shard(
    dataset: Dataset | PathLike, *, size: int | str | None = None, count: int | None = None, **options: Unpack[Options]
) -> Dataset:
    """Cut into shards of about `size` bytes (256 MiB by default), or into `count` shards of even size.

    A shard holds whole graphs or, of one big graph, a range of nodes with their edges, which are sorted first.
    """
    return produce(open_input(dataset, options.get("root")), [Sharding(size=size, count=count)], options)


class Sharding(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "shard"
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

    def apply(self, dataset: Dataset, draft: Draft, engine: Engine) -> Manifest:
        from gprep.steps.sharding import Cutter

        cutter = Cutter(dataset, draft, engine)
        count = min(int(self.count or 0) or max(1, -(-cutter.total_bytes() // self._bytes)), cutter.most_shards)
        if count > MAX_SHARDS:
            raise UsageError(f"That size makes {count:,} shards, and the limit is {MAX_SHARDS:,}. Give a larger one.")
        if self.count and count < self.count:
            draft.warnings.append(f"The dataset is too small for {self.count:,} shards; it was cut into {count:,}.")
        draft.report["num_shards"] = count
        return cutter.cut(count)
