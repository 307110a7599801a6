"""Check a dataset."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Unpack

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.engine import Engine, Resources
from gprep.engine.release import releasing
from gprep.errors import NEXT_LINE, InvalidError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.options import Option
from gprep.pipeline.produce import engine_for, open_input
from gprep.pipeline.root import Root
from gprep.pipeline.stage import Transform
from gprep.pipeline.workspace import scratch_folder
from gprep.spelling import public
from gprep.steps.validate.facts import find_facts
from gprep.steps.validate.findings import FINDINGS, chosen_findings, fail_on_findings
from gprep.steps.validate.rules import find_problems


@public
@releasing()
def validate(
    dataset: Dataset | PathLike,
    *,
    fail_on: str | Sequence[str] = (),
    root: PathLike | None = None,
    **resources: Unpack[Resources],
) -> Dataset:
    """Read all of a dataset, and return it if its digests, offsets, ids, order and splits are right.

    Otherwise raise an InvalidError, whose `problems` has each kind with its count and first place. The result's
    `report` gains "duplicates", "self_loops", "isolated_nodes", "nan_labels", "nonfinite_features", "constant_columns",
    "overlapping_ids", "leaked_edges" and "false_negatives". These are no faults, but any that `fail_on` names raises a
    DataError; "leaks" names the last three, and "all" every one.
    """
    gate = chosen_findings(fail_on)
    checked = Dataset(open_input(dataset, root).path)  # Afresh, since the manifest is among what is checked.
    with scratch_folder(Root(root).state) as scratch, engine_for(resources, Resources) as engine:
        engine.scratch = scratch
        checked.report.update(_examine(snapshot_of(checked), gate, engine))
    return checked


class Validate(Transform, frozen=True, kw_only=True):
    """The same as a step of a recipe, which stores its facts. The function and the command publish nothing."""

    name: ClassVar[str] = "validate"
    version: ClassVar[int] = 3
    keeps_nodes: ClassVar[bool] = True
    only_checks: ClassVar[bool] = True

    fail_on: Annotated[
        str | Sequence[str],
        Option(
            f"Exit 1 if any is found: {', '.join(FINDINGS).replace('_', '-')}; leaks for the last three; or all.",
            "FINDING,...",
            repeat=True,
            convert=chosen_findings,
        ),
    ] = ()

    def params(self) -> dict[str, Any]:
        return {"fail_on": gate} if (gate := chosen_findings(self.fail_on)) else {}

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        draft.report.update(_examine(snapshot, chosen_findings(self.fail_on), engine))
        return snapshot.manifest


def _examine(snapshot: Snapshot, gate: tuple[str, ...], engine: Engine) -> dict[str, int]:
    if problems := find_problems(snapshot, engine):
        lines = [f"{kind}: {count:,}. First: {first}" for kind, count, first in problems]
        advice = "Rebuild it: run each step that made it with --force."
        raise InvalidError(NEXT_LINE.join([f"{snapshot.path} is not valid.", *lines, advice]), problems)
    facts = find_facts(snapshot, engine)
    fail_on_findings(snapshot.name, facts, gate)
    return facts
