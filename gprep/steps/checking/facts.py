"""What is no fault in a dataset, but may surprise its user."""

from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.model.indexing import spans
from gprep.model.names import SIDES, Side, end_type, opposite
from gprep.steps.csr import catalogue_keys
from gprep.storage.attribute import Attribute
from gprep.storage.dataset import Dataset
from gprep.storage.edges import EdgeReader
from gprep.storage.manifest import EdgeSet


def find_facts(dataset: Dataset, engine: Engine) -> dict[str, int]:
    manifest = dataset._manifest
    labels = [attributes["label"] for attributes in dataset._attributes.values() if "label" in attributes]
    return {
        "duplicates": sum(_duplicates(dataset, edges, engine) for edges in manifest.edges),
        "self_loops": sum(_self_loops(dataset._edge_reader(edges), engine) for edges in manifest.edges),
        "isolated_nodes": sum(_isolated(dataset, name, engine) for name in manifest.nodes),
        "nan_labels": sum(_nans(label, engine) for label in labels),
    }


def _duplicates(dataset: Dataset, edges: EdgeSet, engine: Engine) -> int:
    """How many edges `dedup` would remove, given the keys that they are sorted by or else the catalogue's."""
    if not edges.count or (edges.order and edges.order.distinct):
        return 0
    from gprep.steps.sorting.job import Job
    from gprep.steps.sorting.sort import largest_graph, pieces

    reader, rows = dataset._edge_reader(edges), edges.order.rows if edges.order else "dst"
    keys = edges.order.keys if edges.order else catalogue_keys(dataset._manifest, edges)
    attributes = {key: dataset._attributes[edges.type][key] for key in keys}
    job = Job(reader, attributes, rows, largest_graph(reader, opposite(rows), engine), keys, rules={})
    return edges.count - sum(len(piece.columns) for piece in pieces(job, engine))


def _self_loops(edges: EdgeReader, engine: Engine) -> int:
    blocks = spans(edges.count if edges.type[0] == edges.type[2] else 0, engine.block_rows(8))
    return sum(engine.map(partial(_loops_in, edges), blocks))


def _loops_in(edges: EdgeReader, span: tuple[int, int]) -> int:
    return int(np.count_nonzero(np.equal(*edges.read(*span).values())))


def _isolated(dataset: Dataset, node_type: str, engine: Engine) -> int:
    """How many nodes are at neither end of any edge. If a byte for each is too much, the edges are read again."""
    readers = map(dataset._edge_reader, dataset._manifest.edges)
    ends = [(edges, [side for side in SIDES if end_type(edges.type, side) == node_type]) for edges in readers]
    jobs = [(edges, sides, span) for edges, sides in ends if sides for span in spans(edges.count, engine.block_rows(8))]
    count, isolated = dataset._manifest.nodes[node_type].count, 0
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


def _nans(labels: Attribute, engine: Engine) -> int:
    if labels.dtype.kind != "f" or labels.encoding.ragged:
        return 0
    blocks = spans(len(labels), engine.block_rows(labels.row_bytes))
    return sum(int(np.count_nonzero(np.isnan(labels[start:stop]))) for start, stop in blocks)
