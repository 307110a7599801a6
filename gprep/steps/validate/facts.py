"""What is no fault in a dataset, but may surprise its user."""

from dataclasses import replace
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader
from gprep.format.manifest import EdgeSet
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.names import ORIGINAL_ID, SIDES, Side, end_type
from gprep.ops.choosing import holds_numbers, other_attributes, title, width_of
from gprep.ops.labels import LABEL
from gprep.ops.statistics import constant_columns, find_ranges
from gprep.progress import log
from gprep.steps.validate.leaks import find_leaks
from gprep.units import counted


def find_facts(snapshot: Snapshot, engine: Engine) -> dict[str, int]:
    manifest = snapshot.manifest
    labels = [attributes["label"] for attributes in snapshot.columns.values() if "label" in attributes]
    labels += [snapshot.column(c) for task in manifest.tasks.values() for _, name, c in task.columns() if name == LABEL]
    return {
        "duplicates": sum(_duplicates(snapshot, edges, engine) for edges in manifest.edges),
        "self_loops": sum(_self_loops(snapshot.edges(edges), engine) for edges in manifest.edges),
        "isolated_nodes": sum(_isolated(snapshot, name, engine) for name in manifest.nodes),
        "nan_labels": sum(_nans(label, engine) for label in labels),
        **_feature_facts(snapshot, engine),
        **find_leaks(snapshot, engine),
    }


def _feature_facts(snapshot: Snapshot, engine: Engine) -> dict[str, int]:
    nonfinite = constant = 0
    for group, columns in snapshot.columns.items():
        for name, column in columns.items():
            is_feature = name == "feat" or width_of(column) > 1
            if name == LABEL or not holds_numbers(column) or not (is_feature or column.dtype.kind == "f"):
                continue
            if (ranges := find_ranges(column, engine)) is None:
                continue
            nonfinite += ranges.nonfinite
            if ranges.nonfinite:
                log.info("The %s: %s", title(group, name), counted(ranges.nonfinite, "NaN or infinite value"))
            if is_feature and len(same := constant_columns(column, ranges)):
                constant += len(same)
                log.info("The %s: %s, first %d", title(group, name), counted(len(same), "constant column"), same[0])
    return {"nonfinite_features": nonfinite, "constant_columns": constant}


def _duplicates(snapshot: Snapshot, edges: EdgeSet, engine: Engine) -> int:
    """How many edges `dedup` would remove: those that agree with an earlier one in every attribute."""
    if not edges.count or (edges.order and edges.order.distinct and ORIGINAL_ID not in edges.order.keys):
        return 0
    from gprep.ops.sorting.job import Job
    from gprep.ops.sorting.sort import count_distinct

    # Attributes are moved only if some edges are parallel.
    job, compared = Job.of(snapshot, edges, rules={}, keys=(), attributes={}), other_attributes(edges, ())
    distinct = count_distinct(job, engine)
    if compared and distinct < edges.count:
        attributes = {name: snapshot.columns[edges.type][name] for name in compared}
        distinct = count_distinct(replace(job, attributes=attributes, compared=compared), engine)
    return edges.count - distinct


def _self_loops(edges: EdgeReader, engine: Engine) -> int:
    blocks = spans(edges.count if edges.type[0] == edges.type[2] else 0, engine.block_rows(8))
    return sum(engine.map(partial(_loops_in, edges), blocks))


def _loops_in(edges: EdgeReader, span: tuple[int, int]) -> int:
    return int(np.count_nonzero(np.equal(*edges.read(*span).values())))


def _isolated(snapshot: Snapshot, node_type: str, engine: Engine) -> int:
    """How many nodes are at neither end of any edge. If a byte for each is too much, the edges are read again."""
    readers = map(snapshot.edges, snapshot.manifest.edges)
    ends = [(edges, [side for side in SIDES if end_type(edges.type, side) == node_type]) for edges in readers]
    jobs = [(edges, sides, span) for edges, sides in ends if sides for span in spans(edges.count, engine.block_rows(8))]
    count, isolated = snapshot.manifest.nodes[node_type].count, 0
    for start, stop in spans(count, engine.budget // 2):
        touched = np.zeros(stop - start, bool)
        list(engine.map(partial(_touch, touched, start, len(touched) == count), jobs, local=True))
        isolated += len(touched) - int(np.count_nonzero(touched))
    return isolated


def _touch(touched: np.ndarray, first: int, whole: bool, job: tuple[EdgeReader, list[Side], tuple[int, int]]) -> None:
    edges, sides, span = job
    ends = edges.read(*span)
    for ids in (ends[side] for side in sides):
        touched[ids if whole else ids[(ids >= first) & (ids < first + len(touched))] - first] = True


def _nans(labels: ColumnReader, engine: Engine) -> int:
    if labels.dtype.kind != "f" or labels.encoding.ragged:
        return 0
    blocks = spans(len(labels), engine.block_rows(labels.row_bytes))
    return sum(int(np.count_nonzero(np.isnan(labels.rows(start, stop)))) for start, stop in blocks)
