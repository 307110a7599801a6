"""The distinct links among one type's edges, each with a key that decides its split.

A key is the edge's time, or a hash of its two nodes. So an edge finds its split without looking at any other, and its
duplicates and its reverse find the same.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import EdgeSet, Span
from gprep.format.snapshot import Snapshot
from gprep.model.times import lacks_time
from gprep.ops.choosing import other_attributes
from gprep.ops.filtering import EDGE_BYTES
from gprep.ops.hashing import imbalance, pair_keys
from gprep.ops.keys import link_keys, ordered
from gprep.ops.sorted_copy import EdgeTable, sorted_copy, stored_table


@dataclass(frozen=True)
class Rule:
    """Keys come from the attribute `by`, or else from `seed`. `unordered` says that both ends are of one node type."""

    by: str | None
    seed: int
    unordered: bool

    def keys(self, table: EdgeTable, span: Span, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        if self.by is None:
            return pair_keys(src, dst, self.unordered, np.uint64(self.seed))
        times = np.asarray(table.attributes[self.by].rows(*span)).reshape(-1)
        if lacks_time(times).any():
            raise DataError(
                f"The edges' {self.by!r} has NaN or a missing value, which has no place in time. "
                f"Drop those edges with `gprep subgraph --where 'edge.{self.by} > -inf'`."
            )
        return ordered(times)

    def is_before(self, table: EdgeTable, cut: np.uint64, span: Span) -> np.ndarray:
        return self.keys(table, span, *table.edges.read(*span).values()) < cut


@dataclass(frozen=True)
class Links:
    """If `undirected`, the table has both directions of each link, and the one from the lower id stands for both."""

    table: EdgeTable
    rule: Rule
    undirected: bool

    def blocks(self, engine: Engine) -> list[Span]:
        return list(row_blocks(self.table.attributes.values(), self.table.edges.count, engine.block_bytes, EDGE_BYTES))

    def ends(self, span: Span) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The ends of the links in a range of the table, and their places in it unless every edge is a link."""
        src, dst = self.table.edges.read(*span).values()
        if not self.undirected:
            return src, dst, None
        places = np.flatnonzero(src <= dst)
        return src.take(places), dst.take(places), places

    def read(self, span: Span) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]:
        """The same, and their keys."""
        src, dst, places = self.ends(span)
        keys = self.rule.keys(self.table, span, src, dst)
        return src, dst, places, keys if places is None or self.rule.by is None else keys.take(places)

    def keys(self, span: Span) -> np.ndarray:
        return self.read(span)[-1]


def find_links(snapshot: Snapshot, edges: EdgeSet, rule: Rule, undirected: bool, draft: Draft, engine: Engine) -> Links:
    """In the stored edges, if they are distinct and have the directions needed. Otherwise in a copy that is and has."""
    order = edges.order
    named = (*(order.keys if order else ()), *snapshot.manifest.dedup_keys(edges), *filter(None, [rule.by]))
    keys = tuple(dict.fromkeys(named))
    links = Links(stored_table(snapshot, edges), rule, undirected)
    if order and order.distinct and (not undirected or _is_symmetric(links, keys, engine)):
        return links
    merging = {"keys": keys, "rules": {}, "compared": other_attributes(edges, keys), "undirected": undirected}
    return Links(sorted_copy(snapshot, edges, draft, engine, **merging), rule, undirected)


def _is_symmetric(links: Links, keys: tuple[str, ...], engine: Engine) -> bool:
    """An edge and its reverse have one hash, so in a symmetric graph they cancel."""
    return sum(engine.map(partial(_imbalance, links.table, keys), links.blocks(engine))) % 2**64 == 0


def _imbalance(table: EdgeTable, keys: tuple[str, ...], span: Span) -> int:
    src, dst = table.edges.read(*span).values()
    return int(imbalance(src, dst, link_keys(src, dst, True, (table.attributes[key].rows(*span) for key in keys))))
