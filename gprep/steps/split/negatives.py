"""Giving the links of a held-out split their negatives."""

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Span
from gprep.format.snapshot import Snapshot
from gprep.format.split_writer import LinkWriter
from gprep.model.indexing import spans
from gprep.model.names import SIDES
from gprep.model.splits import NEGATIVE, Links
from gprep.ops.keys import mix_rows, random_keys
from gprep.ops.links.negatives import (
    DRAWN,
    PAIR_BYTES,
    POOL_BYTES,
    Corrupt,
    Pool,
    Search,
    Wanted,
    blocks_at_once,
    complete,
    shared_time,
)
from gprep.ops.links.stored import first_ids, known_links
from gprep.progress import track


class Negatives:
    """`each` for every link. None is an edge of `snapshot`, which still has all the links, or in one of its splits."""

    def __init__(
        self,
        snapshot: Snapshot,
        like: Links[ColumnReader],
        each: int,
        corrupt: Corrupt,
        by: str | None,
        seed: int,
        engine: Engine,
    ) -> None:
        self._each, self._corrupt, self._seed, self._engine = each, corrupt, seed, engine
        self._types = {side: str(name) for side, name in zip(SIDES, like.type[::2], strict=True)}
        drawn = list(dict.fromkeys(self._types[side] for side in DRAWN[corrupt]))
        self._time = shared_time(snapshot, drawn, like.attributes, by)
        if self._time is not None:
            total = sum(snapshot.manifest.nodes[name].count for name in drawn)
            engine.require_memory(POOL_BYTES * total, f"Ordering {total:,} nodes by time")
        self._pool, self._known = Pool(snapshot, drawn, self._time), known_links(snapshot, like, engine)
        self._firsts = np.array([[first_ids(snapshot.manifest)[name]] for name in self._types.values()])
        self._done = 0

    def write(self, links: Links[ColumnReader], writer: LinkWriter) -> None:
        """Write the links with their negatives. One that can have none is left out."""
        engine, pair_bytes = self._engine, PAIR_BYTES * (1 + self._each)
        blocks = list(row_blocks(links.attributes.values(), links.count, engine.block_bytes, pair_bytes))
        with track("Drawing negatives", links.count, " links") as advance:
            for start, stop in spans(len(blocks), blocks_at_once(engine)):
                searches = [self._search(links, span) for span in blocks[start:stop]]
                complete(searches, self._known, engine)
                for span, search in zip(blocks[start:stop], searches, strict=True):
                    pairs, found = search.result()
                    kept = np.flatnonzero(found)
                    ends = {side: ids[kept] for side, ids in links.ends(slice(*span)).items()}
                    src, dst = pairs[:, kept] - self._firsts[:, :, None]
                    writer.append_ends(ends | {NEGATIVE + "src": src, NEGATIVE + "dst": dst})
                    writer.append_attributes({name: c.read(*span).take(kept) for name, c in links.attributes.items()})
                    advance(span[1] - span[0])
        self._done += links.count

    def _search(self, links: Links[ColumnReader], span: Span) -> Search:
        rows = slice(*span)
        ends = np.hstack(list(links.ends(rows).values())).T + self._firsts
        seeds = mix_rows(random_keys(self._done + np.arange(*span), self._seed), ends.T)
        wanted = Wanted.of(seeds, ends, [np.asarray(links.attributes[name][rows]) for name in self._known.attributes])
        times = None if self._time is None else np.asarray(links.attributes[self._time][rows])
        for side in DRAWN[self._corrupt]:
            wanted.draw_from(side, self._pool.range_of(self._types[side], times))
        return Search(wanted, self._each, self._pool, self._known.unordered)
