"""Which files one rank of a job needs."""

from gprep.format.manifest import File, Manifest
from gprep.format.paths import shard_of
from gprep.format.ranks import rank_rows
from gprep.format.snapshot import Snapshot
from gprep.model.names import Group


def rank_files(snapshot: Snapshot, rank: int, world_size: int) -> list[File]:
    """The shards that have its nodes, or in a collection its graphs, and whatever is in no shard, such as splits.

    A feature store slices every type on its own, so an attribute's part in another shard may be needed too.
    """
    manifest = snapshot.manifest
    if world_size == 1 or len(manifest.shards) < 2:
        return list(manifest.all_files())
    shards = {
        group: _shards_with(manifest, group, rank_rows(snapshot, group, rank, world_size))
        for group, _, _ in manifest.groups()
    }
    leading: list[Group] = [*manifest.nodes] if manifest.num_graphs == 1 else [None]
    own = {None, *(shard for group in leading for shard in shards[group])}
    sliced = {
        part
        for group, _, columns in manifest.groups()
        for column in columns.values()
        for array in column.arrays.values()
        for part in array.parts
        if shard_of(part.path) in shards[group]
    }
    return [file for file in manifest.all_files() if shard_of(file.path) in own or file in sliced]


def _shards_with(manifest: Manifest, group: Group, rows: range) -> set[int]:
    if group is None:
        spans = [shard.graphs for shard in manifest.shards]
    elif isinstance(group, str):
        spans = [shard.nodes[group] for shard in manifest.shards]
    else:
        index = [edges.type for edges in manifest.edges].index(group)
        spans = [shard.edges[index] for shard in manifest.shards]
    return {number for number, (start, stop) in enumerate(spans) if max(start, rows.start) < min(stop, rows.stop)}
