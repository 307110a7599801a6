"""Turning each group of duplicate edges' values into one."""

from dataclasses import dataclass

import numpy as np

from gprep.errors import DataError
from gprep.model.packed import Encoding, Packed, pack
from gprep.ops.sorting.equality import differing

# An integer sum that wrapped is off by 2**64; rounding in the float sum beside it is far less.
_WRAPPED = 2.0**62


@dataclass(frozen=True)
class Groups:
    """`members` has the positions of edges, group after group. Each group starts at its one of `firsts` in there."""

    members: np.ndarray
    firsts: np.ndarray

    @property
    def bounds(self) -> np.ndarray:
        return np.append(self.firsts, len(self.members))


def reduced(encoding: Encoding, rule: str) -> Encoding:
    """What an attribute becomes under a rule. Sums widen, so that they do not wrap or overflow."""
    if rule not in ("sum", "mean"):
        return encoding
    dtype = np.dtype(encoding.dtype)
    if dtype == np.float16 and rule == "sum":
        return Encoding("dense", "float32", encoding.shape)
    if dtype.kind == "f":
        return encoding
    return encoding._replace(dtype="float64" if rule == "mean" else "uint64" if dtype == np.uint64 else "int64")


def reduce(values: Packed, groups: Groups, rule: str, name: str) -> Packed:
    """One row for each group."""
    if rule == "first":
        return values.take(groups.members[groups.firsts])
    if rule == "last":
        return values.take(groups.members[groups.bounds[1:] - 1])
    rows, dtype = values.arrays["values"][groups.members], np.dtype(reduced(values.encoding, rule).dtype)
    if rule in ("min", "max"):
        return pack((np.minimum if rule == "min" else np.maximum).reduceat(rows, groups.firsts))
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.add.reduceat(rows.astype(np.float64), groups.firsts)
        if rule == "mean":
            return pack((totals.T / np.diff(groups.bounds)).T.astype(dtype))
        if dtype.kind == "f":
            sums = totals.astype(dtype)
            overflowed = np.isinf(sums) & np.isfinite(totals)
        else:
            sums = np.add.reduceat(rows.astype(dtype), groups.firsts)
            overflowed = np.abs(totals - sums) > _WRAPPED
    if overflowed.any():
        raise DataError(f"A sum of the edge attribute {name!r} does not fit {dtype}. Choose another rule.")
    return pack(sums)


def count_disagreements(values: Packed, groups: Groups) -> int:
    """How many groups hold a row that differs from their first."""
    members, firsts = groups.members, groups.firsts
    if len(firsts) == len(members):
        return 0
    later = np.delete(np.arange(len(members)), firsts)
    group = np.searchsorted(firsts, later) - 1
    return len(np.unique(group[differing(values, members[later], members[firsts[group]])]))
