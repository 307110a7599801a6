"""What takes reading a whole dataset: degrees, components, classes, homophily and ranges, as plain values."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.snapshot import Snapshot
from gprep.inventory.classes import class_balance, find_classes, homophily
from gprep.inventory.describe import degree_histogram, degrees_at
from gprep.model.names import ORIGINAL_ID, Side, describe
from gprep.model.times import iso_dates
from gprep.ops.choosing import holds_numbers
from gprep.ops.labels import LABEL
from gprep.ops.statistics import constant_columns, find_ranges
from gprep.steps.subgraph.reach import components

# A node's degree and its class. Components are found apart, and take no more.
_BYTES_PER_NODE = 12
_DIRECTIONS: dict[str, Side] = {"in": "dst", "out": "src"}

_MAX_LISTED = 100_000


def dataset_stats(snapshot: Snapshot, engine: Engine) -> dict[str, Any]:
    engine.require_memory(_BYTES_PER_NODE * snapshot.num_nodes, f"Describing {snapshot.num_nodes:,} nodes")
    stats: dict[str, Any] = {"degrees": list(_degrees(snapshot)), "components": _components(snapshot, engine)}
    stats |= {"classes": [], "homophily": [], "ranges": list(_ranges(snapshot, engine))}
    for group in (*snapshot.node_types, None):
        labels = snapshot.columns[group].get(LABEL)
        if labels is None or (classes := find_classes(labels, engine)) is None:
            continue
        splits = class_balance(snapshot, group, classes, engine)
        stats["classes"].append({"of": describe(group), "names": classes.names, "splits": splits})
        for edges in (edges for edges in snapshot.manifest.edges if edges.type[::2] == (group, group)):
            share = homophily(snapshot.edges(edges), classes, engine)
            stats["homophily"].append({"type": describe(edges.type), "homophily": share})
    return stats


def _degrees(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    for edges in map(snapshot.edges, snapshot.manifest.edges):
        for direction, side in _DIRECTIONS.items():
            if edges.sizes[side]:
                yield {"type": describe(edges.type), "direction": direction, **_spread(degrees_at(edges, side))}


def _spread(degrees: np.ndarray) -> dict[str, Any]:
    return {
        "min": int(degrees.min()),
        "median": float(np.median(degrees, overwrite_input=True)),
        "mean": float(degrees.mean()),
        "max": int(degrees.max()),
        "histogram": degree_histogram(degrees),
    }


def _components(snapshot: Snapshot, engine: Engine) -> dict[str, Any]:
    sizes = components(snapshot, engine)[1]
    sizes = sizes[sizes > 0]
    return {
        "count": len(sizes),
        "largest": int(sizes.max(initial=0)),
        "single_nodes": int(np.count_nonzero(sizes == 1)),
        "histogram": [
            {"min": b["min"], "max": b["max"], "components": b["nodes"]} for b in degree_histogram(sizes)[1:]
        ],
    }


def _ranges(snapshot: Snapshot, engine: Engine) -> Iterator[dict[str, Any]]:
    """`low` and `high` are those of the first columns. A value that does not exist is None.

    For dates, `dates` has `min` and `max` as text.
    """
    for group, columns in snapshot.columns.items():
        for name, column in columns.items():
            if name == ORIGINAL_ID or not holds_numbers(column) or (ranges := find_ranges(column, engine)) is None:
                continue
            has_values = ranges.low <= ranges.high
            listed = slice(_MAX_LISTED)
            low, high = (np.ma.array(ends[listed], mask=~has_values[listed]).tolist() for ends in ranges[:2])
            found: dict[str, Any] = {
                "of": describe(group),
                "name": name,
                "min": ranges.low[has_values].min().item() if has_values.any() else None,
                "max": ranges.high[has_values].max().item() if has_values.any() else None,
                "nonfinite": ranges.nonfinite,
                "constant_columns": len(constant_columns(column, ranges)),
                "low": low,
                "high": high,
            }
            if column.encoding.time == "dates" and has_values.any():
                found["dates"] = iso_dates(np.array([found["min"], found["max"]], np.int64)).tolist()
            yield found
