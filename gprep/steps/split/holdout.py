"""A whole link split: listing each split's links, drawing negatives, and taking held-out edges out of the graph."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.folder import Folder
from gprep.format.manifest import EdgeSet, Manifest, Span
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.format.split_fields import is_directed
from gprep.format.split_writer import LinkWriter
from gprep.format.writer import ArrayWriter
from gprep.model.indexing import spans
from gprep.model.packed import Packed
from gprep.model.splits import NEGATIVE, PARTS, TRAIN, Ends, Split
from gprep.ops.budget import map_rows
from gprep.ops.filtering import EDGE_BYTES, filter_edges
from gprep.ops.keys import link_keys, occur_in_turns
from gprep.ops.links.reverses import with_reverse
from gprep.ops.rows import COPIES
from gprep.ops.sorted_copy import EdgeTable, stored_table
from gprep.progress import track
from gprep.steps.split.link_table import Links
from gprep.steps.split.negatives import draw_negatives
from gprep.steps.split.quantiles import find_cuts


def hold_out(
    snapshot: Snapshot,
    links: Links,
    reverses: Sequence[EdgeSet],
    scheme: str,
    ratios: Sequence[float],
    negatives: int,
    draft: Draft,
    engine: Engine,
) -> Manifest:
    """The graph without the held-out links or their copies in the types `reverses`, and with the new scheme first."""
    manifest, edge_type, blocks = snapshot.manifest, links.table.edges.type, links.blocks(engine)
    cuts = find_cuts(links.keys, blocks, ratios, engine)
    encodings = {name: column.encoding for name, column in links.table.attributes.items()}
    directed = not links.undirected and is_directed(edge_type, encodings, manifest)
    writers = {
        name: LinkWriter.of_type(draft, scheme, name, edge_type, encodings, directed, 0 if name == TRAIN else negatives)
        for name in PARTS
    }
    with track("Listing links", links.table.edges.count, " edges") as advance:
        divided = map_rows(engine, partial(_divide, links, cuts), links.table.attributes.values(), blocks, COPIES)
        for (start, stop), parts in zip(blocks, divided, strict=True):
            for writer, (ends, attributes) in zip(writers.values(), parts, strict=True):
                writer.append_ends(ends)
                writer.append_attributes(attributes)
            advance(stop - start)
    if negatives:
        held_out = [writer for name, writer in writers.items() if name != TRAIN]
        pairs = draw_negatives(snapshot, links, negatives * sum(writer.count for writer in held_out), draft, engine)
        _share_out(pairs, held_out, negatives, engine)
    edges = {old.type: old for old in manifest.edges}
    edges[edge_type] = _training_edges(snapshot, edges[edge_type], links, cuts[0], draft, engine)
    for other in reverses:
        edges[other.type] = _without_reverses(snapshot, other, links, cuts[0], draft, engine)
    splits = [Split(scheme=scheme, name=name, links=writer.close()) for name, writer in writers.items()]
    held = structs.replace(manifest, edges=tuple(edges.values()), splits=(*splits, *manifest.splits), shards=())
    return with_reverse(held, edges[edge_type], reverses)


def _divide(links: Links, cuts: list[np.uint64], span: Span) -> list[tuple[Ends, dict[str, Packed]]]:
    src, dst, places, keys = links.read(span)
    attributes = {name: column.read(*span) for name, column in links.table.attributes.items()}
    after_train, after_valid = keys >= cuts[0], keys >= cuts[1]
    parts = []
    for members in map(np.flatnonzero, (~after_train, after_train & ~after_valid, after_valid)):
        ends = {"src": src.take(members), "dst": dst.take(members)}
        rows = members if places is None or not attributes else places.take(members)
        parts.append((ends, {name: values.take(rows) for name, values in attributes.items()}))
    return parts


def _share_out(pairs: ArrayReader, writers: list[LinkWriter], negatives: int, engine: Engine) -> None:
    first, step = 0, negatives * engine.block_rows(negatives * EDGE_BYTES)
    for writer in writers:
        last = first + negatives * writer.count
        for span in spans(last, step, first):
            src, dst = pairs.read(*span).T.reshape(2, -1, negatives)
            writer.append_ends({NEGATIVE + "src": src, NEGATIVE + "dst": dst})
        first = last


def _training_edges(
    snapshot: Snapshot, edges: EdgeSet, links: Links, cut: np.uint64, draft: Draft, engine: Engine
) -> EdgeSet:
    kept = filter_edges(
        snapshot, edges, partial(links.rule.is_before, stored_table(snapshot, edges), cut), draft, engine
    )
    # An earlier edge between the nodes of a held-out link stays, so it must not count as a duplicate of that.
    return structs.replace(kept, keys=tuple(dict.fromkeys((*edges.keys, *filter(None, [links.rule.by])))))


def _without_reverses(
    snapshot: Snapshot, edges: EdgeSet, links: Links, cut: np.uint64, draft: Draft, engine: Engine
) -> EdgeSet:
    """`edges`, less those that are the reverse of a link from the key `cut` on."""
    table, blocks = stored_table(snapshot, edges), spans(edges.count, engine.block_rows(EDGE_BYTES))
    writer, count = ArrayWriter(draft.scratch, "staying.npy", bool), 0
    suspects = engine.map(partial(_suspects, links, cut, table), blocks, local=True)
    for (bits, size), found in occur_in_turns(suspects, partial(_held_out, links, cut), links.blocks(engine), engine):
        leaving = np.unpackbits(bits, count=size).view(bool)
        leaving[leaving] = found
        writer.append(~leaving)
        count += int(np.count_nonzero(leaving))
    staying = ArrayReader(Folder(draft.scratch), writer.close())
    return filter_edges(snapshot, edges, partial(_read, staying), draft, engine) if count else edges


def _suspects(links: Links, cut: np.uint64, other: EdgeTable, span: Span) -> tuple[tuple[np.ndarray, int], np.ndarray]:
    """The edges whose own key is late enough, as packed bits, and the links that they would be reverses of."""
    dst, src = other.edges.read(*span).values()
    late = np.ones(len(src), bool)
    if links.rule.by is None or links.rule.by in other.attributes:
        late = links.rule.keys(other, span, src, dst) >= cut
    return (np.packbits(late), len(late)), link_keys(src[late], dst[late], False)


def _held_out(links: Links, cut: np.uint64, span: Span) -> np.ndarray:
    src, dst = links.table.edges.read(*span).values()
    late = np.flatnonzero(links.rule.keys(links.table, span, src, dst) >= cut)
    return link_keys(src.take(late), dst.take(late), False)


def _read(mask: ArrayReader, span: Span) -> np.ndarray:
    return mask.read(*span)
