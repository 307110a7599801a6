"""Edges of another type that run the other way, and so would give held-out links away."""

from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.edges import EdgeReader
from gprep.format.manifest import Span
from gprep.format.reader import ArrayReader
from gprep.model.indexing import spans
from gprep.model.names import Side, opposite
from gprep.ops.filtering import EDGE_BYTES
from gprep.ops.keys import link_keys, occur_in_turns
from gprep.ops.links.table import Links
from gprep.ops.sorted_copy import EdgeTable


def are_mirrors(first: EdgeReader, second: EdgeReader, both_sorted: bool, engine: Engine) -> bool:
    """Whether the edges of `second` are those of `first` reversed, in any order, going by the sums of their hashes.

    If `both_sorted`, a pair counts once: `dedup` leaves parallel edges only in a type whose attributes differ.
    """
    if first.type[::2] != second.type[::-2]:
        return False

    def total(edges: EdgeReader, start: Side) -> int:
        blocks = spans(edges.count, engine.block_rows(EDGE_BYTES))
        return sum(engine.map(partial(_sum_of_hashes, edges, start, both_sorted), blocks))

    return (total(first, "src") - total(second, "dst")) % 2**64 == 0


def _sum_of_hashes(edges: EdgeReader, start: Side, distinct: bool, span: Span) -> int:
    before = int(distinct and span[0] > 0)
    ends = edges.read(span[0] - before, span[1])
    keys = link_keys(ends[start], ends[opposite(start)], False)
    counts = np.append(not before, keys[1:] != keys[:-1]) if distinct else True
    return int(keys.sum(where=counts))


def harmless_edges(
    links: Links, cut: np.uint64, other: EdgeTable, draft: Draft, engine: Engine
) -> tuple[ArrayReader, int]:
    """A mask of the edges of `other` that are the reverse of no link from the key `cut` on, and how many they are."""
    aside, blocks = draft.aside("harmless"), spans(other.edges.count, engine.block_rows(EDGE_BYTES))
    writer, count = aside.array(other.edges.type, "mask", bool), 0
    suspects = engine.map(partial(_suspects, links, cut, other), blocks, local=True)
    for (bits, size), found in occur_in_turns(suspects, partial(_held_out, links, cut), links.blocks(engine), engine):
        mask = np.unpackbits(bits, count=size).view(bool)
        mask[mask] = found
        writer.append(~mask)
        count += len(mask) - int(np.count_nonzero(mask))
    return aside.reader(writer.close()), count


def _suspects(links: Links, cut: np.uint64, other: EdgeTable, span: Span) -> tuple[tuple[np.ndarray, int], np.ndarray]:
    """The edges whose own key is late enough, as packed bits, and the links that they would be reverses of."""
    dst, src = other.edges.read(*span).values()
    late = np.ones(len(src), bool)
    if links.rule.by is None or links.rule.by in other.attributes:
        late = links.rule.keys(other, span, src, dst) >= cut
    return (np.packbits(late), len(late)), link_keys(src[late], dst[late], False)


def _held_out(links: Links, cut: np.uint64, span: Span) -> np.ndarray:
    src, dst = links.table.edges.read(*span).values()
    late = np.flatnonzero(links.rule.keys(links.table, span, src, dst) >= cut)
    return link_keys(src.take(late), dst.take(late), False)
