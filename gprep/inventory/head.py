"""A dataset's first rows as plain values, with original ids, dates and the names of categories."""

from typing import Any

import numpy as np

from gprep.format.column import ColumnReader
from gprep.format.edges import find_owners
from gprep.format.manifest import EdgeSet, NodeSet
from gprep.format.snapshot import Snapshot
from gprep.model.names import ORIGINAL_ID, Group, describe, end_type
from gprep.model.sparse import Sparse
from gprep.model.times import iso_dates, lacks_time
from gprep.model.values import Values


def first_rows(snapshot: Snapshot, limit: int) -> list[dict[str, Any]]:
    """A table for each node type, each edge type and, if they have attributes, the graphs."""
    manifest, tables = snapshot.manifest, []
    for name, nodes in manifest.nodes.items():
        count = min(limit, nodes.count)
        keys = _graphs(snapshot, nodes, count) | {"id": _original(snapshot, name, np.arange(count))}
        tables.append(_table(snapshot, name, nodes.count, keys))
    for edges in manifest.edges:
        count = min(limit, edges.count)
        ends = snapshot.edges(edges).read(0, count)
        keys = _graphs(snapshot, edges, count)
        keys |= {side: _original(snapshot, end_type(edges.type, side), ids) for side, ids in ends.items()}
        tables.append(_table(snapshot, edges.type, edges.count, keys))
    if manifest.graph:
        tables.append(
            _table(snapshot, None, snapshot.num_graphs, {"graph": list(range(min(limit, snapshot.num_graphs)))})
        )
    return tables


def _table(snapshot: Snapshot, group: Group, total: int, keys: dict[str, list[Any]]) -> dict[str, Any]:
    count, columns = len(next(iter(keys.values()))), list(keys.items())
    for name, column in snapshot.columns[group].items():
        if name != ORIGINAL_ID or not isinstance(group, str):
            columns.append((name, _plain(column, column.rows(0, count))))
    rows = [list(row) for row in zip(*(values for _, values in columns), strict=True)]
    return {"type": describe(group), "count": total, "columns": [name for name, _ in columns], "rows": rows}


def _graphs(snapshot: Snapshot, rows: NodeSet | EdgeSet, count: int) -> dict[str, list[Any]]:
    if snapshot.num_graphs == 1:
        return {}
    return {"graph": find_owners(snapshot.reader(rows.ptr), 0, count, rows.count).tolist()}


def _original(snapshot: Snapshot, node_type: str, ids: np.ndarray) -> list[Any]:
    column = snapshot.columns[node_type].get(ORIGINAL_ID)
    return ids.tolist() if column is None or not len(ids) else _plain(column, column.rows_at(ids))


def _plain(column: ColumnReader, values: Values) -> list[Any]:
    """A sparse row is a mapping from its places to its values, and a date is text. What is missing is None."""
    if isinstance(values, Sparse):
        rows: list[dict[str, Any]] = [{} for _ in range(len(values))]
        for (row, *place), value in zip(values.coords.T.tolist(), values.data.tolist(), strict=True):
            rows[row][",".join(map(str, place or [0]))] = value
        return rows
    if categories := column.encoding.categories:
        codes, places = np.unique(values, return_inverse=True)
        names = np.array([None if code < 0 else categories[code] for code in codes.tolist()], object)
        return names[places.reshape(values.shape)].tolist()
    if column.encoding.time and values.dtype == np.int64:
        shown = iso_dates(values) if column.encoding.time == "dates" else values
        return np.ma.array(shown, mask=lacks_time(values)).tolist()
    return values.tolist()
