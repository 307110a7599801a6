"""What would make an evaluation flatter a model: splits that overlap, each other or the graph."""

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.manifest import Split
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.splits import TRAIN
from gprep.ops.links.stored import stored_links
from gprep.ops.training_rows import members
from gprep.progress import log


def find_leaks(snapshot: Snapshot, engine: Engine) -> dict[str, int]:
    """Each scheme is looked at on its own, and the counts are added."""
    counts = dict.fromkeys(("overlapping_ids", "leaked_edges", "false_negatives"), 0)

    def add(finding: str, count: int, where: str) -> None:
        counts[finding] += count
        if count:
            log.info("%s: %s", where, f"{count:,} {finding.replace('_', ' ')}")

    splits, links = snapshot.manifest.splits, stored_links(snapshot)
    for scheme in dict.fromkeys(split.scheme for split in splits):
        for group in (None, *snapshot.node_types):
            listed = members(snapshot, [split for split in splits if split.scheme == scheme], group)
            add("overlapping_ids", _shared_ids(snapshot, listed, group, engine), f"The scheme {scheme}")
    for at, split in enumerate(links):
        from gprep.ops.links.search import Search

        search, where = Search(snapshot, split, engine), f"The split {split.scheme}/{split.name}"
        if split.name != TRAIN:
            others = [o for i, o in enumerate(links) if o.scheme == split.scheme and (i < at or o.name == TRAIN)]
            add("overlapping_ids", search.count(split.positives, [], others), where)
            add("leaked_edges", search.count(split.positives, search.own + search.opposite, []), where)
        for negatives in split.negatives:
            others = [other for other in links if other.scheme == split.scheme]
            add("false_negatives", search.count(negatives, search.own, others), where)
    return counts


def _shared_ids(snapshot: Snapshot, splits: list[Split], group: str | None, engine: Engine) -> int:
    """How many ids are in more than one of `splits`. If two bytes for each are too much, they are read again."""
    count, shared = snapshot.num_graphs if group is None else snapshot.manifest.nodes[group].count, 0
    for start, stop in spans(count if len(splits) > 1 else 0, engine.budget // 4):
        seen = np.zeros(stop - start, np.uint8)
        for split in splits:
            here, column = np.zeros(len(seen), bool), snapshot.column(split.column)
            for span in spans(len(column), engine.block_rows(8)):
                ids = np.asarray(column.rows(*span))
                here[ids[(ids >= start) & (ids < stop)] - start] = True
            seen += here
            np.minimum(seen, 2, out=seen)
        shared += int(np.count_nonzero(seen > 1))
    return shared
