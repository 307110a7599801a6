"""Check a dataset."""

from typing import ClassVar, Unpack

from gprep.engine.engine import Engine, Resources
from gprep.errors import InvalidError
from gprep.steps.checking.facts import find_facts
from gprep.steps.checking.rules import find_problems
from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.draft import Draft
from gprep.storage.manifest import Manifest
from gprep.storage.pipeline import engine_for, open_input
from gprep.storage.root import Root
from gprep.storage.stage import Transform
from gprep.storage.workspace import scratch_folder


def validate(dataset: Dataset | PathLike, *, root: PathLike | None = None, **resources: Unpack[Resources]) -> Dataset:
    """Read all of a dataset, and return it if its digests, offsets, ids, order and splits are right.

    Otherwise raise an InvalidError, whose `problems` has each kind with its count and first place. The result's
    `report` gains "duplicates", "self_loops", "isolated_nodes" and "nan_labels", which are not faults.
    """
    checked = Dataset(open_input(dataset, root))
    with scratch_folder(Root(root).state) as scratch, engine_for(resources, Resources) as engine:
        engine.scratch = scratch
        checked.report.update(_examine(checked, engine))
    return checked


class Validate(Transform, frozen=True, kw_only=True):
    """The same as a stage, which stores its facts."""

    name: ClassVar[str] = "validate"

    def apply(self, dataset: Dataset, draft: Draft, engine: Engine) -> Manifest:
        draft.report.update(_examine(dataset, engine))
        return dataset._manifest


def _examine(dataset: Dataset, engine: Engine) -> dict[str, int]:
    if problems := find_problems(dataset, engine):
        raise InvalidError(str(dataset.path), problems)
    return find_facts(dataset, engine)
