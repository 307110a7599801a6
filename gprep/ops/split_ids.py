"""The check that the ids of a split or a task exist, shared by ingest and validate."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import ColumnReader
from gprep.format.manifest import ID, Column, Manifest, NodeTask
from gprep.format.snapshot import Snapshot
from gprep.format.split_fields import Ids, SplitField
from gprep.model.indexing import id_span, spans

# The Python string that names a row's node type.
_NAME_BYTES = 100


def wrong_task_ids(snapshot: Snapshot, task: NodeTask, split: str, engine: Engine) -> Iterator[tuple[int, int, str]]:
    """As `wrong_split_ids`."""
    ids = Ids(space="nodes", node_type=task.type)
    field = SplitField(scheme="", name=split, field=ID, ids=ids, column=task.splits[split][ID])
    return wrong_split_ids(field, [], snapshot.manifest, snapshot.column, engine)


def wrong_split_ids(
    field: SplitField,
    fields: Sequence[SplitField],
    manifest: Manifest,
    read: Callable[[Column], ColumnReader],
    engine: Engine,
) -> Iterator[tuple[int, int, str]]:
    """For each block with ids that do not exist: the first such row, their number, and what is wrong with it."""
    if field.ids is None or field.ids.space == "none":
        return
    column, types = read(field.column), None
    if field.column.kind != "dense" or column.dtype.kind not in "iu":
        raise DataError(f"The split {field.label} should hold ids, but holds {field.column.encoding}.")
    if field.ids.type_field and len(column):
        wanted = (field.scheme, field.name, field.ids.type_field)
        types = next((read(f.column) for f in fields if (f.scheme, f.name, f.field) == wanted), None)
        if types is None or types.encoding.kind != "string" or len(types) != len(column):
            raise DataError(f"The split {field.label} needs a node type for each row in {field.ids.type_field!r}.")
    counts = {name: nodes.count for name, nodes in manifest.nodes.items()} | {None: manifest.num_graphs}
    for start, stop in spans(len(column), engine.block_rows(column.row_bytes + _NAME_BYTES * (types is not None))):
        ids = np.asarray(column.rows(start, stop))
        names = np.array([field.ids.node_type], object) if types is None else np.asarray(types.rows(start, stop))
        limits = np.broadcast_to(np.array([counts.get(name, 0) for name in names]), len(ids))
        wrong = ((ids.T < 0) | (limits <= ids.T)).T
        if wrong.any():
            first = tuple(np.argwhere(wrong)[0])
            kind, limit = np.broadcast_to(names, len(ids))[first[0]] or "graph", int(limits[first[0]])
            problem = f"{kind} {ids[first]} does not exist; there are {limit:,} ({id_span(limit)})."
            yield start + int(first[0]), int(wrong.sum()), problem
