"""The distinct links among one type's edges, each with a key that decides its split.

A key is the edge's time, or a hash of its two nodes. So an edge finds its split without looking at any other, and its
duplicates and its reverse find the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gprep.engine.engine import Engine, Work
from gprep.format.column import row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import EdgeSet, Span
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.model.names import IS_REVERSE
from gprep.model.packed import Encoding, pack
from gprep.model.times import TIME
from gprep.ops.choosing import has_reverse_marks, other_attributes
from gprep.ops.filtering import EDGE_BYTES
from gprep.ops.hashing import imbalance, pair_keys
from gprep.ops.keys import link_keys, ordered
from gprep.ops.links.history import edge_times
from gprep.ops.sorted_copy import EdgeTable, sorted_copy, stored_table
from gprep.ops.sorting.buckets import BlockBudget, EqualKeys, Sorted, sorted_pieces
from gprep.ops.sorting.job import Block

# The ends of links, while they move with their attributes.
SRC, DST = "\0src", "\0dst"
# A piece takes this many blocks with its copies, and each link this much for its ends, its key and their copies.
_BLOCKS = 12
_LINK_BYTES = 208


@dataclass(frozen=True)
class Rule:
    """Keys come from the attribute `by`, or else from `seed`. `unordered` says that both ends are of one node type.

    `least` has the least key at each source and at each destination, if those links are to get the key 0.
    """

    by: str | None
    seed: int
    unordered: bool
    least: tuple[ArrayReader, ArrayReader] | None = None

    def keys(self, table: EdgeTable, span: Span, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        if self.by is not None:
            return ordered(edge_times(table.attributes[self.by], table.edges.type, self.by, span))
        keys = pair_keys(src, dst, self.unordered, np.uint64(self.seed))
        if self.least is not None:
            keys[(keys == self.least[0].take(src)) | (keys == self.least[1].take(dst))] = 0
        return keys

    def is_before(self, table: EdgeTable, cut: np.uint64, span: Span) -> np.ndarray:
        return self.keys(table, span, *table.edges.read(*span).values()) < cut


@dataclass(frozen=True)
class Links:
    """If `undirected`, the table has both directions of each link, and one stands for both.

    That is the one in which an event happened if the table marks reverses, and else the one from the lower id.
    """

    table: EdgeTable
    rule: Rule
    undirected: bool

    @property
    def is_marked(self) -> bool:
        return self.undirected and has_reverse_marks(self.table.edges.record)

    @property
    def encodings(self) -> dict[str, Encoding]:
        return {n: c.encoding for n, c in self.table.attributes.items() if not (self.is_marked and n == IS_REVERSE)}

    def blocks(self, engine: Engine) -> list[Span]:
        return list(row_blocks(self.table.attributes.values(), self.table.edges.count, engine.block_bytes, EDGE_BYTES))

    def read(self, span: Span) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]:
        """The links in a range of the table: their ends, their places in it unless all are links, and their keys."""
        (src, dst), places = self.table.edges.read(*span).values(), None
        if self.undirected:
            places = np.flatnonzero(~_marks(self.table, span) if self.is_marked else src <= dst)
            src, dst = src.take(places), dst.take(places)
        keys = self.rule.keys(self.table, span, src, dst)
        return src, dst, places, keys if places is None or self.rule.by is None else keys.take(places)

    def keys(self, span: Span) -> np.ndarray:
        return self.read(span)[-1]

    def rows(self, low: int, start: int, stop: int) -> Block:
        """The same links with their attributes, SRC and DST, and with `low` taken off their keys."""
        src, dst, places, keys = self.read((start, stop))
        if self.undirected and not self.is_marked:
            # Negatives keep the source. Were that always the lower id, a destination's id would tell links from them.
            turned = (link_keys(src, dst, unordered=True) & np.uint64(1)).astype(bool)
            src, dst = np.where(turned, dst, src), np.where(turned, src, dst)
        attributes = {name: self.table.attributes[name].read(start, stop) for name in self.encodings}
        if places is not None:
            attributes = {name: values.take(places) for name, values in attributes.items()}
        return Block(keys - np.uint64(low), attributes | {SRC: pack(src), DST: pack(dst)})

    def in_order(self, engine: Engine) -> Iterator[Work[Block]]:
        """Tasks that give all links: in order of time if that decides, and otherwise as in the table."""
        count, columns = self.table.edges.count, self.table.attributes.values()
        budget = BlockBudget(_BLOCKS * engine.block_bytes, _LINK_BYTES)
        if self.rule.by is None:
            yield from budget.blocks(partial(self.rows, 0), columns, 0, count)
            return
        if not (bounds := [key for found in engine.map(self._bounds, self.blocks(engine)) for key in found]):
            return
        blocks = budget.blocks(partial(self.rows, min(bounds)), columns, 0, count)
        for task in sorted_pieces(blocks, count, (max(bounds) - min(bounds)).bit_length(), 0, budget, engine):
            for work in task.blocks if isinstance(task, EqualKeys) else [task]:
                yield work.then(partial(_keyed_by, self.rule.by))

    def with_last_links_first(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> "Links":
        """With the key 0 for the link of each node that would be the last to leave the training split."""
        ends = self.table.edges.type[::2]
        counts = {name: snapshot.manifest.nodes[name].count for name in ends}
        engine.require_memory(8 * sum(counts.values()), f"Keeping a link for each of {sum(counts.values()):,} nodes")
        least = {name: np.full(count, np.iinfo(np.uint64).max, np.uint64) for name, count in counts.items()}
        for src, dst, _, keys in engine.map(self.read, self.blocks(engine)):
            np.minimum.at(least[ends[0]], src, keys)
            np.minimum.at(least[ends[1]], dst, keys)
        temporary, stored = draft.temporary("least"), {}
        for name, keys in least.items():
            writer = temporary.array(name, "keys", np.uint64)
            writer.append(keys)
            stored[name] = temporary.reader(writer.close())
        return replace(self, rule=replace(self.rule, least=(stored[ends[0]], stored[ends[1]])))

    def _bounds(self, span: Span) -> list[int]:
        keys = self.keys(span)
        return [int(keys.min()), int(keys.max())] if len(keys) else []


def find_links(snapshot: Snapshot, edges: EdgeSet, rule: Rule, undirected: bool, draft: Draft, engine: Engine) -> Links:
    """In the stored edges, if they are distinct and have the directions needed. Otherwise in a copy that is and has."""
    order = edges.order
    named = (*(order.keys if order else ()), *snapshot.manifest.dedup_keys(edges), *filter(None, [rule.by]))
    keys = tuple(dict.fromkeys(named))
    links = Links(stored_table(snapshot, edges), rule, undirected)
    if order and order.distinct and (not undirected or _is_symmetric(links, keys, engine)):
        return links
    merging = {"keys": keys, "rules": {}, "compared": other_attributes(edges, keys), "undirected": undirected}
    marks = undirected and (rule.by is not None or TIME in edges.attributes or has_reverse_marks(edges))
    return Links(sorted_copy(snapshot, edges, draft, engine, mark_reverses=marks, **merging), rule, undirected)


def _is_symmetric(links: Links, keys: tuple[str, ...], engine: Engine) -> bool:
    """An edge and its reverse have one hash, so in a symmetric graph they cancel."""
    return sum(engine.map(partial(_imbalance, links, keys), links.blocks(engine))) % 2**64 == 0


def _imbalance(links: Links, keys: tuple[str, ...], span: Span) -> int:
    src, dst = links.table.edges.read(*span).values()
    values = [links.table.attributes[key].rows(*span) for key in keys]
    if links.is_marked:  # Exactly one of the two must be marked.
        values.append((src > dst) ^ _marks(links.table, span))
    return int(imbalance(src, dst, link_keys(src, dst, True, values)))


def _marks(table: EdgeTable, span: Span) -> np.ndarray:
    return np.asarray(table.attributes[IS_REVERSE].rows(*span))


def _keyed_by(name: str, links: Block | Sorted) -> Block:
    return Block(ordered(np.asarray(links.attributes[name].unpack()).reshape(-1)), links.attributes)
