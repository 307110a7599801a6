"""What would make an evaluation flatter a model: splits that overlap, each other or the graph."""

import operator
from collections.abc import Sequence

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.manifest import Column, EdgeSet
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.splits import RELATION, TRAIN, Links
from gprep.progress import log
from gprep.steps.validate.tasks import shared_rows


def find_leaks(snapshot: Snapshot, engine: Engine) -> dict[str, int]:
    """Each scheme is looked at on its own, and the counts are added."""
    counts = dict.fromkeys(("overlapping_ids", "leaked_edges", "false_negatives"), 0)

    def add(finding: str, count: int, where: str) -> None:
        counts[finding] += count
        if count:
            log.info("%s: %s", where, f"{count:,} {finding.replace('_', ' ')}")

    for scheme in dict.fromkeys(split.scheme for split in snapshot.manifest.splits):
        splits = [split for split in snapshot.manifest.splits if split.scheme == scheme]
        for group in (None, *snapshot.node_types):
            listed = [ids for split in splits if (ids := split.members(group)) is not None]
            add("overlapping_ids", _shared_ids(snapshot, listed, group, engine), f"The scheme {scheme}")
        by_name = {s.name: s.links for s in splits if s.links and s.links.count and s.links.has_both_ends}
        for at, (name, links) in enumerate(by_name.items()):
            search, where = _Search(snapshot, links, engine), f"The split {scheme}/{name}"
            if name != TRAIN:
                earlier = [other for i, (key, other) in enumerate(by_name.items()) if i < at or key == TRAIN]
                add("overlapping_ids", search.overlapping(earlier), where)
                add("leaked_edges", search.leaked(), where)
            add("false_negatives", search.false_negatives(list(by_name.values())), where)
    for name, task in snapshot.manifest.tasks.items():
        add("overlapping_ids", shared_rows(snapshot, task, engine), f"The task {name}")
    return counts


class _Search:
    """Looks for one split's links and negatives among edges and other splits."""

    def __init__(self, snapshot: Snapshot, links: Links[Column], engine: Engine) -> None:
        from gprep.ops.links.stored import edge_types_of, is_unordered  # It loads Numba.

        self._snapshot, self._links, self._engine = snapshot, links, engine
        manifest = snapshot.manifest
        self._own = [manifest.edge_set(name) for name in edge_types_of(snapshot, links, engine)]
        self._unordered = is_unordered(links, self._own)
        # The same two nodes make another link at another time, or under another relation.
        self._keys = {RELATION, "time"}
        for edges in self._own:
            self._keys |= {*manifest.dedup_keys(edges), *(edges.order.keys if edges.order else ())}

    def overlapping(self, others: Sequence[Links[Column]]) -> int:
        return self._count(self._links, self._keys, [], [], others)

    def leaked(self) -> int:
        from gprep.ops.links.reverses import reverses_of

        found = {other.type: other for edges in self._own for other in reverses_of(self._snapshot, edges, self._engine)}
        reverses = [other for other in found.values() if other not in self._own]
        return self._count(self._links, self._keys, self._own, reverses, [])

    def false_negatives(self, others: Sequence[Links[Column]]) -> int:
        links = self._links
        if (shared := links.shared_negatives()) is not None:
            return self._count(shared, set(), self._own, [], others)
        if links.negatives is None:
            return 0
        # A negative has its link's relation, and is false under that alone.
        return self._count(links, {RELATION}, self._own, [], others, negatives=True)

    def _count(
        self,
        asked: Links[Column],
        keys: set[str],
        edges: Sequence[EdgeSet],
        reverses: Sequence[EdgeSet],
        splits: Sequence[Links[Column]],
        negatives: bool = False,
    ) -> int:
        """How many of the pairs `asked` are among the others, going by their ends and the `keys` that all have."""
        from gprep.ops.keys import occur_in_turns
        from gprep.ops.links.stored import keys_of_edges, keys_of_links

        snapshot, engine, unordered = self._snapshot, self._engine, self._unordered
        has = [each.attributes for each in edges] + [each.attributes for each in splits]
        names = sorted(keys.intersection(asked.attributes, *has))
        known = [read for each in edges for read in keys_of_edges(snapshot, each, engine, unordered, names)]
        for each in reverses:
            if set(names) <= each.attributes.keys():
                known += keys_of_edges(snapshot, each, engine, unordered, names, reverse=True)
        known += [read for each in splits for read in keys_of_links(snapshot, each, engine, unordered, names)]
        if not known:
            return 0
        readers = keys_of_links(snapshot, asked, engine, unordered, names, negatives)
        queries = engine.map(lambda read: (None, read()), readers, local=True)
        return sum(int(np.count_nonzero(found)) for _, found in occur_in_turns(queries, operator.call, known, engine))


def _shared_ids(snapshot: Snapshot, splits: list[Column], group: str | None, engine: Engine) -> int:
    """How many ids are in more than one of `splits`. If two bytes for each are too much, they are read again."""
    count, shared = snapshot.num_graphs if group is None else snapshot.manifest.nodes[group].count, 0
    for start, stop in spans(count if len(splits) > 1 else 0, engine.budget // 4):
        seen = np.zeros(stop - start, np.uint8)
        for column in map(snapshot.column, splits):
            here = np.zeros(len(seen), bool)
            for span in spans(len(column), engine.block_rows(8)):
                ids = np.asarray(column.rows(*span))
                here[ids[(ids >= start) & (ids < stop)] - start] = True
            seen += here
            np.minimum(seen, 2, out=seen)
        shared += int(np.count_nonzero(seen > 1))
    return shared
