"""The negatives that a loader draws for each batch."""

from itertools import count

import numpy as np

from gprep.engine.engine import Engine
from gprep.features.mapped import MappedColumn
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import expand_ranges, owners
from gprep.model.names import EdgeType, end_type
from gprep.model.splits import RELATION
from gprep.ops.hashing import find_keys, insert_keys
from gprep.ops.keys import link_keys
from gprep.ops.links.negatives import DRAWN, Corrupt, Pool, Search, Wanted
from gprep.ops.links.stored import first_ids, known_links
from gprep.sampling.cpu.backend import MappedIncoming
from gprep.sampling.links import GivenLinks

_MOST_CANDIDATES = 1 << 18


class Negatives:
    """For the `links` of one edge type. `times` has the name of the nodes' time and a value for each link, if any.

    Edges are looked up in the graph's rows. Other links are held as keys in a hash table, which is half full.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        links: GivenLinks,
        name: EdgeType,
        corrupt: Corrupt,
        times: tuple[str, np.ndarray] | None,
    ) -> None:
        self._links, self._name, self._corrupt = links, name, corrupt
        self._times = None if times is None else times[1]
        self._pool = Pool(
            snapshot, [end_type(name, side) for side in DRAWN[corrupt]], None if times is None else times[0]
        )
        self._firsts = np.array([[first_ids(snapshot.manifest)[end]] for end in name[::2]])
        self._incoming = MappedIncoming(snapshot.edges(snapshot.manifest.edge_set(name)))
        with Engine() as engine:
            known = known_links(snapshot, links.outline(name), engine, training=not links.held_out, graph=False)
            keys = list(engine.map(lambda read: read(), known.keys, local=True))
        self._unordered = known.unordered
        self._relations = [np.asarray(links.fields[each]) for each in known.attributes]
        self._of_edges = MappedColumn(snapshot.columns[name][RELATION]) if known.attributes else None
        if not links.stored:
            own = np.flatnonzero(links.kinds == links.types.index(name))
            src, dst = links.pairs[:, own] + self._firsts
            keys.append(link_keys(src, dst, known.unordered, [values[own] for values in self._relations]))
        self._table = np.zeros(2 * sum(map(len, keys)) + 1, np.uint64)
        while keys:
            insert_keys(self._table, keys.pop())

    def draw(self, positions: np.ndarray, each: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the links that can have negatives, and (2, links * each) of those."""
        seeds = random.integers(2**64, size=len(positions), dtype=np.uint64)
        relations = [values[positions] for values in self._relations]
        wanted = Wanted.of(seeds, self._links.pairs[:, positions] + self._firsts, relations)
        times = None if self._times is None else self._times[positions]
        for side in DRAWN[self._corrupt]:
            wanted.draw_from(side, self._pool.range_of(end_type(self._name, side), times))
        search = Search(wanted, each, self._pool, self._unordered)
        for number in count():
            if search.is_done:
                break
            for candidates in search.candidates(number, _MOST_CANDIDATES):
                src, dst = candidates[1:] - self._firsts
                of_links = relations[0][candidates[0]] if relations else None
                known = self._are_edges(src, dst, of_links)
                find_keys(self._table, search.keys(candidates), known)
                if self._unordered and self._name[0] == self._name[2]:
                    known |= self._are_edges(dst, src, of_links)
                search.answer(candidates, known)
        pairs, found = search.result()
        return positions[found > 0], pairs[:, found > 0].reshape(2, -1) - self._firsts

    def _are_edges(self, src: np.ndarray, dst: np.ndarray, relations: np.ndarray | None) -> np.ndarray:
        starts, stops = self._incoming.between(src, dst)
        if self._of_edges is None or relations is None or not (starts < stops).any():
            return starts < stops
        edges, offsets = expand_ranges(starts, stops)
        pairs = owners(offsets)
        same = np.asarray(self._of_edges.take(edges)).reshape(len(edges), -1) == relations[pairs].reshape(
            len(edges), -1
        )
        return np.bincount(pairs[same.all(axis=1)], minlength=len(src)) > 0
