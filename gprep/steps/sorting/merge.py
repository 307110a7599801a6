"""Ordering parallel edges by their keys, and merging those that are duplicates."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gprep.errors import DataError
from gprep.kernels.cpu.sort import mark_new, split
from gprep.model.indexing import index_dtype, owners
from gprep.model.names import ORIGINAL_ID, opposite
from gprep.model.packed import Encoding, Packed, pack
from gprep.steps.sorting.buckets import Sorted
from gprep.steps.sorting.job import LOOP, STORED, Job


@dataclass(frozen=True)
class Piece:
    """Finished edges. `rows[i]` has the columns from `starts[i]` on; its first may be in the piece before."""

    rows: np.ndarray
    starts: np.ndarray
    columns: np.ndarray
    attributes: dict[str, Packed]
    added: int
    disagreed: Counter[str]


def reduced(encoding: Encoding, rule: str) -> Encoding:
    """What an attribute becomes under a rule. Sums widen, so that they do not wrap or overflow."""
    if rule not in ("sum", "mean"):
        return encoding
    dtype = np.dtype(encoding.dtype)
    if dtype.kind == "f":
        return encoding._replace(dtype="float32" if rule == "sum" and dtype == np.float16 else dtype.name)
    return encoding._replace(dtype="float64" if rule == "mean" else "uint64" if dtype == np.uint64 else "int64")


def finish(job: Job, source: Callable[[], Sorted]) -> Piece:
    edges = source()
    attributes, new = edges.attributes, mark_new(edges.keys, edges.offsets, job.tag_bits)
    tags = (edges.keys & ((1 << job.tag_bits) - 1)).astype(np.uint8) if job.tag_bits else None
    # A node that has a self-loop gets no other, whatever the keys say.
    spare_loops = None if tags is None else (tags == LOOP) & ~new
    if job.keys and not new.all():
        order, new = order_by_keys(new, [attributes[name] for name in job.keys])
        attributes = {name: values.take(order) for name, values in attributes.items()}
        if tags is not None and spare_loops is not None:
            tags, spare_loops = tags[order], spare_loops[order]
    keep, disagreed = np.ones(len(new), bool) if job.rules is None else new, Counter[str]()
    if spare_loops is not None:
        keep = keep & ~spare_loops
    if job.rules is not None and attributes:
        # Stored edges come first among equals, and added ones count only where there is no stored one.
        members = np.arange(len(new)) if tags is None else np.flatnonzero(_like_first(tags, new, keep))
        firsts = np.flatnonzero(new[members])
        for name, values in attributes.items():
            if name not in (*job.rules, *job.keys, ORIGINAL_ID):
                disagreed[name] = _count_disagreements(values, members, firsts)
        attributes = {n: _reduce(v, members, firsts, job.rules.get(n, "first"), n) for n, v in attributes.items()}
    columns = np.empty(np.count_nonzero(keep), index_dtype(job.edges.sizes[opposite(job.rows)]))
    rows, starts = np.zeros((2, 0), np.int64)
    if len(columns):
        rows, starts = split(edges.keys, edges.offsets, edges.prefixes, keep, job.row_shift, job.tag_bits, columns)
    added = 0 if tags is None else int(np.count_nonzero(tags[keep] != STORED))
    return Piece(rows, starts, columns, attributes, added, disagreed)


def order_by_keys(new: np.ndarray, keys: list[Packed]) -> tuple[np.ndarray, np.ndarray]:
    """A stable order for each set of parallel edges, and `new` with a change of key marked too."""
    parallel = np.flatnonzero(~new | np.append(~new[1:], False))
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


def _like_first(tags: np.ndarray, new: np.ndarray, keep: np.ndarray) -> np.ndarray:
    group = np.cumsum(new) - 1
    return (tags == tags[new][group]) & keep[new][group]


def _reduce(values: Packed, members: np.ndarray, firsts: np.ndarray, rule: str, name: str) -> Packed:
    """One row for each group of `members`; the groups start at `firsts`."""
    bounds = np.append(firsts, len(members))
    if rule in ("first", "last"):
        return values.take(members[firsts if rule == "first" else bounds[1:] - 1])
    rows, dtype = values.arrays["values"][members], np.dtype(reduced(values.encoding, rule).dtype)
    if rule in ("min", "max"):
        return pack((np.minimum if rule == "min" else np.maximum).reduceat(rows, firsts))
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.add.reduceat(rows.astype(np.float64), firsts)
        if rule == "mean":
            return pack((totals.T / np.diff(bounds)).T.astype(dtype))
        result = totals.astype(dtype) if dtype.kind == "f" else np.add.reduceat(rows.astype(dtype), firsts)
    overflowed = np.isinf(result) & np.isfinite(totals) if dtype.kind == "f" else np.abs(totals - result) > 2.0**62
    if overflowed.any():
        raise DataError(f"A sum of the edge attribute {name!r} does not fit {dtype}. Choose another rule.")
    return pack(result)


def _count_disagreements(values: Packed, members: np.ndarray, firsts: np.ndarray) -> int:
    """How many groups hold a row that differs from their first."""
    if len(firsts) == len(members):
        return 0
    later = np.delete(np.arange(len(members)), firsts)
    groups = np.searchsorted(firsts, later) - 1
    ours, theirs = members[later], members[firsts[groups]]
    differs = np.zeros(len(later), bool)
    if values.offsets is not None:
        lengths = np.diff(values.offsets)
        differs = lengths[ours] != lengths[theirs]
    alike = np.flatnonzero(~differs)
    first, second = values.take(ours[alike]), values.take(theirs[alike])
    rows = alike if first.offsets is None else alike[owners(first.offsets)]
    for a, b in zip(first.arrays.values(), second.arrays.values(), strict=True):
        unequal = (a != b) & ((a == a) | (b == b))
        differs[rows[unequal.any(axis=tuple(range(1, a.ndim)))]] = True
    return len(np.unique(groups[differs]))
