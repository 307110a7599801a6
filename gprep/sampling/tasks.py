"""A task's rows as seeds, and what their batches must not show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gprep.dataset.attribute import Attribute
from gprep.errors import UsageError, unknown
from gprep.format.manifest import ID, Manifest, NodeTask
from gprep.format.snapshot import Snapshot
from gprep.model.names import Group
from gprep.model.subgraph import Subgraph
from gprep.model.times import TIME
from gprep.ops.choosing import Key, title
from gprep.ops.labels import LABEL


class TaskSeeds:
    """One split of a task. It pickles as paths."""

    def __init__(self, snapshot: Snapshot, name: str, split: Any) -> None:
        tasks = snapshot.manifest.tasks
        if not tasks:
            raise UsageError(f"{snapshot.name} has no tasks. Add one with `gprep attach --task`.")
        if not isinstance(name, str) or name not in tasks:
            raise unknown("task", name, tasks)
        self.name, self.record = name, tasks[name]
        if not isinstance(split, str):
            raise UsageError(f"Name a split of the task {name!r}: {', '.join(self.record.splits)}.")
        if split not in self.record.splits:
            raise unknown("split", split, self.record.splits)
        self._rows = {key: Attribute(snapshot.column(column)) for key, column in self.record.splits[split].items()}
        self._manifest, self._zeroed = snapshot.manifest, dict[tuple[str, str], list[int]]()

    @property
    def nodes(self) -> tuple[str, Any]:
        return self.record.type, self._rows[ID].load()

    @property
    def times(self) -> Attribute:
        return self._rows[TIME]

    def shown(self, keys: Sequence[Key], asked: bool) -> list[Key]:
        """The attributes that give nothing away. If the user `asked` for them by name, all must be such."""
        shown = []
        for group, name in keys:
            reason = _objection(self._manifest, self.record, group, name)
            if reason and asked:
                raise UsageError(f"The task {self.name!r} must not see the {title(group, name)}: {reason}.")
            if reason:
                continue
            shown.append((group, name))
            if isinstance(group, str) and (places := _removed_places(self._manifest, self.record, group, name)):
                if any(each.method != "standard" for each in self._manifest.nodes[group].attributes[name].scalings):
                    raise UsageError(
                        f"The task {self.name!r} removes columns of the {title(group, name)}, but the others were "
                        "scaled by a norm that includes them. Normalize with the method standard instead."
                    )
                self._zeroed[group, name] = places
        return shown

    def label(self, batch: Subgraph, positions: np.ndarray, array: Any) -> None:
        """Give the seeds the times and labels of their rows. `array` makes the batch's kind of array."""
        seeds = batch._nodes[self.record.type]
        seeds.seed_time = array(self._rows[TIME][positions])
        if LABEL in self._rows:
            seeds.seed_label = array(self._rows[LABEL][positions])

    def hide_columns(self, batch: Subgraph) -> None:
        """Removed columns are zeros, so that the others keep the places that `attribute.columns` gives them."""
        for (node_type, name), places in self._zeroed.items():
            batch._nodes[node_type].node[name][:, places] = 0


def _removed_places(manifest: Manifest, task: NodeTask, node_type: str, name: str) -> list[int]:
    column = manifest.nodes[node_type].attributes.get(name)  # A store may have further attributes of its own.
    features = column.columns if column else ()
    return [place for place, feature in enumerate(features) if (node_type, str(feature.source)) in task.remove_columns]


def _objection(manifest: Manifest, task: NodeTask, group: Group, name: str) -> str | None:
    if not isinstance(group, str):
        return None
    if (group, name) in task.remove_columns:
        return "it is among its remove_columns"
    attributes = manifest.nodes[group].attributes
    how = attributes[name].propagation if name in attributes else None
    if how is None:
        return None
    edges = manifest.edge_set(how.edge_type)
    if not edges.static and (TIME in edges.attributes or TIME in attributes):
        return "it was propagated along the edges of all times, later ones included"
    if _removed_places(manifest, task, group, how.source) or _objection(manifest, task, group, how.source):
        return f"it was propagated from {how.source!r}, which the task does not see whole"
    return None
