"""Check a dataset."""

from typing import ClassVar, Unpack

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.engine import Engine, Resources
from gprep.errors import InvalidError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.ops.checking.facts import find_facts
from gprep.ops.checking.rules import find_problems
from gprep.pipeline.produce import engine_for, open_input
from gprep.pipeline.root import Root
from gprep.pipeline.stage import Transform
from gprep.pipeline.workspace import scratch_folder


def validate(dataset: Dataset | PathLike, *, root: PathLike | None = None, **resources: Unpack[Resources]) -> Dataset:
    """Read all of a dataset, and return it if its digests, offsets, ids, order and splits are right.

    Otherwise raise an InvalidError, whose `problems` has each kind with its count and first place. The result's
    `report` gains "duplicates", "self_loops", "isolated_nodes" and "nan_labels", which are not faults.
    """
    checked = Dataset(open_input(dataset, root).path)  # Afresh, since the manifest is among what is checked.
    with scratch_folder(Root(root).state) as scratch, engine_for(resources, Resources) as engine:
        engine.scratch = scratch
        checked.report.update(_examine(snapshot_of(checked), engine))
    return checked


class Validate(Transform, frozen=True, kw_only=True):
    """The same as a stage, which stores its facts."""

    name: ClassVar[str] = "validate"

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        draft.report.update(_examine(snapshot, engine))
        return snapshot.manifest


def _examine(snapshot: Snapshot, engine: Engine) -> dict[str, int]:
    if problems := find_problems(snapshot, engine):
        raise InvalidError(str(snapshot.path), problems)
    return find_facts(snapshot, engine)
