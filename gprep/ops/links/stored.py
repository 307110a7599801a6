"""The links of stored splits, and edges, as keys of ids that count through all node types."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Column, EdgeSet, Manifest, Span
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import offsets_of
from gprep.model.names import SIDES, EdgeType, Side
from gprep.model.splits import NEGATIVE, RELATION, TRAIN, TYPE_ARRAYS, Links
from gprep.ops.filtering import EDGE_BYTES
from gprep.ops.keys import link_keys

Keys = Callable[[], np.ndarray]
"""Reads the keys of a block of links."""

# A pair's ends and key, and the Python strings that may name its type.
_PAIR_BYTES = 32
_NAME_BYTES = 100


class Known(NamedTuple):
    """Readers of the keys of the links that no negative may be. The keys depend on the `attributes` too."""

    keys: list[Keys]
    unordered: bool
    attributes: tuple[str, ...]


def known_links(
    snapshot: Snapshot, links: Links[Any], engine: Engine, training: bool = False, graph: bool = True
) -> Known:
    """The edges of the types that `links` may be of, unless not `graph`, their history, and such links of any split.

    For `training` links, those of the default scheme's training split alone are added to the edges.
    """
    manifest = snapshot.manifest
    own = [edges for edges in manifest.edges if links.may_be(edges.type)]
    splits = (
        [split for name, split in manifest.default_scheme().items() if name == TRAIN] if training else manifest.splits
    )
    others = [s.links for s in splits if s.links and any(s.links.may_be(edges.type) for edges in own)]
    unordered = is_unordered(links, own)
    attributes = [edges.attributes for edges in own] + [each.attributes for each in (links, *others)]
    names = (RELATION,) if all(RELATION in each for each in attributes) else ()
    keys = [read for edges in own if graph for read in keys_of_edges(snapshot, edges, engine, unordered, names)]
    for edges in () if training else snapshot.history.manifest.edges:
        if links.may_be(edges.type):
            keys += keys_of_edges(snapshot.history, edges, engine, unordered, names)
    for other in others:
        keys += keys_of_links(snapshot, other, engine, unordered, names, relation=links.type[1])
    return Known(keys, unordered, names)


def is_unordered(links: Links[Any], own: Sequence[EdgeSet]) -> bool:
    """Whether a link and its reverse are one, among links of the edge types `own`."""
    return not links.directed or (bool(own) and all(edges.undirected for edges in own))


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
    relation: str | None = None,
) -> Iterator[Keys]:
    """Readers of the keys of the links, or of their own `negatives`. Keys depend on the `attributes` too.

    Links that name another `relation` than this one are left out.
    """
    readers, firsts = links.map(snapshot.column), first_ids(snapshot.manifest)

    def keys(span: Span) -> np.ndarray:
        rows = slice(*span)
        ends = readers.negative_pairs(rows) if negatives else tuple(readers.ends(rows).values())
        src, dst = (ids + end_firsts(readers, side, span, firsts) for side, ids in zip(SIDES, ends, strict=True))
        values = (np.repeat(np.asarray(readers.attributes[name][rows]), src.shape[1], axis=0) for name in attributes)
        found = link_keys(src.reshape(-1), dst.reshape(-1), unordered, values)
        if relation is None or "relation" not in readers.arrays:
            return found
        return found.reshape(src.shape)[np.asarray(readers.arrays["relation"][rows]) == relation].reshape(-1)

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
