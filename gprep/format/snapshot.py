"""A stored dataset as steps see it: a folder, its manifest, and readers of its arrays."""

import fcntl
import os
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.engine.release import close_on_failure
from gprep.format.categories import with_categories
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader
from gprep.format.folder import Folder, stamp_of
from gprep.format.manifest import Array, Column, EdgeSet
from gprep.format.manifest_io import MANIFEST, read_manifest
from gprep.format.reader import ArrayReader
from gprep.model.names import Attributes, EdgeType, Group

PathLike = str | os.PathLike[str]


class Snapshot:
    """Opening one reads the manifest alone. It pickles as its path."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self.folder = Folder(self.path, stamp_of(self.path))
        self.manifest = manifest = with_categories(read_manifest(self.path), self.folder)
        self.name, self.num_graphs = manifest.name, manifest.num_graphs
        self.num_nodes = sum(nodes.count for nodes in manifest.nodes.values())
        self.num_edges = sum(edges.count for edges in manifest.edges)
        # A shared lock tells `gprep clean` that a job is using the dataset. Not every file system has locks.
        with suppress(OSError):
            descriptor = os.open(self.path / MANIFEST, os.O_RDONLY)
            close_on_failure(weakref.finalize(self, os.close, descriptor))
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.path,)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def node_types(self) -> list[str]:
        return list(self.manifest.nodes)

    @property
    def edge_types(self) -> list[EdgeType]:
        return [edges.type for edges in self.manifest.edges]

    @cached_property
    def columns(self) -> dict[Group, Attributes[ColumnReader]]:
        """Every attribute, over the rows of all graphs."""
        return {
            group: Attributes({name: self.column(column) for name, column in columns.items()})
            for group, _, columns in self.manifest.groups()
        }

    @cached_property
    def history(self) -> "Snapshot":
        """The same nodes with the history's edges, and no splits. Without a history, it has no edge types."""
        return _History(self)

    def reader(self, array: Array) -> ArrayReader:
        return ArrayReader(self.folder, array)

    def column(self, column: Column) -> ColumnReader:
        return ColumnReader(self.folder, column)

    def edges(self, edges: EdgeSet) -> EdgeReader:
        return EdgeReader(self.folder, self.manifest, edges)


class _History(Snapshot):
    """It keeps no reference to its dataset, whose lock would then wait for the garbage collector."""

    def __init__(self, dataset: Snapshot) -> None:
        own = dataset.manifest.edge_set
        edges = tuple(
            structs.replace(each, keys=own(each.type).keys, undirected=own(each.type).undirected, reverse=None)
            for each in dataset.manifest.history_edges
        )
        self.path, self.folder, self.name = dataset.path, dataset.folder, dataset.name
        self.manifest = structs.replace(dataset.manifest, edges=edges, history=None, splits=(), shards=())
        self.num_graphs, self.num_nodes = dataset.num_graphs, dataset.num_nodes
        self.num_edges = sum(each.count for each in edges)

    def __reduce__(self) -> tuple[Any, ...]:
        return _history_at, (self.path,)


def _history_at(path: Path) -> Snapshot:
    return Snapshot(path).history
