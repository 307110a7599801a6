"""Which rows belong to which rank of a job."""

from gprep.format.snapshot import Snapshot
from gprep.model.names import Group


def rank_rows(snapshot: Snapshot, group: Group, rank: int, world_size: int) -> range:
    """Part `rank` of a node type, if there are as many parts as ranks. Otherwise an even slice of the group."""
    manifest = snapshot.manifest
    if isinstance(group, str) and manifest.num_parts == world_size:
        return range(*manifest.parts[group][rank : rank + 2])
    total = next(count for name, count, _ in manifest.groups() if name == group)
    return range(total * rank // world_size, total * (rank + 1) // world_size)
