"""Ordering parallel edges by their keys, and merging those that are duplicates."""

from collections import Counter
from dataclasses import dataclass, field, fields, replace

import numpy as np

from gprep.model.indexing import index_dtype
from gprep.model.names import ORIGINAL_ID, opposite
from gprep.model.packed import Packed, concat
from gprep.ops.sorting.buckets import Sorted, stable_order
from gprep.ops.sorting.duplicates import Groups, count_disagreements, reduce
from gprep.ops.sorting.equality import differing, first_copies
from gprep.ops.sorting.job import LOOP, PLACE, REVERSE, STORED, Job
from gprep.ops.sorting.kernels import mark_new, split

# Counting an edge and its reverse together changes what these give, but doubles nothing.
SYMMETRIC_RULES = ("min", "max", "mean")


@dataclass(frozen=True)
class Tally:
    """What some finished edges count. They join `pairs` of nodes, and form `groups` that agree in their keys too.

    For each attribute, `disagreed` counts the edges whose copies differed, and `asymmetric` those that differ from
    their reverse. `unmatched` counts the groups whose two directions differ in the compared attributes.
    """

    pairs: int = 0
    groups: int = 0
    added: int = 0
    unmatched: int = 0
    disagreed: Counter[str] = field(default_factory=Counter)
    asymmetric: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, count.name) + getattr(other, count.name) for count in fields(self)))


@dataclass(frozen=True)
class Piece:
    """Finished edges. `rows[i]` has the columns from `starts[i]` on; its first may be in the piece before."""

    rows: np.ndarray
    starts: np.ndarray
    columns: np.ndarray
    attributes: dict[str, Packed]
    tally: Tally


@dataclass(frozen=True)
class _Edges:
    """Sorted edges. `new` marks each that is no duplicate of the one before it.

    If edges are being added, `tags` says where each came from, and `redundant` marks those that are not needed.
    """

    attributes: dict[str, Packed]
    new: np.ndarray
    tags: np.ndarray | None = None
    redundant: np.ndarray | None = None

    def moved(self, order: np.ndarray, new: np.ndarray) -> "_Edges":
        attributes = {name: values.take(order) for name, values in self.attributes.items()}
        if self.tags is None or self.redundant is None:
            return _Edges(attributes, new)
        return _Edges(attributes, new, self.tags[order], self.redundant[order])


def finish(job: Job, piece: Sorted, group_tags: set[int] | None = None) -> Piece:
    """If the piece is only part of one group of equal keys, `group_tags` are the tags that all of that has."""
    edges = _marked(piece, job.tag_bits)
    pairs = int(np.count_nonzero(edges.new))
    if job.keys and not edges.new.all():
        edges = edges.moved(*order_by_keys(edges.new, [edges.attributes[name] for name in job.keys]))
    starts_group, unmatched = edges.new, 0
    if job.compared and not edges.new.all():
        edges = _copies_together(edges, job.compared)
    if job.compared and job.undirected:
        edges, unmatched = _without_needless_reverses(edges, starts_group, group_tags)

    keep = np.ones(len(edges.new), bool) if job.rules is None else edges.new
    if edges.redundant is not None:
        keep = keep & ~edges.redundant
    attributes, disagreed, asymmetric = edges.attributes, Counter[str](), Counter[str]()
    if job.rules is not None and attributes:
        attributes, groups = {}, _groups(edges, keep)
        both_ways = _both_ways(edges, keep) if job.undirected else groups
        for name, values in edges.attributes.items():
            rule = job.rules.get(name, "first")
            attributes[name] = reduce(values, both_ways if rule in SYMMETRIC_RULES else groups, rule, name)
            if name in (*job.keys, *job.compared, ORIGINAL_ID, PLACE):
                continue
            if name not in job.rules:
                disagreed[name] = count_disagreements(values, groups)
            if job.undirected and rule not in SYMMETRIC_RULES:
                asymmetric[name] = _count_asymmetric(edges, name, rule)

    columns = np.empty(np.count_nonzero(keep), index_dtype(job.num_nodes(opposite(job.rows))))
    rows, starts = np.zeros((2, 0), np.int64)
    if len(columns):
        rows, starts = split(piece.keys, piece.offsets, piece.prefixes, keep, job.row_shift, job.tag_bits, columns)
    added = 0 if edges.tags is None else int(np.count_nonzero(edges.tags[keep] != STORED))
    num_groups = int(np.count_nonzero(starts_group & keep)) if job.keys else pairs
    return Piece(rows, starts, columns, attributes, Tally(pairs, num_groups, added, unmatched, disagreed, asymmetric))


