"""An immutable folder of graphs."""

import fcntl
import operator
import os
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from gprep.errors import OutOfRangeError, UsageError
from gprep.model.graph import Edges, Graph, Nodes
from gprep.model.names import Attributes, EdgeType, Group, Named
from gprep.optional import import_ogb
from gprep.storage.attribute import Attribute
from gprep.storage.edges import EdgeReader
from gprep.storage.folder import Folder
from gprep.storage.manifest import Array, Column, EdgeSet, ShardSpan
from gprep.storage.manifest_io import MANIFEST, read_manifest
from gprep.storage.reader import ArrayReader, read_offsets
from gprep.storage.views import Shard, whole, window

PathLike = str | os.PathLike[str]


class Splits(Named[str, Any]):
    what = "split"


class Schemes(Named[str, Splits]):
    what = "split scheme"


class Dataset:
    """A sequence of graphs; one big graph is a dataset of length 1. It pickles as its path."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self._manifest = read_manifest(self.path)
        self._folder = Folder(self.path)
        # A shared lock tells `gprep clean` that a job is using the dataset. Not every file system has locks.
        with suppress(OSError):
            descriptor = os.open(self.path / MANIFEST, os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.path,)

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r}, graphs={len(self)}, nodes={self.num_nodes}, edges={self.num_edges})"

    def __fspath__(self) -> str:
        return str(self.path)

    def __len__(self) -> int:
        return self._manifest.num_graphs

    def __iter__(self) -> Iterator[Graph]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Graph:
        """One graph. A collection's is a copy in memory; a single big graph reads its arrays on demand."""
        if not hasattr(index, "__index__") or getattr(index, "shape", None):
            raise UsageError("A dataset takes one integer as its index. For several graphs, use ds.batch(ids).")
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(f"There is no graph {index}; the dataset has {len(self):,}.")
        if len(self) > 1:
            return self._copy_graph(operator.index(index) % len(self))
        graph = window(Graph, self._folder, self._manifest, whole(self._manifest))
        graph.graph = Attributes({name: attribute[0] for name, attribute in graph.graph.items()})
        return graph

    @property
    def name(self) -> str:
        return self._manifest.name

    @property
    def num_nodes(self) -> int:
        return sum(nodes.count for nodes in self._manifest.nodes.values())

    @property
    def num_edges(self) -> int:
        return sum(edges.count for edges in self._manifest.edges)

    @property
    def node_types(self) -> list[str]:
        return list(self._manifest.nodes)

    @property
    def edge_types(self) -> list[EdgeType]:
        return [edges.type for edges in self._manifest.edges]

    @cached_property
    def shards(self) -> list[Shard]:
        """The shards, each a graph over its own rows. A dataset that was never sharded has one."""
        shards = []
        for span in self._manifest.shards or (whole(self._manifest),):
            shards.append(window(Shard, self._folder, self._manifest, span))
            shards[-1].graphs = range(*span.graphs)
        return shards

    @property
    def splits(self) -> Splits:
        """The default scheme's splits by name: int64 ids, or a mapping by node type or by field, as OGB gives."""
        return next(iter(self.split_schemes.values()), Splits())

    @cached_property
    def split_schemes(self) -> Schemes:
        """Every scheme's splits, the default first."""
        schemes = Schemes()
        for split in self._manifest.splits:
            splits = schemes.setdefault(split.scheme, Splits())
            values: Any = self._attribute(split.column).load()
            values = values.tolist() if values.dtype == object else values
            if split.field is None:
                splits[split.name] = values
            else:
                splits.setdefault(split.name, {})[split.field] = values
        return schemes

    @property
    def files(self) -> dict[str, Path]:
        """Files that came with the graphs, such as "mapping/mol.csv.gz". They refer to the original ids."""
        return {name: self.path / file.path for name, file in self._manifest.files.items()}

    @property
    def report(self) -> dict[str, Any]:
        """The figures of the steps that made the dataset, such as `removed`. A later step's replace an earlier's."""
        return {name: value for step in self._manifest.steps for name, value in step.report.items()}

    def evaluator(self) -> Any:
        """OGB's evaluator for this dataset. It imports torch."""
        task = self._manifest.task
        if task is None:
            raise UsageError(f"{self.name} is not an OGB dataset, so it has no evaluator.")
        return import_ogb(f"ogb.{task.level}proppred").Evaluator(task.name)

    def _reader(self, array: Array) -> ArrayReader:
        return ArrayReader(self._folder, array)

    def _attribute(self, column: Column) -> Attribute:
        return Attribute(self._folder, column)

    def _edge_reader(self, edges: EdgeSet) -> EdgeReader:
        return EdgeReader(self._folder, self._manifest, edges)

    @cached_property
    def _attributes(self) -> dict[Group, Attributes[Attribute]]:
        """Every attribute, over the rows of all graphs."""
        return {
            group: Attributes({name: self._attribute(column) for name, column in columns.items()})
            for group, _, columns in self._manifest.groups()
        }

    def _copy_graph(self, index: int) -> Graph:
        def span(rows: Any) -> tuple[int, int]:
            start, stop = read_offsets(self._reader(rows.ptr), index, index + 1, rows.count).tolist()
            return start, stop

        def copied(attributes: Attributes[Attribute]) -> Attributes[Any]:
            return Attributes({name: attribute[:] for name, attribute in attributes.items()})

        manifest = self._manifest
        spans = {name: span(nodes) for name, nodes in manifest.nodes.items()}
        rows = ShardSpan(graphs=(index, index + 1), nodes=spans, edges=tuple(map(span, manifest.edges)))
        view = window(Graph, self._folder, manifest, rows)
        return Graph._of(
            {name: Nodes(n.num_nodes, copied(n.node)) for name, n in view._nodes.items()},
            {name: Edges(e.edge_index, e.sizes, copied(e.edge)) for name, e in view._edges.items()},
            Attributes({name: attribute[0] for name, attribute in view.graph.items()}),
        )


def open(path: PathLike) -> Dataset:
    """Open the dataset in the folder `path`. Only its manifest is read."""
    return Dataset(path)
