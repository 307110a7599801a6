"""Splits of nodes, of graphs and of links.

The records are generic in their arrays: a manifest holds them with stored columns, a step with readers of those, and a
loader with NumPy's arrays.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from msgspec import Struct, structs

from gprep.model.indexing import ceil_div
from gprep.model.names import SIDES, EdgeType, Side

PARTS = ("train", "valid", "test")
TRAIN = PARTS[0]

RELATION = "reltype"
"""The attribute that tells the relations of a knowledge graph apart, where they share one edge type."""

PAIRS = "pairs"
NEGATIVE = "negative_"
TYPE_ARRAYS = ("src_type", "relation", "dst_type")
LINK_ARRAYS = (*(prefix + name for prefix in ("", NEGATIVE) for name in (PAIRS, *SIDES)), *TYPE_ARRAYS)

Negatives = Literal["pairs", "ends", "shared"]
"""Each link has as many whole pairs; or nodes, each to take the place of one of its ends; or all share one list."""

Ends = dict[str, np.ndarray]
"""int64 node ids with a row for each link, by the names src, dst, negative_src and negative_dst."""

Rows = slice | np.ndarray

A = TypeVar("A")
B = TypeVar("B")


class Links(Struct, Generic[A], frozen=True, kw_only=True, omit_defaults=True):
    """The links of one split. docs/reference/format.md gives the names and shapes of the `arrays`.

    A part of `type` is None if it differs between links, and an array then names it for each. A relation may also be
    None because the links' source did not say.
    """

    type: tuple[str | None, str | None, str | None]
    count: int
    arrays: dict[str, A]
    negatives: Negatives | None = None
    attributes: dict[str, A] = {}
    directed: bool = False
    """Whether a link and its reverse are different links."""
    source_target: bool = False
    """Whether users know the ends as source_node and target_node, and not as head and tail."""
    shown_as: dict[str, str] = {}
    """The field by which users know an attribute, where that is not its name."""

    def map(self, change: Callable[[A], B]) -> "Links[B]":
        changed: Any = structs.replace(
            self, arrays=_mapped(self.arrays, change), attributes=_mapped(self.attributes, change)
        )
        return changed

    def may_be(self, edge_type: EdgeType) -> bool:
        return all(ours in (None, theirs) for ours, theirs in zip(self.type, edge_type, strict=True))

    @property
    def has_both_ends(self) -> bool:
        """The queries of a challenge have no destinations."""
        return PAIRS in self.arrays or "dst" in self.arrays

    @property
    def negatives_each(self) -> int:
        """The most negatives that one link has, if a shared list is shared out evenly."""
        if NEGATIVE + PAIRS in self.arrays:
            pairs: Any = self.arrays[NEGATIVE + PAIRS]
            return ceil_div(pairs.shape[0], max(self.count, 1))
        return self.negative_pairs(slice(0, 0))[0].shape[1]

    def shared_negatives(self) -> "Links[A] | None":
        """The list that all links share, as links of its own."""
        if self.negatives != "shared":
            return None
        pairs: Any = self.arrays[NEGATIVE + PAIRS]
        return Links(type=self.type, count=pairs.shape[0], arrays={PAIRS: pairs}, directed=self.directed)

    def ends(self, rows: Rows) -> Ends:
        """Each end of these links, of shape (n, 1)."""
        return self._read("", rows)

    def negative_ends(self, rows: Rows) -> Ends:
        """Each end of their own negatives that is stored, of shape (n, negatives of a link)."""
        return self._read(NEGATIVE, rows) if self.negatives in ("pairs", "ends") else {}

    def negative_pairs(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The sources and destinations of their own negatives. Those that replace the source come first."""
        ends, stored = self.ends(rows), self.negative_ends(rows)
        src, dst = (stored.get(NEGATIVE + side, ends["src"][:, :0]) for side in SIDES)
        if self.negatives != "ends":
            return src, dst
        kept_src, kept_dst = np.broadcast_to(ends["src"], dst.shape), np.broadcast_to(ends["dst"], src.shape)
        return np.hstack([src, kept_src]), np.hstack([kept_dst, dst])

    def node_types(self, side: Side, rows: Rows) -> dict[str, Rows]:
        """The node types at one end of these links, each with an index of the links that have it."""
        name = self.type[0 if side == "src" else 2]
        if name is not None:
            return {name: slice(None)}
        column: Any = self.arrays[f"{side}_type"]
        names = np.asarray(column[rows])
        return {name: names == name for name in dict.fromkeys(names.tolist())}

    def _read(self, prefix: str, rows: Rows) -> Ends:
        arrays: dict[str, Any] = self.arrays
        count = len(range(*rows.indices(self.count))) if isinstance(rows, slice) else len(rows)
        if prefix + PAIRS in arrays:
            pairs = arrays[prefix + PAIRS]
            each = pairs.shape[0] // self.count if self.count else int(not prefix)
            ids = np.asarray(pairs[_runs(rows, each, self.count)], np.int64).reshape(count, each, 2)
            return {prefix + side: ids[:, :, place] for place, side in enumerate(SIDES)}
        ends = {}
        for name in (prefix + side for side in SIDES if prefix + side in arrays):
            ids = np.asarray(arrays[name][rows], np.int64)
            ends[name] = ids if ids.ndim == 2 else ids[:, None]
        return ends


class Split(Struct, Generic[A], frozen=True, kw_only=True, omit_defaults=True):
    """One split of a scheme: ids of `graphs`, ids of `nodes` by type, or `links`."""

    scheme: str
    name: str
    graphs: A | None = None
    nodes: dict[str, A] = {}
    links: Links[A] | None = None
    extras: dict[str, A] = {}
    """Further fields that hold no ids."""
    unknown: dict[str, A] = {}
    """Fields that may hold ids, of nobody knows what, so that nodes cannot be renumbered. "" is a bare array."""
    field_order: tuple[str, ...] = ()
    """The order in which its source listed the fields."""

    @property
    def label(self) -> str:
        return f"{self.scheme}/{self.name}"

    def members(self, group: str | None) -> A | None:
        """Its nodes of a type, or its graphs if `group` is None."""
        return self.graphs if group is None else self.nodes.get(group)

    def with_members(self, group: str | None, ids: A) -> "Split[A]":
        if group is None:
            return structs.replace(self, graphs=ids)
        return structs.replace(self, nodes=self.nodes | {group: ids})

    def all_arrays(self) -> Iterator[A]:
        if self.graphs is not None:
            yield self.graphs
        yield from self.nodes.values()
        if self.links is not None:
            yield from self.links.arrays.values()
            yield from self.links.attributes.values()
        yield from self.extras.values()
        yield from self.unknown.values()


def in_order(splits: list[Split[A]]) -> tuple[Split[A], ...]:
    """Scheme by scheme, with train, valid and test first."""
    schemes = list(dict.fromkeys(split.scheme for split in splits))
    return tuple(sorted(splits, key=lambda split: (schemes.index(split.scheme), rank(split.name))))


def rank(name: str) -> int:
    return PARTS.index(name) if name in PARTS else len(PARTS)


def _runs(rows: Rows, each: int, count: int) -> Rows:
    """The rows of an array that has `each` in a run for every link."""
    if isinstance(rows, slice):
        start, stop, _ = rows.indices(count)
        return slice(start * each, stop * each)
    return (rows[:, None] * each + np.arange(each)).reshape(-1)


def _mapped(arrays: Mapping[str, A], change: Callable[[A], B]) -> dict[str, B]:
    return {name: change(array) for name, array in arrays.items()}
