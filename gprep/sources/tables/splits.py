"""Splits of nodes, graphs and links, as a dataset stores them."""

from collections.abc import Iterator, Sequence

import numpy as np

from gprep.errors import UsageError
from gprep.format.manifest import Column, Ids, Split
from gprep.model.indexing import spans
from gprep.model.names import NODE, EdgeType
from gprep.model.packed import TEXT, Encoding, pack
from gprep.model.splits import EDGE_TYPE, PARTS, TRAIN
from gprep.ops.rows import repeat_row
from gprep.readers.text.header import word
from gprep.sources.given_splits import SCHEME
from gprep.sources.tables import attached, roles
from gprep.sources.tables.edges import EdgeRows
from gprep.sources.tables.nodes import Census
from gprep.sources.tables.workbench import Workbench, dense

Members = dict[tuple[str, str], np.ndarray]
"""The nodes or graphs of each split, by its scheme and name."""


def members_of(nodes: Census, arrays: dict[str, attached.AnyArray], rows: int) -> Members:
    """The splits that the table and attached arrays give. A mask has `rows` entries."""
    masks = nodes.table.masks if nodes.table else {}
    schemes = {SCHEME: {name: nodes.where(mask) for name, mask in masks.items()}}
    for name, array in arrays.items():
        if name in masks:
            raise UsageError(f"The node table already gives the split {name!r}. Rename {array.name}.")
        for scheme, members in attached.read_split(array, nodes, rows).items():
            schemes.setdefault(scheme, {})[name] = members
    # A split that is given once, such as a fixed test set, belongs beside each of several masks.
    common = schemes.pop(SCHEME)
    schemes = {scheme: common | splits for scheme, splits in schemes.items()} or {SCHEME: common}
    return {(scheme, name): members for scheme, splits in schemes.items() for name, members in splits.items()}


def put_members(members: Members, node_type: str | None, node_types: Sequence[str], bench: Workbench) -> list[Split]:
    """Splits of a node type or, if that is None, of graphs. As in OGB, a typed graph's are by type."""
    ids = Ids(space="graphs") if node_type is None else Ids(space="nodes", node_type=node_type)
    field = None if list(node_types) == [NODE] else node_type
    return [bench.draft.put_split(scheme, name, field, ids, values) for (scheme, name), values in members.items()]


def in_order(splits: Sequence[Split]) -> tuple[Split, ...]:
    """Scheme by scheme, with train, valid and test first."""
    schemes = list(dict.fromkeys(split.scheme for split in splits))
    return tuple(sorted(splits, key=lambda split: (schemes.index(split.scheme), rank(split.name))))


def rank(name: str) -> int:
    return PARTS.index(name) if name in PARTS else len(PARTS)


def deal_links(rows: EdgeRows, bench: Workbench) -> tuple[EdgeRows, dict[str, EdgeRows], int]:
    """The edges that the graph keeps, those of each split, and how many are in no split, which it keeps too."""
    assert rows.splits is not None
    codes, spellings = rows.splits, [roles.LINK_SPLITS.get(word(name), name) for name in rows.splits.categories]
    names = sorted(dict.fromkeys(spellings), key=rank)
    rows = rows._replace(splits=None)
    # The code -1 takes the last entry.
    in_graph = np.array([name == TRAIN for name in spellings] + [True])
    piles = np.array([*map(names.index, spellings), -1])
    graph = rows.map(bench.copy).filter(lambda span: in_graph[bench.values(codes, *span)], bench)
    dealt = rows.split(lambda span: piles[bench.values(codes, *span)], bench)
    links = {names[pile]: edges for pile, edges in dealt.items()}
    return graph, links, rows.length - sum(edges.length for edges in links.values())


def put_links(
    scheme: str, name: str, rows: EdgeRows, edge_type: EdgeType, alone: bool, bench: Workbench
) -> Iterator[Split]:
    """In OGB's shapes: `edge` within a node type, and `head` and `tail` between two. Attributes are further fields.

    Unless the edge type is `alone` in its graph and within a node type, each row names it.
    """
    head, relation, tail = edge_type
    fields: dict[str, tuple[Ids, Column]] = {}
    constants = {} if alone and head == tail else {EDGE_TYPE: relation}
    if head == tail:
        blocks = spans(rows.length, bench.engine.block_rows(2 * np.int64().itemsize))
        pairs = (pack(np.stack([bench.values(end, *span) for end in rows[:2]], axis=1)) for span in blocks)
        fields["edge"] = Ids(space="nodes", node_type=head), bench.store(pairs, Encoding("dense", "int64", (2,)))
    else:
        for field, end, node_type in (("head", rows.src, head), ("tail", rows.dst, tail)):
            fields[field] = Ids(space="nodes", node_type=node_type), bench.map_values(end, np.asarray, dense(np.int64))
            constants[f"{field}_type"] = node_type
    for field, text in constants.items():
        fields[field] = (
            Ids(space="none"),
            bench.store(repeat_row(pack(np.array([text], object)), rows.length, bench.engine), TEXT),
        )
    for attribute, column in rows.attributes.items():
        fields[f"{attribute}_" if attribute in fields else attribute] = Ids(space="none"), column
    for field, (ids, column) in fields.items():
        yield bench.publish_split(scheme, name, field, ids, column)
