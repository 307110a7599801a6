"""Listing the links of each split, and taking the held-out ones out of the graph."""

import operator
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.folder import Folder
from gprep.format.manifest import EdgeSet, Manifest, Span
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.format.split_writer import LinkWriter
from gprep.format.writer import ArrayWriter
from gprep.model import splits
from gprep.model.indexing import spans
from gprep.model.names import describe
from gprep.model.splits import TRAIN
from gprep.ops.filtering import EDGE_BYTES, filter_edges
from gprep.ops.keys import link_keys, occur_in_turns
from gprep.ops.links.history import cut_at, timed_types
from gprep.ops.links.reverses import with_reverse
from gprep.ops.links.stored import link_blocks
from gprep.ops.sorted_copy import EdgeTable, stored_table
from gprep.ops.sorting.job import Block, Job
from gprep.ops.sorting.sort import count_distinct
from gprep.progress import track
from gprep.steps.split.link_table import DST, SRC, Links


def list_links(links: Links, cuts: Sequence[np.uint64], writers: Sequence[LinkWriter], engine: Engine) -> None:
    """Write each link to the first split, or to that of the last cut which its key reaches."""
    tasks = (work.then(partial(_divide, cuts)) for work in links.in_order(engine))
    with track("Listing links", links.table.edges.count // (1 + links.undirected), " links") as advance:
        for parts in engine.map(operator.call, engine.own(tasks)):
            for writer, rows in zip(writers, parts, strict=True):
                src, dst = (rows.attributes.pop(name).arrays["values"] for name in (SRC, DST))
                writer.append_ends({"src": src, "dst": dst})
                writer.append_attributes(rows.attributes)
                advance(len(src))


def count_unseen(snapshot: Snapshot, listed: Mapping[str, splits.Links[ColumnReader]], engine: Engine) -> int:
    """How many held-out links have a node that is in no training link."""
    source, destination = map(str, listed[TRAIN].type[::2])
    counts = {name: snapshot.manifest.nodes[name].count for name in (source, destination)}
    engine.require_memory(sum(counts.values()), f"Marking the training nodes among {sum(counts.values()):,}")
    seen, unseen = {name: np.zeros(count, bool) for name, count in counts.items()}, 0
    for name, links in listed.items():
        for span in link_blocks(links, engine):
            src, dst = links.ends(slice(*span)).values()
            if name == TRAIN:
                seen[source][src] = seen[destination][dst] = True
            else:
                unseen += int(np.count_nonzero(~(seen[source][src] & seen[destination][dst])))
    return unseen


def without_held_out(
    snapshot: Snapshot,
    links: Links,
    reverses: Sequence[EdgeSet],
    cut: np.uint64,
    since: float | None,
    draft: Draft,
    engine: Engine,
) -> Manifest:
    """The graph without the links from the key `cut` on, which by time is `since`, or their copies in `reverses`."""
    manifest, by, own = snapshot.manifest, links.rule.by, snapshot.manifest.edge_set(links.table.edges.type)
    by_pairs = [other for other in reverses if by is None or by not in other.attributes]
    if by is None or since is None:
        keep = partial(links.rule.is_before, stored_table(snapshot, own), cut)
        changed = {own.type: filter_edges(snapshot, own, keep, draft, engine)}
    else:
        timed = {*timed_types(manifest, by), *(each.type for each in (own, *reverses))}
        timed -= {each.type for each in by_pairs}
        types = [name for name in snapshot.edge_types if name in timed]
        manifest, changed = cut_at(snapshot, types, by, since, draft, engine), {}
    changed |= {other.type: _without_reverses(snapshot, other, links, cut, draft, engine) for other in by_pairs}
    edges = tuple(changed.get(each.type, each) for each in manifest.edges)
    return with_reverse(structs.replace(manifest, edges=edges, shards=()), own, reverses)


def _divide(cuts: Sequence[np.uint64], rows: Block) -> list[Block]:
    after_train, after_valid = rows.keys >= cuts[0], rows.keys >= cuts[1]
    return [rows.take(np.flatnonzero(each)) for each in (~after_train, after_train & ~after_valid, after_valid)]


def _without_reverses(
    snapshot: Snapshot, edges: EdgeSet, links: Links, cut: np.uint64, draft: Draft, engine: Engine
) -> EdgeSet:
    """`edges`, less those between the nodes of a held-out link, unless a training link joins them too."""
    table, blocks = stored_table(snapshot, edges), spans(edges.count, engine.block_rows(EDGE_BYTES))

    def reversed_by(held_out: bool) -> ArrayReader:
        writer = ArrayWriter(draft.scratch, f"reversed-{held_out}.npy", bool)
        suspects = engine.map(partial(_suspects, links, cut, table), blocks, local=True)
        keys = partial(_link_keys, links, cut, held_out)
        for (bits, size), found in occur_in_turns(suspects, keys, links.blocks(engine), engine):
            marks = np.unpackbits(bits, count=size).view(bool)
            marks[marks] = found
            writer.append(marks)
        return ArrayReader(Folder(draft.scratch), writer.close())

    # At random, a pair's links are all in one split.
    held, trained = reversed_by(True), None if links.rule.by is None else reversed_by(False)
    in_both = trained is not None and any((held.read(*span) & trained.read(*span)).any() for span in blocks)
    if in_both and count_distinct(Job.of(snapshot, edges, rules={}, keys=(), attributes={}), engine) < edges.count:
        raise UsageError(
            f"{describe(edges.type)} has parallel edges but no {links.rule.by!r}, so there is no telling which of "
            "them are held out. Give it that attribute with `gprep attach`, or merge them with `gprep dedup`."
        )
    if not any(held.read(*span).any() for span in blocks):
        return edges
    return filter_edges(snapshot, edges, partial(_staying, held, trained), draft, engine)


def _suspects(links: Links, cut: np.uint64, other: EdgeTable, span: Span) -> tuple[tuple[np.ndarray, int], np.ndarray]:
    """The edges that may be reverses of held-out links, as packed bits, and the keys of those links."""
    dst, src = other.edges.read(*span).values()
    late = links.rule.keys(other, span, src, dst) >= cut if links.rule.by is None else np.ones(len(src), bool)
    return (np.packbits(late), len(late)), link_keys(src[late], dst[late], False)


def _link_keys(links: Links, cut: np.uint64, held_out: bool, span: Span) -> np.ndarray:
    src, dst = links.table.edges.read(*span).values()
    chosen = np.flatnonzero((links.rule.keys(links.table, span, src, dst) >= cut) == held_out)
    return link_keys(src.take(chosen), dst.take(chosen), False)


def _staying(held: ArrayReader, trained: ArrayReader | None, span: Span) -> np.ndarray:
    return ~held.read(*span) if trained is None else ~held.read(*span) | trained.read(*span)
