"""What the node and link loaders share: the schedule, the threads, and turning a request into a batch."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gprep.adapters.convert import FRAMEWORKS, convert
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.dataset.epochs import EpochCounter, Epochs, Schedule
from gprep.engine.ahead import map_ahead
from gprep.engine.limits import available_memory, available_threads
from gprep.engine.recycling import Recycler
from gprep.errors import UsageError, unknown
from gprep.format.mapping import HUGE_PAGE
from gprep.format.snapshot import PathLike
from gprep.model.indexing import whole_number
from gprep.model.names import Group
from gprep.model.schedule import Batching
from gprep.model.subgraph import Subgraph
from gprep.ops.degrees import degrees
from gprep.sampling.attributes import AttributeSource
from gprep.sampling.cpu.backend import NumbaSampling
from gprep.sampling.padding import FixedShapes
from gprep.sampling.placement import Placement
from gprep.sampling.porting import explains_pyg
from gprep.sampling.rules import check_rules, open_graph
from gprep.sampling.sampler import Sampler, build_indexes
from gprep.spelling import public

if TYPE_CHECKING:
    from gprep.features.store import FeatureStore

# Each thread holds a whole batch, features included, so more are used only when asked for.
_DEFAULT_THREADS = 8


class Loader(Epochs[Any]):
    """One rank's batches. It has a length, can be indexed by step, and pickles without the data."""

    # These hold addresses, so another process makes its own.
    _PER_PROCESS: tuple[str, ...] = ("_sampler",)

    @explains_pyg
    @public
    def __init__(
        self,
        dataset: Dataset | PathLike,
        fanout: Any,
        split: Any = None,
        *,
        batch_size: int = 1024,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int = 0,
        start: int = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        replace: bool = False,
        weight: str | None = None,
        before: Any = None,
        time: str = "time",
        newest: bool = False,
        inclusive: bool = False,
        window: Any = None,
        static: Any = (),
        store: "FeatureStore | None" = None,
        attributes: str | Sequence[str] | None = None,
        to: str = "numpy",
        pad: bool | tuple[int, int] | Mapping[Any, int] = False,
        topology: str = "auto",
        threads: int | None = None,
    ) -> None:
        if to not in FRAMEWORKS:
            raise unknown("framework", to, FRAMEWORKS)
        if pad and to == "dgl":
            raise UsageError("DGL's blocks cannot be padded. Leave out pad, or choose another framework.")
        snapshot = open_graph(dataset)
        self._dataset = dataset if isinstance(dataset, Dataset) else Dataset(snapshot)
        self._rules = check_rules(
            snapshot,
            fanout,
            replace=replace,
            weight=weight,
            time=time,
            newest=newest,
            timed=before is not None,
            inclusive=inclusive,
            window=window,
            static=static,
        )
        self._attributes = AttributeSource(snapshot, store, attributes, self._rules.time)
        if ranks := self._attributes.ranks:
            if (rank, world_size) not in ((0, 1), ranks):
                raise UsageError("The store's process group gives the rank and the world_size. Leave them out.")
            rank, world_size = ranks
        self._batching = Batching.checked(
            batch_size, shuffle=shuffle, seed=seed, rank=rank, world_size=world_size, drop_last=drop_last
        )
        self._threads = None if threads is None else whole_number("threads", threads, 1)
        self._to = to
        self._placement = Placement.choose(store, topology, to, bool(pad))
        self._num_inputs = self._read_inputs(split, before)
        self._shapes = self._fixed_shapes(pad) if pad else None
        build_indexes(snapshot, self._rules)
        counter = EpochCounter(whole_number("epoch", epoch, 0))
        super().__init__(self._batching, counter, start, advancing=self._is_training())

    @abstractmethod
    def _read_inputs(self, split: Any, before: Any) -> int:
        """Keep the seeds or links that batches are made of, and say how many there are."""

    @abstractmethod
    def _fixed_shapes(self, pad: Any) -> FixedShapes: ...

    @abstractmethod
    def _sample(self, sampler: Sampler, positions: np.ndarray, random: np.random.Generator) -> Subgraph:
        """The structure of the batch that has the inputs at `positions`."""

    def _is_training(self) -> bool:
        """Whether each pass is the next epoch. An evaluation repeats its batches, so that its scores compare."""
        return self._batching.shuffle

    def _input_ids(self) -> np.ndarray:
        return np.arange(self._num_inputs)

    def _batch_at(self, schedule: Schedule, step: int) -> Any:
        return convert(self._batch(self._sampler, schedule, step), self._to)

    def _batches(self, schedule: Schedule, steps: range) -> Iterator[Any]:
        sampler, recycler, placement = self._sampler, Recycler(), self._placement
        on_side_stream = placement.side_stream()
        # Collectives must keep their order among the model's, so rows from other ranks come on the caller's thread.
        collective = self._attributes.ranks is not None

        def prepare(step: int) -> Subgraph:
            with recycler.active():
                if collective:
                    return on_side_stream(lambda: placement.moved(self._structure(sampler, schedule, step)))
                return on_side_stream(lambda: self._batch(sampler, schedule, step))

        # On a GPU, a thread only launches work, and a second would take turns with it for the GIL.
        threads = self._threads or (1 if placement.samples_on_gpu else min(available_threads(), _DEFAULT_THREADS))
        with closing(map_ahead(prepare, steps, threads, "gprep-loader")) as prepared:
            for batch in map(placement.received, prepared):
                yield convert(self._with_rows(batch) if collective else batch, self._to)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in self._PER_PROCESS}

    def counts(self, steps: int = 32) -> dict[Group, np.ndarray]:
        """For `FeatureStore.load(counts=...)`: how many of the first `steps` batches hold each node, by type.

        A fraction that grows with the node's degree is added, which ranks the nodes that so short a run cannot.
        """
        snapshot = snapshot_of(self._dataset)
        sampler, counts = Sampler(snapshot, self._rules, NumbaSampling()), dict[Any, np.ndarray]()
        for name in snapshot.node_types:
            degree = degrees(snapshot, name)
            counts[name] = degree / (degree.max(initial=0) + 1.0)
        schedule, first = self._schedule(), range(self._start, self._steps)[: whole_number("steps", steps, 0)]
        threads = self._threads or min(available_threads(), _DEFAULT_THREADS)
        for batch in map_ahead(partial(self._structure, sampler, schedule), first, threads, "gprep-loader"):
            for name, nodes in batch._nodes.items():
                counts[name][nodes.n_id] += 1
        return counts

    @cached_property
    def _sampler(self) -> Sampler:
        snapshot = snapshot_of(self._dataset)
        if snapshot.manifest.nbytes <= min(available_memory() // 2, self._num_inputs * HUGE_PAGE):
            snapshot.folder.map_in_huge_pages()
        return Sampler(snapshot, self._rules, self._placement.backend(snapshot, self._rules))

    def _structure(self, sampler: Sampler, schedule: Schedule, step: int) -> Subgraph:
        seed = np.random.SeedSequence(self._batching.seed, spawn_key=(schedule.epoch, self._batching.rank, step))
        return self._sample(sampler, schedule.inputs(step), np.random.default_rng(seed))

    def _batch(self, sampler: Sampler, schedule: Schedule, step: int) -> Subgraph:
        return self._with_rows(self._placement.moved(self._structure(sampler, schedule, step)))

    def _with_rows(self, batch: Subgraph) -> Subgraph:
        self._attributes.add_to(batch)
        return self._shapes.apply(convert(batch, "numpy")) if self._shapes else batch
