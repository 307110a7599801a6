"""Batches for node tasks."""

import inspect
from typing import Any

import numpy as np

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.format.ranks import follows_parts
from gprep.format.snapshot import PathLike
from gprep.model.indexing import ceil_div
from gprep.model.subgraph import Subgraph
from gprep.sampling.loader import Loader
from gprep.sampling.padding import FixedShapes
from gprep.sampling.porting import explains_pyg
from gprep.sampling.rules import open_graph
from gprep.sampling.sampler import Sampler
from gprep.sampling.seeds import Seeds
from gprep.sampling.tasks import TaskSeeds
from gprep.spelling import public


class NeighborLoader(Loader):
    """Batches of seed nodes with their sampled neighbours and attributes, prepared by threads while the model runs.

        loader = NeighborLoader(ds, [15, 10, 5], split="train", batch_size=1024, shuffle=True, to="pyg")
        for epoch in range(20):
            for batch in loader:
                model(batch.x, batch.edge_index)[: batch.batch_size]

    `split` is the seeds, all nodes by default. It, `fanout`, `replace`, `weight`, `before` and the options for times
    are as in `gprep.sample`, `shuffle` to `drop_last` and `pad` as in `ds.batches`, and `to` as in `gprep.convert`.

    With `shuffle`, each pass is the next epoch, with its own order and neighbours. Without it, passes are the same.

    Rows come from `store`, or else from the dataset's files: those of `attributes`, or of all but text. With a store
    on a GPU, sampling runs there too, on a `topology` that is on the "device" or "pinned"; "mapped" samples on the CPU.

    After `gprep.partition`, each rank gets the seeds of its own parts, spread over as many steps as every other rank.
    A store that was loaded with a process group gives `rank` and `world_size`.

    With a `task`, `split` names one of its splits. Each row is a seed that is sampled before its own time, and has
    `seed_time` and `seed_label`, which PyG calls `y`. Batches lack the task's `remove_columns`, or have zeros for them.
    """

    @explains_pyg
    @public
    def __init__(
        self, dataset: Dataset | PathLike, fanout: Any, split: Any = None, *, task: str | None = None, **options: Any
    ) -> None:
        self._task, self._until = None, None
        if task is not None:
            dataset = dataset if isinstance(dataset, Dataset) else Dataset(open_graph(dataset))
            self._task = TaskSeeds(snapshot_of(dataset), task, split)
            split = self._task.nodes
            options.setdefault("inclusive", self._task.record.inclusive)
            if options.get("before") is None:
                options["before"], self._until = self._task.times, self._task.record.until
        super().__init__(dataset, fanout, split, **options)
        if self._task is not None:
            self._attributes.keys = self._task.shown(self._attributes.keys, options.get("attributes") is not None)

    def _read_inputs(self, split: Any, before: Any) -> int:
        self._seeds = Seeds(self._dataset, split)
        self._seeds.set_times(before, self._rules)
        if self._until is not None and self._seeds.before is not None:
            self._seeds.before = np.minimum(self._seeds.before, self._until)
        return len(self._seeds)

    def _assign_batches(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        snapshot, batching = snapshot_of(self._dataset), self._batching
        ranks = batching.world_size
        if ranks == 1 or not follows_parts(snapshot, ranks):
            return super()._assign_batches(order)
        owners = self._seeds.owners(snapshot, ranks)[order]
        if batching.drop_last:
            steps = batching.steps(len(order))
            least = steps * batching.batch_size
        else:
            steps = least = ceil_div(np.bincount(owners, minlength=1).max(), batching.batch_size)  # No batch is empty.
        if least * ranks > len(order):
            return super()._assign_batches(order)
        own = order[_topped_up(owners, ranks, least) == batching.rank]
        own = own[:least] if batching.drop_last else own
        return own, np.arange(steps + 1) * len(own) // max(steps, 1)

    def _fixed_shapes(self, pad: Any) -> FixedShapes:
        size = self._batching.batch_size
        seeds = dict.fromkeys(self._seeds.types, size)
        return FixedShapes(snapshot_of(self._dataset), self._rules, pad, size, seeds, {})

    def _sample(self, sampler: Sampler, positions: np.ndarray, random: np.random.Generator) -> Subgraph:
        by_type = self._seeds.by_type(positions)
        batch = sampler.sample(self._seeds.request(by_type), random)
        for name, rows in by_type.items():
            batch._nodes[name].input_id = sampler.backend.array(self._seeds.input_ids(name, rows))
        if self._task is not None:
            self._task.label(batch, positions, sampler.backend.array)
        return batch

    def _with_rows(self, batch: Subgraph) -> Subgraph:
        batch = super()._with_rows(batch)
        if self._task is not None:
            self._task.hide_columns(batch)
        return batch


def _full_signature() -> inspect.Signature:
    """With `Loader`'s options in the place of `**options`, for `help` and for editors."""
    shared, own = (inspect.signature(kind.__init__) for kind in (Loader, NeighborLoader))
    return shared.replace(parameters=[*shared.parameters.values(), own.parameters["task"]])


NeighborLoader.__init__.__signature__ = _full_signature()  # type: ignore[attr-defined]


def _topped_up(owners: np.ndarray, ranks: int, least: int) -> np.ndarray:
    """Each seed's rank, once ranks with fewer than `least` seeds have taken some that the others can spare."""
    lacking = np.maximum(least - np.bincount(owners, minlength=ranks), 0)
    if lacking.any():
        spare = np.sort(np.concatenate([np.flatnonzero(owners == rank)[least:] for rank in range(ranks)]))
        owners = owners.copy()
        owners[spare[: lacking.sum()]] = np.arange(ranks).repeat(lacking)
    return owners
