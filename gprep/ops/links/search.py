"""Looking for a stored split's pairs among edges and other splits."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import row_blocks
from gprep.format.manifest import EdgeSet, Span
from gprep.format.snapshot import Snapshot
from gprep.ops.filtering import EDGE_BYTES
from gprep.ops.keys import link_keys, occur_in_turns
from gprep.ops.links.stored import Pairs, StoredLinks, first_ids

Keys = Callable[[], np.ndarray]
"""Reads the keys of a block of links."""


class Search:
    """Looks for one split's pairs. `own` are the edge types that its links are of, and `opposite` their reverses'."""

    def __init__(self, snapshot: Snapshot, split: StoredLinks, engine: Engine) -> None:
        self._snapshot, self._unordered, self._engine = snapshot, split.unordered, engine
        manifest = snapshot.manifest
        self.own = [edges for edges in manifest.edges if split.is_of(edges.type)]
        flipped = {(edges.type[2], edges.type[0]) for edges in self.own if edges.type[0] != edges.type[2]}
        self.opposite = [edges for edges in manifest.edges if edges.type[::2] in flipped and edges not in self.own]
        # The same two nodes make another link at another time, or under another relation.
        self._keys = {"reltype", "time"}
        for edges in self.own:
            self._keys |= {*manifest.dedup_keys(edges), *(edges.order.keys if edges.order else ())}

    def count(self, asked: Pairs, edges: list[EdgeSet], splits: list[StoredLinks]) -> int:
        """How many of the pairs are among these edges, or among the links of these splits."""
        has = [set(e.attributes) for e in edges if e in self.own] + [set(s.positives.attributes) for s in splits]
        names = tuple(sorted(self._keys.intersection(asked.attributes, *has)))
        known = [keys for each in edges if set(names) <= set(each.attributes) for keys in self._of_edges(each, names)]
        known += [keys for split in splits for keys in self._of_pairs(split.positives.having(names))]
        queries = self._engine.map(lambda keys: (None, keys()), self._of_pairs(asked.having(names)), local=True)
        answers = occur_in_turns(queries, lambda keys: keys(), known, self._engine) if known else ()
        return sum(int(np.count_nonzero(found)) for _, found in answers)

    def _of_pairs(self, pairs: Pairs) -> Iterator[Keys]:
        def keys(span: Span) -> np.ndarray:
            src, dst, attributes = pairs.read(span)
            return link_keys(src, dst, self._unordered, attributes)

        return (partial(keys, span) for span in pairs.blocks(self._engine))

    def _of_edges(self, edges: EdgeSet, names: tuple[str, ...]) -> Iterator[Keys]:
        reader, firsts = self._snapshot.edges(edges), first_ids(self._snapshot.manifest)
        columns = [self._snapshot.columns[edges.type][name] for name in names]

        def keys(span: Span) -> np.ndarray:
            ends = zip(reader.read(*span).values(), edges.type[::2], strict=True)
            src, dst = (np.add(ids, firsts[name], dtype=np.int64) for ids, name in ends)
            return link_keys(src, dst, self._unordered, (column.rows(*span) for column in columns))

        return (partial(keys, span) for span in row_blocks(columns, edges.count, self._engine.block_bytes, EDGE_BYTES))
