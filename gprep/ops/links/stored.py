"""The links of stored splits, and edges, as keys of ids that count through all node types."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Column, EdgeSet, Manifest, Span
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import offsets_of
from gprep.model.names import SIDES, EdgeType, Side
from gprep.model.splits import NEGATIVE, TYPE_ARRAYS, Links
from gprep.ops.filtering import EDGE_BYTES
from gprep.ops.keys import link_keys

Keys = Callable[[], np.ndarray]
"""Reads the keys of a block of links."""

# A pair's ends and key, and the Python strings that may name its type.
_PAIR_BYTES = 32
_NAME_BYTES = 100


def first_ids(manifest: Manifest) -> dict[str, int]:
    """Where each node type starts, when ids count through all of them."""
    starts = offsets_of([nodes.count for nodes in manifest.nodes.values()])
    return dict(zip(manifest.nodes, starts.tolist(), strict=False))


def link_blocks(links: Links[ColumnReader], engine: Engine, pair_bytes: int = _PAIR_BYTES) -> list[Span]:
    """Ranges of links that fit a block with their attributes, and `pair_bytes` for each and each of its negatives."""
    negatives = [ids for role, ids in links.arrays.items() if role.startswith(NEGATIVE) and links.negatives != "shared"]
    pairs = 1 + sum(int(np.prod(ids.shape)) for ids in negatives) / max(links.count, 1)
    overhead = pair_bytes * pairs + _NAME_BYTES * len(links.arrays.keys() & set(TYPE_ARRAYS))
    return list(row_blocks(links.attributes.values(), links.count, engine.block_bytes, overhead))


def edge_types_of(snapshot: Snapshot, links: Links[Column], engine: Engine) -> list[EdgeType]:
    """The graph's edge types that some of these links are of, or may be of."""
    found, readers = [name for name in snapshot.edge_types if links.may_be(name)], links.map(snapshot.column)
    for place, role in enumerate(TYPE_ARRAYS):
        if role in readers.arrays and links.count:
            names: set[str] = set()
            for span in link_blocks(readers, engine):
                names.update(np.asarray(readers.arrays[role].rows(*span)).tolist())
            found = [name for name in found if name[place] in names]
    return found


def end_firsts(links: Links[ColumnReader], side: Side, span: Span, firsts: dict[str, int]) -> np.ndarray:
    """For each link, as a column: where the node type at this end starts."""
    found = np.empty((span[1] - span[0], 1), np.int64)
    for name, rows in links.node_types(side, slice(*span)).items():
        found[rows] = firsts[name]
    return found


def keys_of_links(
    snapshot: Snapshot,
    links: Links[Column],
    engine: Engine,
    unordered: bool,
    attributes: Sequence[str] = (),
    negatives: bool = False,
) -> Iterator[Keys]:
    """Readers of the keys of the links, or of their own `negatives`. Keys depend on the `attributes` too."""
    readers, firsts = links.map(snapshot.column), first_ids(snapshot.manifest)

    def keys(span: Span) -> np.ndarray:
        rows = slice(*span)
        ends = readers.negative_pairs(rows) if negatives else tuple(readers.ends(rows).values())
        src, dst = (ids + end_firsts(readers, side, span, firsts) for side, ids in zip(SIDES, ends, strict=True))
        values = (np.repeat(np.asarray(readers.attributes[name][rows]), src.shape[1], axis=0) for name in attributes)
        return link_keys(src.reshape(-1), dst.reshape(-1), unordered, values)

    return (partial(keys, span) for span in link_blocks(readers, engine) if links.has_both_ends)


def keys_of_edges(
    snapshot: Snapshot,
    edges: EdgeSet,
    engine: Engine,
    unordered: bool,
    attributes: Sequence[str] = (),
    reverse: bool = False,
) -> Iterator[Keys]:
    """The same for edges, or for their reverses."""
    reader, firsts = snapshot.edges(edges), first_ids(snapshot.manifest)
    columns = [snapshot.columns[edges.type][name] for name in attributes]

    def keys(span: Span) -> np.ndarray:
        ends = zip(reader.read(*span).values(), edges.type[::2], strict=True)
        src, dst = (np.add(ids, firsts[name], dtype=np.int64) for ids, name in ends)
        values = (column.rows(*span) for column in columns)
        return link_keys(dst, src, unordered, values) if reverse else link_keys(src, dst, unordered, values)

    return (partial(keys, span) for span in row_blocks(columns, edges.count, engine.block_bytes, EDGE_BYTES))
