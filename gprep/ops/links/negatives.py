"""Drawing negatives, for `split`, `subgraph` and `LinkLoader` alike. Ids count through all node types.

Each link goes through its candidates in a random order, and takes the first that are not known to be links. So its
negatives are distinct, and depend on no other link's, nor on how the work is cut.
"""

import operator
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Literal, NamedTuple, TypeGuard

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.snapshot import Snapshot
from gprep.model.names import SIDES, Side
from gprep.model.times import TIME, lacks_time
from gprep.ops.choosing import holds_numbers, width_of
from gprep.ops.keys import link_keys, occur_in_turns
from gprep.ops.links.candidates import KEPT, accept, next_candidates
from gprep.ops.links.stored import Known, first_ids
from gprep.ops.times import check_comparable

Corrupt = Literal["dst", "src", "both"]
DRAWN: dict[str, tuple[Side, ...]] = {"dst": ("dst",), "src": ("src",), "both": SIDES}

POOL_BYTES = 40
"""For a node with a time: that, its id, and their order."""
PAIR_BYTES = 64
"""For a link or a negative: both its ends, as they are found, renumbered and written."""

_CANDIDATE_BYTES = 64
# A link that is still short tries so many times more in each round, since a round may have to read all edges.
_GROWTH = 16
# It gives up after so many tries for each negative. Otherwise, the links of a node that is joined to all others would
# take a time that is quadratic in their number.
_TRIES, _SPARE = 1024, 16