def order_by_keys(new: np.ndarray, keys: list[Packed]) -> tuple[np.ndarray, np.ndarray]:
    """A stable order for each set of parallel edges, and `new` with a change of key marked too."""
    parallel = _parallel(new)
    ranks = [np.cumsum(new[parallel])]
    for key in keys:
        values = np.asarray(key.take(parallel).unpack()).reshape(len(parallel), -1)
        # Ranks make NaN equal to NaN, and text sortable.
        ranks += [c if c.dtype.kind in "biu" else np.unique(c, return_inverse=True)[1] for c in values.T]
    moves = np.lexsort(ranks[::-1])
    order, new = np.arange(len(new)), new.copy()
    order[parallel] = parallel[moves]
    for rank in ranks[1:]:
        new[parallel[1:]] |= rank[moves[1:]] != rank[moves[:-1]]
    return order, new


def _marked(piece: Sorted, tag_bits: int) -> _Edges:
    """Going by rows and columns alone, so a node that has a self-loop gets no other, whatever the keys say."""
    new = mark_new(piece.keys, piece.offsets, tag_bits)
    if not tag_bits:
        return _Edges(piece.attributes, new)
    tags = (piece.keys & ((1 << tag_bits) - 1)).astype(np.uint8)
    return _Edges(piece.attributes, new, tags, redundant=(tags == LOOP) & ~new)


def _copies_together(edges: _Edges, compared: tuple[str, ...]) -> _Edges:
    """The edges with each one's copies right behind it. Those that are no copies keep their order."""
    parallel = _parallel(edges.new)
    columns = [edges.attributes[name] for name in compared]
    if len(parallel) < len(edges.new):
        columns = [values.take(parallel) for values in columns]
    firsts = np.arange(len(edges.new))
    firsts[parallel] = parallel[first_copies(np.cumsum(edges.new[parallel]), columns)]
    del columns
    if (firsts[1:] >= firsts[:-1]).all():
        return replace(edges, new=firsts == np.arange(len(firsts)))
    order = stable_order(firsts, len(firsts).bit_length())
    return edges.moved(order, firsts[order] == order)


def _without_needless_reverses(
    edges: _Edges, starts_group: np.ndarray, group_tags: set[int] | None
) -> tuple[_Edges, int]:
    """A group that has stored edges gets no reverses. Also counts the groups whose two directions do not match."""
    assert edges.tags is not None and edges.redundant is not None
    group, copies = np.cumsum(starts_group) - 1, np.flatnonzero(edges.new)

    def has(tag: int) -> tuple[np.ndarray, np.ndarray]:
        """For each edge's group, and for each set of copies."""
        tagged = edges.tags == tag
        in_group = np.logical_or.reduceat(tagged, np.flatnonzero(starts_group)) | (tag in (group_tags or ()))
        return in_group[group], np.logical_or.reduceat(tagged, copies)

    (stored, copy_stored), (reverse, copy_reverse) = has(STORED), has(REVERSE)
    one_way = copies[(stored & reverse)[copies] & (copy_stored != copy_reverse)]
    redundant = edges.redundant | (stored & (edges.tags == REVERSE))
    return replace(edges, redundant=redundant), len(np.unique(group[one_way]))


def _parallel(new: np.ndarray) -> np.ndarray:
    """The positions of the edges that are not alone in their group."""
    return np.flatnonzero(~new | np.append(~new[1:], False))


def _groups(edges: _Edges, keep: np.ndarray) -> Groups:
    """The edges that each kept one stands for. Stored ones come first, and added ones count only if there are none."""
    if edges.tags is None:
        return Groups(np.arange(len(keep)), np.flatnonzero(edges.new))
    group = np.cumsum(edges.new) - 1
    like_first = edges.tags == edges.tags[edges.new][group]
    members = np.flatnonzero(like_first & keep[edges.new][group])
    return Groups(members, np.flatnonzero(edges.new[members]))


def _both_ways(edges: _Edges, keep: np.ndarray) -> Groups:
    """The same, with the reverses of stored edges counted in."""
    assert edges.tags is not None
    members = np.flatnonzero(keep[edges.new][np.cumsum(edges.new) - 1] & (keep | (edges.tags != LOOP)))
    return Groups(members, np.flatnonzero(edges.new[members]))


def _count_asymmetric(edges: _Edges, name: str, rule: str) -> int:
    """How many edges that were stored in both directions get another value than their reverse does."""
    assert edges.tags is not None
    group = np.cumsum(edges.new) - 1
    turns = (edges.tags[:-1] == STORED) & (edges.tags[1:] == REVERSE) & ~edges.new[1:]
    if not turns.any():
        return 0
    in_both = np.zeros(group[-1] + 1, bool)
    in_both[group[1:][turns]] = True
    results = []
    for tag in (STORED, REVERSE):
        members = np.flatnonzero(in_both[group] & (edges.tags == tag))
        firsts = np.flatnonzero(np.diff(group[members], prepend=-1))
        results.append(reduce(edges.attributes[name], Groups(members, firsts), rule, name))
    ours = np.arange(len(results[0]))
    return int(differing(concat(results), ours, ours + len(ours)).sum())
