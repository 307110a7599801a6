"""The check that a split's ids exist, shared by ingest and validate."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import ColumnReader
from gprep.format.manifest import Column, Manifest, Split
from gprep.model.indexing import id_span, spans


def id_blocks(
    split: Split, splits: Sequence[Split], attribute: Callable[[Column], ColumnReader], engine: Engine
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Blocks of a split of ids: the first row, the ids, and each row's node type (None for graphs)."""
    assert split.ids is not None
    ids, types = attribute(split.column), None
    if split.column.kind != "dense" or ids.dtype.kind not in "iu":
        raise DataError(f"The split {split.label} should hold ids, but holds {split.column.encoding}.")
    if split.ids.type_field:
        wanted = (split.scheme, split.name, split.ids.type_field)
        types = next((attribute(s.column) for s in splits if (s.scheme, s.name, s.field) == wanted), None)
        if types is None or types.encoding.kind != "string" or len(types) != len(ids):
            raise DataError(f"The split {split.label} needs a node type for each row in {split.ids.type_field!r}.")
    for start, stop in spans(len(ids), engine.block_rows(ids.row_bytes + 100 * (types is not None))):
        names = np.array([split.ids.node_type], object) if types is None else types.rows(start, stop)
        yield start, np.asarray(ids.rows(start, stop)), np.asarray(names)


def wrong_split_ids(
    split: Split,
    splits: Sequence[Split],
    manifest: Manifest,
    attribute: Callable[[Column], ColumnReader],
    engine: Engine,
) -> Iterator[tuple[int, int, str]]:
    """For each block with ids that do not exist: the first such row, their number, and what is wrong with it."""
    if split.ids is None or split.ids.space == "none":
        return
    counts = {name: nodes.count for name, nodes in manifest.nodes.items()} | {None: manifest.num_graphs}
    for start, ids, types in id_blocks(split, splits, attribute, engine):
        limits = np.broadcast_to(np.array([counts.get(name, 0) for name in types]), len(ids))
        wrong = ((ids.T < 0) | (limits <= ids.T)).T
        if wrong.any():
            first = tuple(np.argwhere(wrong)[0])
            kind, limit = np.broadcast_to(types, len(ids))[first[0]] or "graph", int(limits[first[0]])
            problem = f"{kind} {ids[first]} does not exist; there are {limit:,} ({id_span(limit)})."
            yield start + int(first[0]), int(wrong.sum()), problem
