"""The steps that a dataset has had, for other data. They take its vocabularies and statistics, and fit nothing."""

from typing import Any, ClassVar

from msgspec import structs

from gprep.columns.context import Context
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import Snapshot
from gprep.ingest.conform import conformed
from gprep.pipeline.sharding import Shard
from gprep.pipeline.stage import Transform
from gprep.steps.cast import Cast
from gprep.steps.csr import Csr
from gprep.steps.dedup import Dedup
from gprep.steps.like.fitted import Fitter
from gprep.steps.normalize import Normalize, scalings_reported
from gprep.steps.propagate import Propagate
from gprep.steps.reorder import Reorder

# Up to this version, duplicates kept the first value of every attribute without a rule.
_LAST_DEDUP_BY_PAIRS = 2


class _Like(Transform, frozen=True, kw_only=True):
    like: Snapshot

    def params(self) -> dict[str, Any]:
        return {"like": self.like.manifest.checksum}


class Conform(_Like, frozen=True, kw_only=True):
    """Give a dataset that was not read `--like` another that one's columns and codes."""

    name: ClassVar[str] = "conform"

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        return conformed(structs.replace(snapshot.manifest, shards=()), snapshot.column, self.like, draft, engine)


class Derive(_Like, frozen=True, kw_only=True):
    """All that `normalize`, `propagate` and `cast` have done."""

    name: ClassVar[str] = "derive"

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        if reported := scalings_reported(self.like.manifest):
            draft.report["normalize"] = reported
        fitter = Fitter(snapshot, self.like.manifest, Context(draft, engine))
        return structs.replace(fitter.derived(snapshot.manifest), shards=())


def dedups_of(manifest: Manifest) -> list[Dedup]:
    """Each `dedup` that a dataset has had, in order."""
    found = []
    for step in manifest.steps:
        if step.name == Dedup.name:
            params = dict(step.params)
            if step.version <= _LAST_DEDUP_BY_PAIRS and params["keys"] is None:
                params["reduce"] = {"*": "first"} | params["reduce"]
            found.append(Dedup.of(**params))
    return found


def steps_like(like: Snapshot, is_mirrored: bool) -> list[Transform]:
    """All its steps but `split`, `subgraph` and `partition`. If it came with each edge's reverse, as some of OGB's
    datasets do, new edges get theirs too, unless they are `is_mirrored` already."""
    manifest, dedups = like.manifest, dedups_of(like.manifest)
    needs_mirror = not is_mirrored and manifest.edges and all(edges.undirected for edges in manifest.edges)
    steps: list[Transform] = []
    if needs_mirror and not any(dedup.undirected for dedup in dedups):
        if dedups:
            dedups[0] = structs.replace(dedups[0], undirected=True)
        else:
            steps.append(Dedup(undirected=True))
    derived_at = len(steps)
    for step in manifest.steps:
        if step.name == Dedup.name:
            steps.append(dedups.pop(0))
        elif step.name == Reorder.name:
            steps.append(Reorder.of(**step.params))
        # Hops are sums in the order of the nodes, so they keep their place before or after a `reorder`.
        if step.name in (Dedup.name, Normalize.name, Propagate.name, Cast.name, Derive.name):
            derived_at = len(steps)
    if any(column.scalings or column.propagation or column.encoding.cast for column in manifest.columns()):
        steps.insert(derived_at, Derive(like=like))
    if orders := [edges.order for edges in manifest.edges if edges.order]:
        steps.append(Csr(rows=orders[0].rows))
    if manifest.shards:
        steps.append(Shard(**next(step.params for step in reversed(manifest.steps) if step.name == Shard.name)))
    return steps
