"""A dataset's tasks, as users see them."""

import numpy as np

from gprep.dataset.attribute import Attribute
from gprep.format.manifest import NodeTask
from gprep.format.snapshot import Snapshot
from gprep.model.names import Named


class TaskRows(Named[str, np.ndarray]):
    what = "array"


class Task(Named[str, TaskRows]):
    """The rows of each split: int64 `id` and `time`, and `label` if the split has labels.

    The ids are positions among the nodes of `type`. `classes` names the codes of the labels, if they were text.
    """

    what = "split"

    def __init__(self, snapshot: Snapshot, record: NodeTask) -> None:
        for split, rows in record.splits.items():
            arrays = {name: np.asarray(Attribute(snapshot.column(column)).load()) for name, column in rows.items()}
            self[split] = TaskRows(arrays)
        self.type, self.classes = record.type, list(record.classes) or None
        self.inclusive, self.until = record.inclusive, record.until
        self.remove_columns = list(record.remove_columns)


class Tasks(Named[str, Task]):
    what = "task"
