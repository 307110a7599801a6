"""A dataset as tables whose columns can be read in blocks: what every format starts from.

The graphs of a collection become one graph without edges between them, so ids count through all of them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader, find_owners
from gprep.format.manifest import ID, Array, Column
from gprep.format.paths import slug, split_path, task_path
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.format.split_fields import NO_IDS, Ids, constants_of, fields_of
from gprep.model.indexing import index_dtype
from gprep.model.names import EDGE, NODE, SIDES, Group, Side, describe
from gprep.model.packed import Encoding, Packed, pack
from gprep.model.splits import Split


class Field(NamedTuple):
    """A column. `title` is what messages call it; `offsets` are set if its rows differ in size."""

    name: str
    title: str
    encoding: Encoding
    read: Callable[[int, int], Packed]
    offsets: ArrayReader | None = None

    @property
    def width(self) -> int:
        return math.prod(self.encoding.shape)

    def values(self, start: int, stop: int) -> np.ndarray:
        """The rows of a dense field."""
        return self.read(start, stop).arrays["values"]


@dataclass(frozen=True)
class Sheet:
    """`stem` is a file name without suffix. `keys` say which row is which: "id", or "src" and "dst"."""

    stem: str
    count: int
    keys: list[Field]
    fields: list[Field]


def sheets_of(snapshot: Snapshot) -> dict[Group, Sheet]:
    """A sheet for each node type, each edge type and, if there is anything to say of them, the graphs."""
    manifest, sheets = snapshot.manifest, {}
    pointers: dict[Group, Array] = {name: nodes.ptr for name, nodes in manifest.nodes.items()}
    pointers |= {edges.type: edges.ptr for edges in manifest.edges}
    ends = {edges.type: [_end(snapshot.edges(edges), side) for side in SIDES] for edges in manifest.edges}
    for group, count, _ in manifest.groups():
        keys = ends[group] if isinstance(group, tuple) else [_computed("id", index_dtype(count), np.arange)]
        fields = [stored_field(name, f"{describe(group)} {name!r}", a) for name, a in snapshot.columns[group].items()]
        if group is not None and snapshot.num_graphs > 1:
            fields.insert(0, _graph_numbers(snapshot.reader(pointers[group]), count))
        if group is not None or fields or snapshot.num_graphs > 1:
            sheets[group] = Sheet(_stem(group), count, keys, fields)
    return sheets


def split_sheets(snapshot: Snapshot, split: Split[Column]) -> Iterator[tuple[str | None, Ids | None, Sheet]]:
    """A sheet for each field that `ds.splits` shows, bar derived pairs, after its name and what it refers to."""
    manifest = snapshot.manifest
    for stored in fields_of(split, manifest):
        field = stored_field(stored.field or "id", f"split {stored.label!r}", snapshot.column(stored.column))
        stem = split_path(split.scheme, split.name, stored.field)
        yield stored.field, stored.ids, Sheet(stem, stored.column.shape[0], [], [field])
    for name, text, count in constants_of(split, manifest):
        row = pack(np.array([text], object))
        field = Field(name, f"split {f'{split.label}/{name}'!r}", row.encoding, partial(_repeated, row))
        yield name, NO_IDS, Sheet(split_path(split.scheme, split.name, name), count, [], [field])


def task_sheets(snapshot: Snapshot, name: str) -> Iterator[tuple[str, Sheet]]:
    """Each split of a task, with the sheet of its ids, times and labels."""
    for split, rows in snapshot.manifest.tasks[name].splits.items():
        fields = [stored_field(key, f"task {f'{name}/{split}/{key}'!r}", snapshot.column(c)) for key, c in rows.items()]
        yield split, Sheet(task_path(name, split), rows[ID].shape[0], [], fields)


def _repeated(row: Packed, start: int, stop: int) -> Packed:
    return row.take(np.zeros(stop - start, np.int64))


def _stem(group: Group) -> str:
    if group is None:
        return "graphs"
    if isinstance(group, str):
        return "nodes" if group == NODE else f"nodes.{slug(group)}"
    return "edges" if group == EDGE else ".".join(["edges", *map(slug, group)])


def stored_field(name: str, title: str, attribute: ColumnReader) -> Field:
    """An attribute as users see it, with quantised floats expanded."""
    if attribute.encoding.ragged or attribute.encoding.kind == "dense":
        return Field(name, title, attribute.encoding, attribute.read, attribute.offsets)
    encoding = attribute.encoding._replace(kind="dense")
    return Field(name, title, encoding, lambda start, stop: pack(attribute.read(start, stop).unpack()))


def _computed(name: str, dtype: np.dtype, read: Callable[[int, int], np.ndarray]) -> Field:
    return Field(name, name, Encoding("dense", dtype.name), lambda *span: pack(read(*span).astype(dtype, copy=False)))


def _end(edges: EdgeReader, side: Side) -> Field:
    return _computed(side, edges.dtype, lambda start, stop: edges.read(start, stop)[side])


def _graph_numbers(ptr: ArrayReader, count: int) -> Field:
    return _computed("graph", index_dtype(len(ptr)), lambda start, stop: find_owners(ptr, start, stop, count))
