"""Which rows belong to which rank of a job."""

from gprep.format.snapshot import Snapshot
from gprep.model.names import Group


def follows_parts(snapshot: Snapshot, world_size: int) -> bool:
    """Whether each rank gets whole parts: part `rank`, or as many consecutive ones as every other rank."""
    return bool(snapshot.manifest.parts) and snapshot.manifest.num_parts % world_size == 0


def rank_rows(snapshot: Snapshot, group: Group, rank: int, world_size: int) -> range:
    """The nodes of the rank's parts, or the edges of their shards. Without such parts, an even slice of the group."""
    manifest = snapshot.manifest
    if follows_parts(snapshot, world_size):
        first, stop = (manifest.num_parts // world_size * each for each in (rank, rank + 1))
        if isinstance(group, str):
            return range(manifest.parts[group][first], manifest.parts[group][stop])
        if group is not None and len(manifest.shards) == manifest.num_parts:
            at = snapshot.edge_types.index(group)
            return range(manifest.shards[first].edges[at][0], manifest.shards[stop - 1].edges[at][1])
    total = next(count for name, count, _ in manifest.groups() if name == group)
    return range(total * rank // world_size, total * (rank + 1) // world_size)
