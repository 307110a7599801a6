"""What new edges have to do with a dataset's link splits."""

import operator
from collections.abc import Iterator

import numpy as np
from msgspec import structs

from gprep.columns.context import Context
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.column import row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import Column, EdgeSet
from gprep.format.snapshot import Snapshot
from gprep.format.split_writer import LinkWriter
from gprep.ingest.given_splits import SCHEME
from gprep.ingest.tables.edges import EdgeRows
from gprep.model.indexing import spans
from gprep.model.names import ORIGINAL_ID, SIDES, EdgeType, describe
from gprep.model.splits import RELATION, TRAIN, Links, Split, in_order
from gprep.model.times import TIME
from gprep.ops.filtering import EDGE_BYTES
from gprep.ops.keys import link_keys, occur_in_turns
from gprep.ops.links.stored import edge_types_of, first_ids, keys_of_links, link_blocks
from gprep.readers.problems import quoted
from gprep.steps.append.rows import Joiner


def refuse_held_out(snapshot: Snapshot, new: Snapshot, edges: EdgeSet, engine: Engine) -> None:
    """`edges` are in `new`, whose nodes are those of `snapshot` and more. None may be a link that is held out."""
    for split in snapshot.manifest.splits:
        links = split.links
        if links is None or split.name == TRAIN or not (links.count and edges.count and links.has_both_ends):
            continue
        if edges.type not in edge_types_of(snapshot, links, engine):
            continue
        found = np.concatenate([np.empty(0, np.int64), *_held_out(snapshot, links, new, edges, engine)])
        if len(found):
            ends = new.edges(edges).read(int(found[0]), int(found[0]) + 1)
            src, dst = (shown_node(new, name, ends[side]) for side, name in zip(SIDES, edges.type[::2], strict=True))
            total = f" ({len(found):,} such edges in all)" if len(found) > 1 else ""
            raise DataError(
                f"The new edge from {src} to {dst} is a link of the split {split.label}{total}, so training would see "
                "it. Remove it from the file, or append to the dataset as it was before the split."
            )


def _held_out(
    snapshot: Snapshot, links: Links[Column], new: Snapshot, edges: EdgeSet, engine: Engine
) -> Iterator[np.ndarray]:
    """The positions of the edges that agree with a link in their ends, their time and their keys."""
    old, manifest = snapshot.manifest.edge_set(edges.type), snapshot.manifest
    keys = {RELATION, TIME, *manifest.dedup_keys(old), *(old.order.keys if old.order else ())}
    names = sorted(keys.intersection(links.attributes, edges.attributes))
    unordered, firsts = not links.directed or old.undirected, first_ids(manifest)
    reader, columns = new.edges(edges), [new.columns[edges.type][name] for name in names]

    def asked(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        ends = list(zip(reader.read(*span).values(), edges.type[::2], strict=True))
        rows = np.flatnonzero(np.all([ids < manifest.nodes[name].count for ids, name in ends], axis=0))
        src, dst = (np.add(ids[rows], firsts[name], dtype=np.int64) for ids, name in ends)
        values = (
            np.asarray(column.rows(*span))[rows].astype(links.attributes[name].dtype)
            for name, column in zip(names, columns, strict=True)
        )
        return span[0] + rows, link_keys(src, dst, unordered, values)

    queries = map(asked, row_blocks(columns, edges.count, engine.block_bytes, EDGE_BYTES))
    known = list(keys_of_links(snapshot, links, engine, unordered, names))
    return (rows[found] for rows, found in occur_in_turns(queries, operator.call, known, engine, carried=8))


def shown_node(snapshot: Snapshot, node_type: str, number: np.ndarray) -> str:
    ids = snapshot.columns[node_type].get(ORIGINAL_ID)
    node = (number if ids is None else np.asarray(ids.rows_at(number))).item()
    return quoted(node) if isinstance(node, str) else str(node)


def with_links(
    snapshot: Snapshot,
    splits: tuple[Split[Column], ...],
    edge_type: EdgeType,
    given: dict[str, EdgeRows],
    joiner: Joiner,
    context: Context,
    draft: Draft,
) -> tuple[Split[Column], ...]:
    """The splits, with the links that a table's column of splits gives after those that the first table gave."""
    found = {(split.scheme, split.name): split for split in splits}
    own = [s for s in splits if s.scheme in (SCHEME, describe(edge_type)) and s.links and s.links.type == edge_type]
    if not own or any(split.links and split.links.negatives for split in own):
        raise UsageError(
            "The new edges have a column of splits, but the dataset's links were not split by one. Leave the column "
            "out with --drop."
        )
    for name, rows in given.items():
        old = found.get((own[0].scheme, name))
        model = (old or own[0]).links
        assert model is not None
        links, before = model.map(snapshot.column), model.count if old else 0
        added = joiner.conformed(edge_type, rows.attributes)
        new = {key: joiner.fitted(edge_type, key, context.reader(column)) for key, column in added.items()}
        columns = {
            key: joiner.followed(edge_type, key, (links.attributes.get(key), before), (new.get(key), rows.length))
            for key in dict.fromkeys([*links.attributes, *new])
        }
        encodings = {key: encoding for key, (encoding, _) in columns.items()}
        like = structs.replace(model.map(lambda column: column.encoding), attributes=encodings)
        writer = LinkWriter(draft, own[0].scheme, name, like)
        for span in link_blocks(links, context.engine) if old else ():
            writer.append_ends(links.ends(slice(*span)))
        for span in spans(rows.length, context.engine.block_rows(EDGE_BYTES)):
            writer.append_ends({"src": context.values(rows.src, *span), "dst": context.values(rows.dst, *span)})
        for key, (_, blocks) in columns.items():
            for block in blocks:
                writer.append_attributes({key: block})
        found[own[0].scheme, name] = structs.replace(
            old or Split(scheme=own[0].scheme, name=name), links=writer.close()
        )
    return in_order(list(found.values()))
