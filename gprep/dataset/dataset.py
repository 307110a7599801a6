"""An immutable folder of graphs."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
import xxhash

from gprep.dataset.attribute import Attribute
from gprep.dataset.batches import Batches, plan_padding
from gprep.dataset.collection import Collection
from gprep.dataset.epochs import EpochCounter
from gprep.dataset.evaluators import evaluator_of
from gprep.dataset.subset import Subset
from gprep.dataset.tasks import Task, Tasks
from gprep.dataset.views import CollectionShard, Shard, whole, window
from gprep.errors import OutOfRangeError, UsageError
from gprep.format.snapshot import PathLike, Snapshot
from gprep.format.split_fields import SplitField, constants_of, derived_pairs, fields_of
from gprep.model.batch import Batch, Collated
from gprep.model.graph import Graph
from gprep.model.indexing import is_one_index, row_ids, whole_number
from gprep.model.names import EdgeType, Group, Named
from gprep.model.schedule import Batching
from gprep.model.values import as_values
from gprep.spelling import public
from gprep.storage.urls import is_url


class Splits(Named[str, Any]):
    what = "split"


class Schemes(Named[str, Splits]):
    what = "split scheme"


class Dataset:
    """A sequence of graphs; one big graph is a dataset of length 1. It pickles as its path."""

    path: Path

    def __init__(self, path: PathLike) -> None:
        if is_url(path):
            raise UsageError("Dataset takes a folder on this machine. Open a URL with gprep.open.")
        self._snapshot = path if isinstance(path, Snapshot) else Snapshot(path)
        self.path = self._snapshot.path
        self._encoders: dict[Group, Callable[[Any], np.ndarray]] = {}
        self._split_texts: dict[str, list[Any]] = {}
        self._epoch_counters: dict[tuple[int, ...], EpochCounter] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.path,)

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r}, graphs={len(self)}, nodes={self.num_nodes}, edges={self.num_edges})"

    def __fspath__(self) -> str:
        return str(self.path)

    def __len__(self) -> int:
        return self._snapshot.num_graphs

    def __iter__(self) -> Iterator[Graph]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Graph: ...
    @overload
    def __getitem__(self, index: slice | str | Sequence[int] | np.ndarray) -> Subset: ...
    def __getitem__(self, index: Any) -> Graph | Subset:
        """One graph, or the subset that ids, a slice, a mask or a split's name select.

        A collection's graph is a copy in memory; a single big graph reads its arrays on demand.
        """
        if not is_one_index(index):
            return Subset(self, self._graph_ids(index).copy())
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(f"There is no graph {index}; the dataset has {len(self):,}.")
        if len(self) > 1:
            return self._collection.graph(operator.index(index) % len(self))
        return window(Shard, self._snapshot)._members()[0]

    def __getitems__(self, ids: Any) -> Sequence[Graph]:
        """torch's DataLoader asks for a step's graphs this way. `gprep.collate` then has nothing left to do."""
        return Collated(self.batch(ids))

    def batch(self, ids: Any) -> Batch:
        """A copy of the graphs that ids, a slice or a mask select, in that order."""
        return self._collection.batch(self._collection.ranges(self._graph_ids(ids)))

    def batches(
        self,
        batch_size: int,
        split: Any = None,
        *,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
        drop_last: bool = False,
        pad: bool | tuple[int, int] | Mapping[Any, int] = False,
    ) -> Batches:
        """One rank's batches, over all graphs or a `split`: a name, graph ids or a mask.

        `seed` and the epoch decide the shuffle, whatever the shards. Each pass is the next epoch, also across calls
        with the same graphs, seed and rank, unless `epoch` chooses one. `start` skips that many steps, to resume.
        Every rank takes ceil(graphs / (batch_size * world_size)) steps; `drop_last` rounds down, to full batches.
        `pad` gives every batch the same shapes, and masks: True for shapes that fit any batch, or
        (num_nodes, num_edges), or a number for each type.
        """
        batching = Batching.checked(
            batch_size, shuffle=shuffle, seed=seed, rank=rank, world_size=world_size, drop_last=drop_last
        )
        ids = self._graph_ids(slice(None) if split is None else split).copy()
        counter = EpochCounter(0 if epoch is None else whole_number("epoch", epoch, 0))
        if shuffle and epoch is None:
            key = xxhash.xxh3_128_intdigest(ids.data), batching.seed, batching.rank, batching.world_size
            counter = self._epoch_counters.setdefault(key, counter)
        padding = plan_padding(self._collection, pad, batching.batch_size, ids) if pad else None
        return Batches(self, ids, batching, padding, counter, start)

    @property
    def name(self) -> str:
        """What the root and other commands know it by."""
        return self._snapshot.name

    @property
    def num_nodes(self) -> int:
        """The number of nodes, of all types."""
        return self._snapshot.num_nodes

    @property
    def num_edges(self) -> int:
        """The number of edges, of all types."""
        return self._snapshot.num_edges

    @property
    def node_types(self) -> list[str]:
        """The names of the node types."""
        return self._snapshot.node_types

    @property
    def edge_types(self) -> list[EdgeType]:
        """Each edge type, as its source type, relation and destination type."""
        return self._snapshot.edge_types

    @cached_property
    def shards(self) -> list[Shard]:
        """The shards, each a graph over its own rows. A dataset that was never sharded has one."""
        shards = []
        for span in self._snapshot.manifest.shards or (whole(self._snapshot.manifest),):
            shards.append(window(Shard if len(self) == 1 else CollectionShard, self._snapshot, span))
            shards[-1].graphs = range(*span.graphs)
        return shards

    @property
    def history(self) -> Graph | None:
        """After a split of edges by time: the same nodes with the later edges, of each type that was cut.

        In a sample, its edge `e` has the `e_id` that is `e` plus the number of edges of that type in `ds[0]`.
        """
        return window(Shard, self._snapshot.history)._members()[0] if self._snapshot.manifest.history else None

    @property
    def splits(self) -> Splits:
        """The default scheme's splits by name: int64 ids, or a mapping by node type or by field, as OGB gives.

        They are the caller's own, to shuffle or change.
        """
        splits = self._snapshot.manifest.splits
        return self._scheme(splits[0].scheme) if splits else Splits()

    @property
    def split_schemes(self) -> Schemes:
        """Every scheme's splits, the default first."""
        names = dict.fromkeys(split.scheme for split in self._snapshot.manifest.splits)
        return Schemes({name: self._scheme(name) for name in names})

    @property
    def tasks(self) -> Tasks:
        """Each task's splits, as in `ds.tasks["churn"]["train"]["label"]`. The arrays are the caller's own."""
        return Tasks({name: Task(self._snapshot, task) for name, task in self._snapshot.manifest.tasks.items()})

    @public
    def index_of(self, ids: Any, type: str | None = None) -> Any:
        """The positions of the nodes that have these original ids, in the shape of `ids`.

        Each call reads the type's "orig_id" once, so ask for many ids at a time.
        """
        from gprep.ops.lookup import find_nodes

        return find_nodes(self._snapshot, type, ids)

    @public
    def encode(self, frame: Any, type: str | EdgeType | None = None) -> np.ndarray:
        """The rows of "feat" for a table of raw columns, with the dataset's own categories and statistics.

        `frame` is a pandas, Polars or Arrow table, a dict of columns or a list of dicts. `type` is a node type, an edge
        type or "graph". An unseen category is zeros. Features that were cast are rounded alike, and come as float32.
        """
        from gprep.columns.encode import Encoder, choose_group

        group = choose_group(self._snapshot.manifest, type)
        if group not in self._encoders:
            self._encoders[group] = Encoder(self._snapshot.manifest, group)
        return self._encoders[group](frame)

    @property
    def files(self) -> dict[str, Path]:
        """Files that came with the graphs, such as "mapping/mol.csv.gz". Renumbering moves them to "by_orig_id/"."""
        return {name: self.path / file.path for name, file in self._snapshot.manifest.files.items()}

    @cached_property
    def report(self) -> dict[str, Any]:
        """The figures of the steps that made the dataset, such as `removed`. A later step's replace an earlier's."""
        return {name: value for step in self._snapshot.manifest.steps for name, value in step.report.items()}

    def evaluator(self) -> Any:
        """OGB's evaluator for this dataset. It imports torch."""
        task = self._snapshot.manifest.task
        if task is None:
            raise UsageError(f"{self.name} is not an OGB dataset, so it has no evaluator.")
        return evaluator_of(task)

    @cached_property
    def _collection(self) -> Collection:
        return Collection(self._snapshot)

    def _scheme(self, scheme: str) -> Splits:
        manifest, splits = self._snapshot.manifest, Splits()
        for split in manifest.splits:
            if split.scheme == scheme:
                fields = {field.field: self._split_values(field) for field in fields_of(split, manifest)}
                fields |= {field: [text] * rows for field, text, rows in constants_of(split, manifest)}
                splits[split.name] = fields[None] if None in fields else fields | derived_pairs(fields)
        return splits

    def _split_values(self, field: SplitField) -> Any:
        """Numbers are mapped, which costs little. Text is decoded once."""
        attribute = Attribute(self._snapshot.column(field.column))
        if attribute.dtype != object:
            return attribute.load()
        if field.label not in self._split_texts:
            self._split_texts[field.label] = attribute.tolist()
        return list(self._split_texts[field.label])

    def _graph_ids(self, ids: Any) -> np.ndarray:
        if isinstance(ids, str):
            split = self._snapshot.manifest.default_scheme().get(ids)
            if split is not None and split.graphs is None:
                raise UsageError(f"The split {ids!r} does not hold graph ids, and a batch is made of whole graphs.")
            ids = self.splits[ids]
        return row_ids(ids if isinstance(ids, slice) else as_values(ids, "The index"), len(self), "graph").reshape(-1)


def snapshot_of(dataset: Dataset) -> Snapshot:
    """What the rest of gprep works on. It is no method, since a `Dataset`'s methods are promises to users."""
    return dataset._snapshot
