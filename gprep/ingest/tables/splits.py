"""Splits of nodes, graphs and links, as a dataset stores them."""

from collections.abc import Sequence

import numpy as np

from gprep.columns.context import Context
from gprep.errors import UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Column, Manifest
from gprep.format.split_fields import is_directed
from gprep.format.split_writer import LinkWriter
from gprep.ingest.given_splits import SCHEME
from gprep.ingest.tables import attached, roles
from gprep.ingest.tables.edges import EdgeRows
from gprep.ingest.tables.nodes import NodeIndex
from gprep.model.indexing import spans
from gprep.model.names import EdgeType
from gprep.model.splits import TRAIN, Split, rank
from gprep.readers.text.header import word

Members = dict[tuple[str, str], np.ndarray]
"""The nodes or graphs of each split, by its scheme and name."""


def members_of(nodes: NodeIndex, arrays: dict[str, attached.AnyArray], rows: int) -> Members:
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


def with_members(
    splits: Sequence[Split[Column]], members: Members, group: str | None, draft: Draft
) -> list[Split[Column]]:
    """`splits`, with these as their nodes of a type or, if `group` is None, as their graphs. New splits come last."""
    found = {(split.scheme, split.name): split for split in splits}
    for (scheme, name), ids in members.items():
        split = found.get((scheme, name), Split(scheme=scheme, name=name))
        found[scheme, name] = split.with_members(group, draft.put_split(scheme, name, group, ids))
    return list(found.values())


def separate_links(rows: EdgeRows, context: Context) -> tuple[EdgeRows, dict[str, EdgeRows], int]:
    """The edges that the graph keeps, those of each split, and how many are in no split, which it keeps too."""
    assert rows.splits is not None
    codes, spellings = rows.splits, [roles.LINK_SPLITS.get(word(name), name) for name in rows.splits.categories]
    names = sorted(dict.fromkeys(spellings), key=rank)
    rows = rows._replace(splits=None)
    # The code -1 takes the last entry.
    in_graph = np.array([name == TRAIN for name in spellings] + [True])
    piles = np.array([*map(names.index, spellings), -1])
    graph = rows.map(context.copy).filter(lambda span: in_graph[context.values(codes, *span)], context)
    assigned = rows.split(lambda span: piles[context.values(codes, *span)], context)
    links = {names[pile]: edges for pile, edges in assigned.items()}
    return graph, links, rows.length - sum(edges.length for edges in links.values())


def put_links(
    scheme: str, name: str, rows: EdgeRows, edge_type: EdgeType, manifest: Manifest, context: Context
) -> Split[Column]:
    encodings = {key: column.encoding for key, column in rows.attributes.items()}
    directed = is_directed(edge_type, encodings, manifest)
    writer = LinkWriter.of_type(context.draft, scheme, name, edge_type, encodings, directed)
    for span in spans(rows.length, context.engine.block_rows(2 * np.int64().itemsize)):
        writer.append_ends({"src": context.values(rows.src, *span), "dst": context.values(rows.dst, *span)})
    for key, column in rows.attributes.items():
        for block in context.blocks(context.reader(column)):
            writer.append_attributes({key: block})
    return Split(scheme=scheme, name=name, links=writer.close())