class Pool:
    """The nodes that negatives are drawn from: those of `types`, or their `members`, in order of their `time`."""

    def __init__(
        self,
        snapshot: Snapshot,
        types: Sequence[str],
        time: str | None,
        members: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self._firsts, self._times = first_ids(snapshot.manifest), dict[str, np.ndarray]()
        self._counts = {name: snapshot.manifest.nodes[name].count for name in types}
        self.ids = np.empty(0, np.int64)
        """Empty if all nodes are in their own order."""
        if time is None and members is None:
            return
        pieces: list[np.ndarray] = []
        for name, total in self._counts.items():
            ids = np.arange(total) if members is None else members[name].astype(np.int64)
            if time is not None and _is_time(column := snapshot.columns[name].get(time)):
                times = np.asarray(column.rows(0, total)).reshape(-1)[ids]
                if times.dtype.kind == "f":
                    times[np.isnan(times)] = -np.inf
                order = np.argsort(times, kind="stable")
                ids, self._times[name] = ids[order], times[order]
            ids += self._firsts[name]
            self._firsts[name], self._counts[name] = sum(map(len, pieces)), len(ids)
            pieces.append(ids)
        self.ids = np.concatenate([self.ids, *pieces])

    def range_of(self, node_type: str, times: np.ndarray | None) -> tuple[int, np.ndarray | int]:
        """Where the type's nodes start, and how many exist by each time. A node with no time always does."""
        if times is None or node_type not in self._times:
            return self._firsts[node_type], self._counts[node_type]
        times = times.reshape(-1)
        existing = self._times[node_type].searchsorted(times, "right")
        return self._firsts[node_type], np.where(lacks_time(times), self._counts[node_type], existing)


def shared_time(
    snapshot: Snapshot, types: Sequence[str], attributes: Mapping[str, ColumnReader], first: str | None
) -> str | None:
    """The attribute that says both when links happen and when some of their nodes appear: `first`, or "time"."""
    for name in (first or TIME, TIME):
        columns = [column for each in types if _is_time(column := snapshot.columns[each].get(name))]
        if columns and _is_time(attributes.get(name)):
            kind = attributes[name].encoding.time or "numbers"
            check_comparable(np.empty(0), kind, columns, f"The links' {name!r}", f"node.{name}")
            return name
    return None


class Wanted(NamedTuple):
    """Links that want negatives. Arrays of shape (2, n) have the sources' values and then the destinations'.

    `firsts` and `counts` give the range of the pool for each end; a count is KEPT for one that stays. `relations`
    has the links' attributes that a known link must share to be the same.
    """

    seeds: np.ndarray
    ends: np.ndarray
    firsts: np.ndarray
    counts: np.ndarray
    relations: Sequence[np.ndarray] = ()

    @classmethod
    def of(cls, seeds: np.ndarray, ends: np.ndarray, relations: Sequence[np.ndarray]) -> "Wanted":
        """With both ends kept, so far."""
        ends = np.ascontiguousarray(ends, np.int64)
        return cls(seeds, ends, np.zeros_like(ends), np.full_like(ends, KEPT), relations)

    def draw_from(
        self, side: Side, found: tuple[int, np.ndarray | int], rows: np.ndarray | slice = slice(None)
    ) -> None:
        """Have these links draw one end from a range of the pool."""
        self.firsts[SIDES.index(side), rows], self.counts[SIDES.index(side), rows] = found


class Search:
    """The search for `each` negatives of some links. Answer all `candidates` of every round, until it `is_done`."""

    def __init__(self, wanted: Wanted, each: int, pool: Pool, unordered: bool) -> None:
        self._wanted, self._each, self._pool, self._unordered = wanted, each, pool, unordered
        self._limits = np.minimum(np.abs(wanted.counts).prod(axis=0), _TRIES * (each + _SPARE))
        self._tried, self._found = np.zeros((2, len(wanted.seeds)), np.int64)
        self._pairs = np.empty((2, len(wanted.seeds), each), np.int64)

    @property
    def is_done(self) -> bool:
        return not self._pending().any()

    def candidates(self, round_number: int, most: int) -> Iterator[np.ndarray]:
        """Groups of about `most`, each of shape (3, m): a candidate's link, its source and its destination."""
        links, wanted = np.flatnonzero(self._pending()), self._wanted
        lacking = self._each - self._found[links]
        tries = np.minimum((lacking + lacking // 8) * min(_GROWTH**round_number, most), most)
        tries = np.minimum(tries, self._limits[links] - self._tried[links])
        cuts = np.flatnonzero(np.diff(np.cumsum(tries) // most)) + 1
        for group, more in zip(np.split(links, cuts), np.split(tries, cuts), strict=True):
            out, stops = np.empty((3, more.sum()), np.int64), self._tried[group] + more
            found = next_candidates(*wanted[:4], self._pool.ids, self._unordered, self._tried, group, stops, out)
            yield np.ascontiguousarray(out[:, :found])

    def keys(self, candidates: np.ndarray) -> np.ndarray:
        relations = (values[candidates[0]] for values in self._wanted.relations)
        return link_keys(candidates[1], candidates[2], self._unordered, relations)

    def answer(self, candidates: np.ndarray, known: np.ndarray) -> None:
        accept(candidates, known, self._pairs, self._found)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """(2, n, each) negatives, and how many each link found. With too few it repeats them; with none, it has -1."""
        short = np.flatnonzero(self._found < self._each)
        columns = np.arange(self._each) % np.maximum(self._found[short], 1)[:, None]
        self._pairs[:, short] = self._pairs[:, short[:, None], columns]
        self._pairs[:, self._found == 0] = -1
        return self._pairs, self._found

    def _pending(self) -> np.ndarray:
        return (self._found < self._each) & (self._tried < self._limits)


def complete(searches: Sequence[Search], known: Known, engine: Engine) -> None:
    """Run the searches side by side, reading the known links once in each round."""
    most = engine.block_rows(_CANDIDATE_BYTES)
    for number in count():
        pending = [search for search in searches if not search.is_done]
        if not pending:
            return
        asked = (((search, each), search.keys(each)) for search in pending for each in search.candidates(number, most))
        for (search, candidates), found in occur_in_turns(asked, operator.call, known.keys, engine, _CANDIDATE_BYTES):
            search.answer(candidates, found)


def blocks_at_once(engine: Engine) -> int:
    """How many blocks of links to draw negatives for together."""
    return max(1, engine.budget // 2 // engine.block_bytes)


def _is_time(column: ColumnReader | None) -> TypeGuard[ColumnReader]:
    return column is not None and holds_numbers(column) and width_of(column) == 1 and not column.encoding.scalings
