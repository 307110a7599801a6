"""New negatives in place of those that name a node which is being dropped."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gprep.engine.engine import Engine
from gprep.model.indexing import offsets_of, owners
from gprep.model.names import SIDES, Side
from gprep.ops.keys import link_keys, mix_rows, occur_in_turns, random_keys
from gprep.ops.links.stored import Keys
from gprep.ops.numbering import DROPPED

# A link tries so many candidates for each negative that it lacks, and starts again with more if those are too few.
_TRIES = (2, 16, 128)
_SPARE = 2
_CANDIDATE_BYTES = 160


@dataclass(frozen=True)
class Nodes:
    """The nodes of all types that stay. `old_ids` has each one's former id. Both count through all types."""

    old_ids: np.ndarray
    known: list[Keys]
    """Readers of the keys of the links and edges that no negative may be, by their former ids and in no direction."""


@dataclass(frozen=True)
class Lacking:
    """Links, by their `positions` in their split, with (n, k) negatives of which some ends are DROPPED.

    Ids count through all types. `ranges` has, for each end that is drawn, the first and the number of the nodes that
    each link may take there. An end that is not drawn is the link's own.
    """

    positions: np.ndarray
    src: np.ndarray
    dst: np.ndarray
    ranges: dict[Side, tuple[np.ndarray, np.ndarray]]


def redraw(lacking: list[Lacking], nodes: Nodes, engine: Engine) -> None:
    """Fill the gaps in place, with pairs that are no link, no self-loop and not yet the same link's negatives.

    A link with too few such pairs repeats them, and one with none keeps its gaps. What a link gets depends on it alone,
    and so not on the blocks.
    """
    for tries in _TRIES:
        drawn = _drawn(lacking, tries, nodes, engine)
        for (block, candidates), taken in occur_in_turns(drawn, operator.call, nodes.known, engine, _CANDIDATE_BYTES):
            _fill(block, candidates[:, ~taken & (candidates[1] != candidates[2])])
    for block in lacking:
        _repeat(block)


def _drawn(
    lacking: list[Lacking], tries: int, nodes: Nodes, engine: Engine
) -> Iterator[tuple[tuple[Lacking, np.ndarray], np.ndarray]]:
    """Groups of candidates, each with its block, and their keys."""
    for block in lacking:
        for rows in _groups(block, tries, engine):
            candidates = _candidates(block, rows, tries)
            src, dst = nodes.old_ids[candidates[1:]]
            yield (block, candidates), link_keys(src, dst, True)


def _gaps(block: Lacking) -> np.ndarray:
    return (block.src == DROPPED) | (block.dst == DROPPED)


def _groups(block: Lacking, tries: int, engine: Engine) -> list[np.ndarray]:
    """The links that still have gaps, in groups whose candidates fit a block."""
    counts = _gaps(block).sum(axis=1)
    rows = np.flatnonzero(counts)
    groups = np.cumsum(tries * (counts[rows] + _SPARE)) // engine.block_rows(_CANDIDATE_BYTES)
    return np.split(rows, np.flatnonzero(np.diff(groups)) + 1) if len(rows) else []


def _candidates(block: Lacking, rows: np.ndarray, tries: int) -> np.ndarray:
    """(3, m): each candidate's link in the block, its source and its destination."""
    offsets = offsets_of(tries * ((block.src[rows] == DROPPED) | (block.dst[rows] == DROPPED)).sum(axis=1) + _SPARE)
    links = owners(offsets)
    numbers, links = np.arange(len(links)) - offsets[links], rows[links]
    ends = []
    for seed, (side, ids) in enumerate(zip(SIDES, (block.src, block.dst), strict=True)):
        if side in block.ranges:
            first, count = (each[links] for each in block.ranges[side])
            keys = mix_rows(random_keys(block.positions[links], 2 * tries + seed), numbers)
            ends.append(first + (keys % count.astype(np.uint64)).astype(np.int64))
        else:
            ends.append(ids[links, 0])
    return np.stack([links, *ends])


def _fill(block: Lacking, candidates: np.ndarray) -> None:
    """Give each gap the next candidate that its link does not have yet."""
    rows = np.unique(candidates[0])
    gaps = (block.src[rows] == DROPPED) | (block.dst[rows] == DROPPED)
    had = np.stack([rows[np.nonzero(~gaps)[0]], block.src[rows][~gaps], block.dst[rows][~gaps]])
    both = np.hstack([had, candidates])
    _, firsts = np.unique(link_keys(both[1], both[2], True, [both[0]]), return_index=True)
    links, src, dst = both[:, np.sort(firsts[firsts >= had.shape[1]])]
    numbers = np.arange(len(links)) - np.searchsorted(links, links)
    places = np.searchsorted(rows, links)
    wanted = numbers < gaps.sum(axis=1)[places]
    columns = np.nonzero(gaps)[1][(offsets_of(gaps.sum(axis=1))[places] + numbers)[wanted]]
    block.src[links[wanted], columns], block.dst[links[wanted], columns] = src[wanted], dst[wanted]


def _repeat(block: Lacking) -> None:
    gaps = _gaps(block)
    for row in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)):
        for ids in (block.src[row], block.dst[row]):
            ids[gaps[row]] = np.resize(ids[~gaps[row]], gaps[row].sum())
