"""Pairs of nodes that are no link.

All pairs are gone through in a random order, and those that are links are passed over. So no pair comes twice, in
either direction, and a graph that has too few ends the search.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.draft import Draft
from gprep.format.manifest import Span
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.format.writer import ArrayWriter
from gprep.model.indexing import spans
from gprep.model.names import describe
from gprep.ops.hashing import shuffle_grid
from gprep.ops.keys import link_keys, occur_in_turns
from gprep.ops.links.stored import Keys, first_ids, keys_of_links
from gprep.progress import track
from gprep.steps.split.link_table import Links
from gprep.units import counted

# Drawing a few more than are expected to be needed saves reading the links again.
_SPARE_SHARE, _SPARE = 1.01, 64
_PAIR_BYTES = 32


@dataclass(frozen=True)
class _Grid:
    """A cell is a pair of nodes. If `unordered`, it is one node and a step of up to half the way round them all."""

    sizes: tuple[int, int]
    firsts: tuple[int, int]
    unordered: bool
    seed: int
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, int]:
        return self.sizes[0], self.sizes[1] // 2 if self.unordered else self.sizes[1]

    def draw(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        """The pairs at these places of the random order, and their keys."""
        (src, dst), count = np.empty((2, span[1] - span[0]), np.int64), self.sizes[0]
        shuffle_grid(span[0], *self.shape, np.uint64(self.seed), src, dst)
        if self.unordered:
            # Exactly half the way round, both nodes of a pair reach each other.
            once = (2 * (dst + 1) < count) | (2 * src < count)
            src, dst = src[once], (src + dst + 1)[once]
            dst -= count * (dst >= count)
        keys = _keys(src, dst, self.firsts)
        if self.unordered:
            swap = (dst - src) * (keys & np.uint64(1)).view(np.int64)
            src, dst = src + swap, dst - swap
        return np.stack([src, dst], axis=1, dtype=self.dtype), keys


def draw_negatives(snapshot: Snapshot, links: Links, wanted: int, draft: Draft, engine: Engine) -> ArrayReader:
    """(wanted, 2) pairs that are neither among `links` nor among the links of the snapshot's own splits."""
    edges, rule = links.table.edges, links.rule
    starts = first_ids(snapshot.manifest)
    firsts = starts[edges.type[0]], starts[edges.type[2]]
    grid = _Grid((edges.sizes["src"], edges.sizes["dst"]), firsts, rule.unordered, rule.seed, edges.dtype)
    writer, cells, drawn = ArrayWriter(draft.scratch, "negatives.npy", edges.dtype, (2,)), math.prod(grid.shape), 0
    if wanted > cells:
        raise _too_dense(links, wanted, f"at most {cells:,}")
    known = list(_known(snapshot, links, firsts, engine))
    free_share = max(1 - edges.count / max(cells, 1), 1 / 2)
    with track("Drawing negatives", wanted, " pairs") as advance:
        while writer.rows < wanted:
            if drawn == cells:
                raise _too_dense(links, wanted, f"only {writer.rows:,}")
            stop = min(drawn + int((wanted - writer.rows) / free_share * _SPARE_SHARE) + _SPARE, cells)
            candidates = engine.map(grid.draw, spans(stop, engine.block_rows(_PAIR_BYTES), drawn), local=True)
            carried = 2 * edges.dtype.itemsize
            for pairs, found in occur_in_turns(candidates, lambda read: read(), known, engine, carried):
                free = pairs.take(np.flatnonzero(~found)[: wanted - writer.rows], axis=0)
                writer.append(free)
                advance(len(free))
                if writer.rows == wanted:
                    break
            drawn, free_share = stop, (writer.rows + 1) / (stop + 1)
    return draft.temporary("").reader(writer.close())


def _known(snapshot: Snapshot, links: Links, firsts: tuple[int, int], engine: Engine) -> Iterator[Keys]:
    """Readers of the keys of every link, block by block."""
    yield from (partial(_own_keys, links, firsts, span) for span in links.blocks(engine))
    for split in snapshot.manifest.splits:
        if split.links is not None:
            yield from keys_of_links(snapshot, split.links, engine, unordered=True)


def _own_keys(links: Links, firsts: tuple[int, int], span: Span) -> np.ndarray:
    src, dst, _ = links.ends(span)
    return _keys(src, dst, firsts)


def _keys(src: np.ndarray, dst: np.ndarray, firsts: tuple[int, int]) -> np.ndarray:
    """As stored links have them: of ids that count through all node types, in no direction."""
    if any(firsts):
        src, dst = np.add(src, firsts[0], dtype=np.int64), np.add(dst, firsts[1], dtype=np.int64)
    return link_keys(src, dst, True)


def _too_dense(links: Links, wanted: int, available: str) -> DataError:
    return DataError(
        f"The graph is too dense for {counted(wanted, 'negative')}: {available} of its pairs of nodes have no "
        f"{describe(links.table.edges.type)} in either direction. "
        "Ask for fewer with --negatives, or hold out fewer edges."
    )
