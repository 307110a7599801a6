"""Turning each group of duplicate edges' values into one."""

from dataclasses import dataclass

import numpy as np

from gprep.errors import DataError
from gprep.model.meaning import NO_TIME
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


def reduced_encoding(encoding: Encoding, rule: str) -> Encoding:
    """What an attribute becomes under a rule. Sums widen, so that they do not wrap or overflow."""
    if rule not in ("sum", "mean") or encoding.time == "dates":
        return encoding
    dtype = np.dtype(encoding.dtype)
    if dtype == np.float16 and rule == "sum":
        return encoding._replace(dtype="float32", rounded=False)
    if dtype.kind == "f":
        return encoding
    return encoding._replace(dtype="float64" if rule == "mean" else "uint64" if dtype == np.uint64 else "int64")


def reduce(values: Packed, groups: Groups, rule: str, name: str) -> Packed:
    """One row for each group."""
    if rule == "first":
        return values.take(groups.members[groups.firsts])
    if rule == "last":
        return values.take(groups.members[groups.bounds[1:] - 1])
    rows, dtype = values.arrays["values"][groups.members], np.dtype(reduced_encoding(values.encoding, rule).dtype)
    if values.encoding.time and rows.dtype == np.int64:
        return pack(_of_times(rows, groups, rule, dtype, name))
    return pack(_of_numbers(rows, groups, rule, dtype, name))


def _of_times(rows: np.ndarray, groups: Groups, rule: str, dtype: np.dtype, name: str) -> np.ndarray:
    """Missing times are left out. A mean that is to be an integer, as that of dates is, is rounded down."""
    timed = rows != NO_TIME
    if timed.all() and (rule != "mean" or dtype.kind == "f"):
        return _of_numbers(rows, groups, rule, dtype, name)
    counts = np.add.reduceat(timed, groups.firsts, dtype=np.int64)
    present = np.where(timed, rows, {"min": np.iinfo(np.int64).max, "max": NO_TIME}.get(rule, 0))
    if rule != "mean":
        results = _of_numbers(present, groups, rule, dtype, name)
    elif dtype.kind == "f":
        results = np.add.reduceat(present, groups.firsts, dtype=dtype) / np.maximum(counts, 1)
    else:
        # The sum of a few thousand dates passes 2**63, so each is divided first.
        divisors = np.maximum(counts, 1)
        wholes, rests = np.divmod(present, divisors.repeat(np.diff(groups.bounds), axis=0))
        results = np.add.reduceat(wholes, groups.firsts) + np.add.reduceat(rests, groups.firsts) // divisors
    return np.where(counts > 0, results, np.nan if dtype.kind == "f" else NO_TIME)


def _of_numbers(rows: np.ndarray, groups: Groups, rule: str, dtype: np.dtype, name: str) -> np.ndarray:
    if rule in ("min", "max"):
        return (np.minimum if rule == "min" else np.maximum).reduceat(rows, groups.firsts)
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.add.reduceat(rows.astype(np.float64), groups.firsts)
        if rule == "mean":
            return (totals.T / np.diff(groups.bounds)).T.astype(dtype)
        if dtype.kind == "f":
            sums = totals.astype(dtype)
            overflowed = np.isinf(sums) & np.isfinite(totals)
        else:
            sums = np.add.reduceat(rows.astype(dtype), groups.firsts)
            overflowed = np.abs(totals - sums) > _WRAPPED
    if overflowed.any():
        raise DataError(f"A sum of the edge attribute {name!r} does not fit {dtype}. Choose another rule.")
    return sums


def count_disagreements(values: Packed, groups: Groups) -> int:
    """How many groups hold a row that differs from their first."""
    members, firsts = groups.members, groups.firsts
    if len(firsts) == len(members):
        return 0
    later = np.delete(np.arange(len(members)), firsts)
    group = np.searchsorted(firsts, later) - 1
    return len(np.unique(group[differing(values, members[later], members[firsts[group]])]))
