"""What is checked and counted in a dataset's tasks."""

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import Problem
from gprep.format.manifest import ID, NodeTask
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import ceil_div, spans
from gprep.model.times import TIME, lacks_time
from gprep.ops.split_ids import wrong_task_ids

# A row's id, time and split, and the copies of them that sorting makes.
_ROW_BYTES = 96


def task_problems(snapshot: Snapshot, name: str, engine: Engine) -> list[Problem]:
    task, problems = snapshot.manifest.tasks[name], []
    for split, rows in task.splits.items():
        for row, count, why in wrong_task_ids(snapshot, task, split, engine):
            problems.append(Problem("task ids out of range", count, f"{name}/{split}, row {row}: {why}"))
        times = snapshot.column(rows[TIME])
        for start, stop in spans(len(times), engine.block_rows(8)):
            if (missing := np.flatnonzero(lacks_time(np.asarray(times.rows(start, stop))))).size:
                where = f"{name}/{split}, row {start + missing[0]}"
                problems.append(Problem("task rows without a time", len(missing), where))
    return problems


def shared_rows(snapshot: Snapshot, task: NodeTask, engine: Engine) -> int:
    """How many pairs of a node and a time are in more than one split. The nodes take turns if memory is short."""
    total = sum(rows[ID].shape[0] for rows in task.splits.values())
    turns, shared = ceil_div(total * _ROW_BYTES, engine.budget), 0
    for turn in range(turns if len(task.splits) > 1 else 0):
        found = [np.empty((3, 0), np.int64)]
        for number, rows in enumerate(task.splits.values()):
            ids, times = snapshot.column(rows[ID]), snapshot.column(rows[TIME])
            for start, stop in spans(len(ids), engine.block_rows(_ROW_BYTES)):
                block = np.stack([np.full(stop - start, number), times[start:stop], ids[start:stop]])
                found.append(block[:, block[2] % turns == turn])
        ordered = np.hstack(found)
        ordered = ordered[:, np.lexsort(ordered)]
        changes = np.diff(ordered) != 0
        is_new_pair = changes[1] | changes[2]
        shared += len(np.unique(np.cumsum(is_new_pair)[changes[0] & ~is_new_pair]))
    return shared
