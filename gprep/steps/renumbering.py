"""Choosing new node ids, and rewriting everything that depends on the old ones."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import DamagedError
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import ORIGINAL_ID, SIDES, end_type
from gprep.model.packed import Encoding, pack
from gprep.steps.communities import communities
from gprep.steps.csr import sort_edges
from gprep.steps.sorting.buckets import sorted_pieces
from gprep.steps.sorting.job import Block
from gprep.steps.split_ids import id_blocks, wrong_split_ids
from gprep.storage.attribute import Attribute
from gprep.storage.dataset import Dataset
from gprep.storage.draft import Draft
from gprep.storage.edges import EdgeReader
from gprep.storage.folder import Folder
from gprep.storage.manifest import Column, EdgeSet, Manifest, NodeSet, Split
from gprep.storage.reader import ArrayReader
from gprep.storage.writer import ColumnWriter


@dataclass(frozen=True)
class Numbering:
    """One node type's old id for each new one, and the reverse. On disk, where a cluster's tasks find them."""

    old_ids: ArrayReader
    new_ids: ArrayReader


def new_orders(dataset: Dataset, by_community: bool, draft: Draft, engine: Engine) -> dict[str, Numbering]:
    """Nodes by falling degree, within their community if asked."""
    manifest, aside = dataset._manifest, Draft(draft.scratch / "aside", draft.scratch)
    counts = {name: nodes.count for name, nodes in manifest.nodes.items()}
    degrees = {name: np.zeros(count, np.int64) for name, count in counts.items()}
    for edges in map(dataset._edge_reader, manifest.edges):
        for side in SIDES:
            edges.count_ends(side, degrees[end_type(edges.type, side)])
    labels = {}
    if by_community:
        labels = communities(counts, [_as_csr(dataset, edges, aside, engine) for edges in manifest.edges], engine)
    numberings = {}
    for name, count in counts.items():
        degree = degrees.pop(name)
        order = np.lexsort([np.negative(degree, out=degree), *([labels[name]] if labels else [])])
        degree[order] = np.arange(count)
        writers = [aside.array(name, role, index_dtype(count)) for role in ("old", "new")]
        for writer, ids in zip(writers, (order, degree), strict=True):
            writer.append(ids)
        numberings[name] = Numbering(*(aside.reader(writer.close()) for writer in writers))
    return numberings


def renumber(dataset: Dataset, numberings: dict[str, Numbering], draft: Draft, engine: Engine) -> Manifest:
    manifest = dataset._manifest
    nodes = {name: _nodes(dataset, name, numberings[name], draft, engine) for name in manifest.nodes}
    edges = []
    for old in manifest.edges:
        new_ids = {side: numberings[end_type(old.type, side)].new_ids for side in SIDES}
        edges.append(sort_edges(dataset, old, old.order.rows if old.order else "dst", draft, engine, new_ids))
    splits = tuple(_split(dataset, split, numberings, draft, engine) for split in manifest.splits)
    return structs.replace(manifest, nodes=nodes, edges=tuple(edges), splits=splits, shards=())


def _as_csr(dataset: Dataset, edges: EdgeSet, aside: Draft, engine: Engine) -> EdgeReader:
    if edges.order:
        return dataset._edge_reader(edges)
    reader = EdgeReader(Folder(aside.folder), dataset._manifest, sort_edges(dataset, edges, "dst", aside, engine))
    reader.node_ptr = dataset._edge_reader(edges).node_ptr
    return reader


def _nodes(dataset: Dataset, name: str, numbering: Numbering, draft: Draft, engine: Engine) -> NodeSet:
    columns = {
        attribute: _moved(values, numbering.new_ids, draft.column(name, attribute, values.encoding), engine)
        for attribute, values in dataset._attributes[name].items()
    }
    if ORIGINAL_ID not in columns:
        writer = draft.column(name, ORIGINAL_ID, Encoding("dense", "int64"))
        for span in spans(len(numbering.old_ids), engine.block_rows(8)):
            writer.append(pack(numbering.old_ids.read(*span)))
        columns[ORIGINAL_ID] = writer.close()
    return structs.replace(dataset._manifest.nodes[name], attributes=columns)


def _moved(values: Attribute, new_ids: ArrayReader, writer: ColumnWriter, engine: Engine) -> Column:
    """Sort the rows by their new ids. A gather would have to map, and so hold, the whole attribute."""
    count, capacity = len(values), 2 * engine.block_rows(values.row_bytes + 32)
    blocks = [partial(_keyed, values, new_ids, *span) for span in spans(count, capacity)]
    for piece in engine.map(operator.call, sorted_pieces(blocks, count, count.bit_length(), 0, capacity, engine)):
        writer.append(piece.attributes[""])
    return writer.close()


def _keyed(values: Attribute, new_ids: ArrayReader, start: int, stop: int) -> Block:
    return Block(new_ids.read(start, stop).astype(np.uint64), {"": values.read(start, stop)})


def _split(dataset: Dataset, split: Split, numberings: dict[str, Numbering], draft: Draft, engine: Engine) -> Split:
    if split.ids is None or split.ids.space != "nodes":
        return split
    manifest = dataset._manifest
    for row, _, problem in wrong_split_ids(split, manifest.splits, manifest, dataset._attribute, engine):
        raise DamagedError(f"The split {split.label} is damaged in row {row}: {problem}")
    writer = draft.split_column(split.scheme, split.name, split.field, split.column.encoding)
    for _, ids, types in id_blocks(split, manifest.splits, dataset._attribute, engine):
        for name in set(types):
            rows = np.broadcast_to(types == name, len(ids))
            ids[rows] = numberings[name].new_ids.take(ids[rows].reshape(-1)).reshape(ids[rows].shape)
        writer.append(pack(ids))
    return structs.replace(split, column=writer.close())
