"""OGB's evaluator for a task."""

from typing import Any

from gprep.format.manifest import Task
from gprep.optional import import_ogb, require

_LARGE_SCALE = {"mag240m": "MAG240MEvaluator", "wikikg90mv2": "WikiKG90Mv2Evaluator", "pcqm4mv2": "PCQM4Mv2Evaluator"}


def evaluator_of(task: Task) -> Any:
    if task.name not in _LARGE_SCALE:
        return import_ogb(f"ogb.{task.level}proppred").Evaluator(task.name)
    if task.name == "pcqm4mv2":
        require("rdkit", "rdkit")  # OGB's module cannot be imported without it.
    return getattr(import_ogb(f"ogb.lsc.{task.name}"), _LARGE_SCALE[task.name])()
