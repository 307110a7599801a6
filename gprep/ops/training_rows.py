"""Which rows a model may learn from, by the default scheme's training split and by the tasks' times."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader, find_owners
from gprep.format.manifest import Manifest, NodeTask, Span
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import row_ids, spans
from gprep.model.names import SIDES, Group, Side, end_type
from gprep.model.splits import PARTS, TRAIN
from gprep.model.times import TIME, is_late, lacks_time
from gprep.ops.choosing import require_one_number, title
from gprep.ops.rows import read_blocks


def training_rows(snapshot: Snapshot, group: Group, engine: Engine) -> Callable[[Span], np.ndarray] | None:
    """What gives a mask for any range of the group's rows. None if the split holds none of them out.

    A node or edge of a training graph is a training row, and so is an edge with no end outside the training nodes.
    After a split of edges by time, a node from the first cut on is none.
    """
    manifest = snapshot.manifest
    if (graphs := _mask(snapshot, None, engine)) is not None:
        if group is None:
            return partial(_slice, graphs)
        rows = manifest.nodes[group] if isinstance(group, str) else manifest.edge_set(group)
        return partial(_in_graphs, graphs, snapshot.reader(rows.ptr), rows.count)
    if isinstance(group, tuple):
        masks = {side: mask for side in SIDES if (mask := _mask(snapshot, end_type(group, side), engine)) is not None}
        edges = snapshot.edges(manifest.edge_set(group))
        return partial(_between, masks, edges) if masks else None
    nodes = _mask(snapshot, group, engine)
    in_split = None if nodes is None else partial(_slice, nodes)
    if manifest.history and group is not None and manifest.history.time in snapshot.columns[group]:
        return partial(_early, snapshot.columns[group][manifest.history.time], manifest.history.since, in_split)
    return in_split


def fitted_rows(snapshot: Snapshot, group: Group, engine: Engine) -> Callable[[Span], np.ndarray] | None:
    """The `training_rows` that every task's training times can see."""
    tests = [training_rows(snapshot, group, engine), _seen_rows(snapshot, group, engine)]
    return partial(_all, [test for test in tests if test]) if any(tests) else None


def is_held_out_by_time(manifest: Manifest) -> bool:
    """Whether some task's times keep rows out of `fitted_rows`."""
    has_times = any(TIME in columns for group, _, columns in manifest.groups() if group is not None)
    return has_times and any(not task.splits.keys().isdisjoint(PARTS) for task in manifest.tasks.values())


def _seen_rows(snapshot: Snapshot, group: Group, engine: Engine) -> Callable[[Span], np.ndarray] | None:
    """As in sampling, a node with no time has always been there, and an edge with none is never seen."""
    limits = [_limit(snapshot, task, engine) for task in snapshot.manifest.tasks.values()]
    limit = min((each for each in limits if each is not None), default=None)
    if limit is None or group is None:
        return None
    edges = snapshot.manifest.edge_set(group) if isinstance(group, tuple) else None
    if (times := _times(snapshot, group)) is not None and not (edges and edges.static):
        return partial(_seen, times, limit, edges is None)
    masks = {}
    for side in SIDES if edges else ():
        if edges and (times := _times(snapshot, end_type(edges.type, side))) is not None:
            engine.require_memory(4 * len(times), f"Marking the training times among {len(times):,} rows")
            blocks = spans(len(times), engine.block_rows(8)) or [(0, 0)]
            masks[side] = np.concatenate([_seen(times, limit, True, span) for span in blocks])
    return partial(_between, masks, snapshot.edges(edges)) if edges and masks else None


def _limit(snapshot: Snapshot, task: NodeTask, engine: Engine) -> tuple[int, bool] | None:
    """The latest time of training, and whether that time itself is seen. Without training, the first held-out time."""
    train = TRAIN in task.splits
    columns = [task.splits[name][TIME] for name in ([TRAIN] if train else PARTS) if name in task.splits]
    blocks = (block.arrays["values"] for column in columns for block in read_blocks(snapshot.column(column), engine))
    extremes = [int(times.max() if train else times.min()) for times in blocks]
    if not extremes:
        return None
    time = max(extremes) if train else min(extremes)
    return time if task.until is None else min(time, task.until), task.inclusive


def _times(snapshot: Snapshot, group: Group) -> ColumnReader | None:
    times = snapshot.columns[group].get(TIME)
    if times is not None:
        require_one_number(times, title(group, TIME), "what a task's times are compared with")
    return times


def _seen(times: ColumnReader, limit: tuple[int, bool], untimed: bool, span: Span) -> np.ndarray:
    values, (time, inclusive) = np.asarray(times.rows(*span)).reshape(-1), limit
    return np.where(lacks_time(values), untimed, values <= time if inclusive else values < time)


def _all(tests: list[Callable[[Span], np.ndarray]], span: Span) -> np.ndarray:
    return np.logical_and.reduce([test(span) for test in tests])


def _mask(snapshot: Snapshot, group: str | None, engine: Engine) -> np.ndarray | None:
    """Without a training split, the rows that count are those in neither of the held-out ones."""
    scheme = snapshot.manifest.default_scheme()
    train = TRAIN in scheme
    counting = [scheme[TRAIN]] if train else [scheme[name] for name in PARTS if name in scheme]
    if not (columns := [ids for split in counting if (ids := split.members(group)) is not None]):
        return None
    count = snapshot.num_graphs if group is None else snapshot.manifest.nodes[group].count
    engine.require_memory(2 * count, f"Marking the training split among {count:,} rows")
    mask = np.full(count, not train)
    for reader in map(snapshot.column, columns):
        for span in spans(len(reader), engine.block_rows(8)):
            mask[row_ids(reader.rows(*span), count)] = train
    return mask


def _slice(mask: np.ndarray, span: Span) -> np.ndarray:
    return mask[slice(*span)]


def _early(times: ColumnReader, since: float, in_split: Callable[[Span], np.ndarray] | None, span: Span) -> np.ndarray:
    early = ~is_late(np.asarray(times.rows(*span)).reshape(-1), since)
    return early if in_split is None else early & in_split(span)


def _in_graphs(graphs: np.ndarray, ptr: ArrayReader, count: int, span: Span) -> np.ndarray:
    return graphs[find_owners(ptr, *span, count)]


def _between(masks: dict[Side, np.ndarray], edges: EdgeReader, span: Span) -> np.ndarray:
    ends = edges.read(*span, list(masks))
    return np.logical_and.reduce([mask[ends[side]] for side, mask in masks.items()])
