"""A whole link split: listing each split's links, drawing negatives, and taking held-out edges out of the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import EdgeSet, Span, Split
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.packed import Packed
from gprep.model.splits import PARTS, TRAIN
from gprep.ops.budget import map_rows
from gprep.ops.filtering import EDGE_BYTES, filter_edges
from gprep.ops.links.negatives import draw_negatives
from gprep.ops.links.reverses import harmless_edges
from gprep.ops.links.table import Links
from gprep.ops.links.writing import LinkWriter
from gprep.ops.quantiles import find_cuts
from gprep.ops.rows import COPIES
from gprep.ops.sorted_copy import stored_table
from gprep.progress import track


@dataclass(frozen=True)
class Holdout:
    """`sizes` counts each split's links. `edges` are all the graph's edge types, less what is held out."""

    splits: list[Split]
    sizes: dict[str, int]
    edges: tuple[EdgeSet, ...]


def hold_out(
    snapshot: Snapshot, links: Links, scheme: str, ratios: Sequence[float], negatives: int, draft: Draft, engine: Engine
) -> Holdout:
    manifest, edge_type, blocks = snapshot.manifest, links.table.edges.type, links.blocks(engine)
    cuts = find_cuts(links.keys, blocks, ratios, engine)
    encodings = {name: column.encoding for name, column in links.table.attributes.items()}
    writers = {
        name: LinkWriter(draft, manifest, (scheme, name), edge_type, encodings, 0 if name == TRAIN else negatives)
        for name in PARTS
    }
    with track("Listing links", links.table.edges.count, " edges") as advance:
        divided = map_rows(engine, partial(_divide, links, cuts), links.table.attributes.values(), blocks, COPIES)
        for (start, stop), parts in zip(blocks, divided, strict=True):
            for writer, part in zip(writers.values(), parts, strict=True):
                writer.append(*part)
            advance(stop - start)
    if negatives:
        held_out = [writer for name, writer in writers.items() if name != TRAIN]
        pairs = draw_negatives(snapshot, links, negatives * sum(writer.count for writer in held_out), draft, engine)
        _deal(pairs, held_out, negatives, engine)
    return Holdout(
        [split for writer in writers.values() for split in writer.close()],
        {name: writer.count for name, writer in writers.items()},
        tuple(_training_edges(snapshot, edges, links, cuts[0], draft, engine) for edges in manifest.edges),
    )


def _divide(links: Links, cuts: list[np.uint64], span: Span) -> list[tuple[np.ndarray, dict[str, Packed]]]:
    src, dst, places, keys = links.read(span)
    attributes = {name: column.read(*span) for name, column in links.table.attributes.items()}
    after_train, after_valid = keys >= cuts[0], keys >= cuts[1]
    parts = []
    for members in map(np.flatnonzero, (~after_train, after_train & ~after_valid, after_valid)):
        pairs = np.stack([src.take(members), dst.take(members)], axis=1, dtype=np.int64)
        rows = members if places is None or not attributes else places.take(members)
        parts.append((pairs, {name: values.take(rows) for name, values in attributes.items()}))
    return parts


def _deal(pairs: ArrayReader, writers: list[LinkWriter], negatives: int, engine: Engine) -> None:
    first, step = 0, negatives * engine.block_rows(negatives * EDGE_BYTES)
    for writer in writers:
        last = first + negatives * writer.count
        for span in spans(last, step, first):
            writer.append_negatives(pairs.read(*span))
        first = last


def _training_edges(
    snapshot: Snapshot, edges: EdgeSet, links: Links, cut: np.uint64, draft: Draft, engine: Engine
) -> EdgeSet:
    table, (head, _, tail), by = stored_table(snapshot, edges), links.table.edges.type, links.rule.by
    if edges.type == links.table.edges.type:
        kept = filter_edges(snapshot, edges, partial(links.rule.is_before, table, cut), draft, engine)
        # An earlier edge between the nodes of a held-out link stays, so it must not count as a duplicate of that.
        return structs.replace(kept, keys=tuple(dict.fromkeys((*edges.keys, *filter(None, [by])))))
    if edges.type[::2] != (tail, head):
        return edges
    mask, count = harmless_edges(links, cut, table, draft, engine)
    return edges if count == edges.count else filter_edges(snapshot, edges, partial(_read, mask), draft, engine)


def _read(mask: ArrayReader, span: Span) -> np.ndarray:
    return mask.read(*span)
