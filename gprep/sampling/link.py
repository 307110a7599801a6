"""Batches for link tasks."""

from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError, unknown
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.indexing import spans, whole_number
from gprep.model.names import EdgeType, end_type
from gprep.model.subgraph import Subgraph
from gprep.ops.links.negatives import DRAWN, Corrupt
from gprep.ops.links.reverses import reverses_of
from gprep.sampling.history import PairFinder
from gprep.sampling.links import GivenLinks
from gprep.sampling.loader import Loader
from gprep.sampling.negatives import Negatives
from gprep.sampling.padding import FixedShapes
from gprep.sampling.porting import explains_pyg
from gprep.sampling.sampler import Request, Sampler
from gprep.spelling import warn

# So many links are tried at a time, to learn whether any can have a negative.
_BLOCK = 1024


class _Targets(NamedTuple):
    """A batch's links of one type and then their negatives, with the positions of the former among all links."""

    pairs: np.ndarray
    labels: np.ndarray
    times: np.ndarray | None
    positions: np.ndarray


class LinkLoader(Loader):
    """Batches of links and negatives, with the sampled neighbours of their ends.

        for batch in LinkLoader(ds, [10, 10], split="train", batch_size=512, negatives=1, to="pyg"):
            source, destination = model(batch.x, batch.edge_index)[batch.edge_label_index]

    `split` is a link split or its name, or (2, n) ids of `edge_type`; by default, the graph's edges. `negatives` is the
    number to draw for each link; by default, the split's own are added. They replace the end that `corrupt` names,
    and are no edges, nor for a held-out split any split's links. `edge_label` is 0 for those, and for a link 1 or its
    value in `labels`, where classes count from 1 beside negatives. `labels` and `before` may name a field.

    Each pass is the next epoch with `shuffle`, and also where `negatives` are drawn for "train" or the graph's edges.
    Unless `hide` is false, the subgraph has no edge along a labelled pair in the links' type or its reverse type. The
    rest of the options are those of `NeighborLoader`.
    """

    _PER_PROCESS = (*Loader._PER_PROCESS, "_finders", "_drawing")

    @explains_pyg
    def __init__(
        self,
        dataset: Dataset | PathLike,
        fanout: Any,
        split: Any = None,
        *,
        edge_type: EdgeType | None = None,
        negatives: int | None = None,
        corrupt: Corrupt = "dst",
        labels: Any = None,
        hide: bool = True,
        **options: Any,
    ) -> None:
        if corrupt not in get_args(Corrupt):
            raise unknown("value of corrupt", corrupt, get_args(Corrupt))
        if corrupt != "dst" and not negatives:
            raise UsageError("corrupt says how to draw negatives. Ask for some, as with negatives=1.")
        self._edge_type, self._hide, self._corrupt, self._has_warned = edge_type, hide, corrupt, False
        self._negatives = None if negatives is None else whole_number("negatives", negatives, 0)
        super().__init__(dataset, fanout, split, **options)
        self._labels = None if labels is None else self._links.labels(labels, self._negatives)

    def _read_inputs(self, split: Any, before: Any) -> int:
        self._links = GivenLinks(self._dataset, split, self._edge_type)
        self._reverses = _reverses(snapshot_of(self._dataset), self._links.types if self._hide else [])
        self._before = None if before is None else self._links.times(before, self._rules)
        return len(self._links)

    def _is_training(self) -> bool:
        """Links are often trained on in order of time, and need new negatives all the same."""
        return self._batching.shuffle or (bool(self._negatives) and self._links.for_training)

    def _fixed_shapes(self, pad: Any) -> FixedShapes:
        each = self._links.most_own_negatives() if self._negatives is None else self._negatives
        pairs, seeds = self._batching.batch_size * (1 + each), Counter[str]()
        for source, _, destination in self._links.types:
            seeds |= Counter([source] * pairs + [destination] * pairs)
        links = dict.fromkeys(self._links.types, pairs)
        return FixedShapes(snapshot_of(self._dataset), self._rules, pad, self._batching.batch_size, seeds, links)

    def _sample(self, sampler: Sampler, positions: np.ndarray, random: np.random.Generator) -> Subgraph:
        kinds = self._links.kinds[positions]
        targets = {
            name: self._targets(name, positions[kinds == at], random) for at, name in enumerate(self._links.types)
        }
        if left_out := len(positions) - sum(len(own.positions) for own in targets.values()):
            self._report_no_negatives(whole_batch=left_out == len(positions))
        request, local = _request(targets, self._before is not None)
        batch = sampler.sample(request._replace(hidden=self._hidden(targets) if self._hide else {}), random)
        for name, own in targets.items():
            edges, array = batch._edges[name], sampler.backend.array
            edges.edge_label_index, edges.edge_label = array(local[name]), array(own.labels)
            edges.input_id = array(own.positions)
            if own.times is not None:
                edges.edge_label_time = array(own.times)
        return batch

    def _targets(self, name: EdgeType, positions: np.ndarray, random: np.random.Generator) -> _Targets:
        if self._negatives is None:
            negatives, owners = self._links.own_negatives(name, positions)
        elif self._negatives:
            positions, negatives = self._drawing[name].draw(positions, self._negatives, random)
            owners = np.arange(len(positions)).repeat(self._negatives)
        else:
            negatives, owners = np.empty((2, 0), np.int64), np.empty(0, np.int64)
        links = self._links.pairs[:, positions].astype(np.int64)
        labels = np.ones(len(positions), np.float32) if self._labels is None else self._labels[positions]
        times = None if self._before is None else self._before[np.concatenate([positions, positions[owners]])]
        return _Targets(np.hstack([links, negatives]), np.pad(labels, (0, len(owners))), times, positions)

    def _report_no_negatives(self, whole_batch: bool) -> None:
        if whole_batch and not any(self._any_has_negatives(kind) for kind in range(len(self._links.types))):
            raise DataError(
                f"None of the links can have a negative: every pair that corrupt={self._corrupt!r} allows is a link "
                "too. Try another value of corrupt, or pass negatives=0."
            )
        if not self._has_warned:
            self._has_warned = True
            warn("Some links can have no negative, and are left out of their batches. input_id names the rest.")

    def _any_has_negatives(self, kind: int) -> bool:
        drawing, positions = self._drawing[self._links.types[kind]], np.flatnonzero(self._links.kinds == kind)
        blocks = (positions[start:stop] for start, stop in reversed(spans(len(positions), _BLOCK)))
        return any(len(drawing.draw(block, 1, np.random.default_rng(0))[0]) for block in blocks)

    def _hidden(self, targets: dict[EdgeType, _Targets]) -> dict[EdgeType, np.ndarray]:
        """Each pair's edges of its own type, in both directions, and those of that type's reverse."""
        snapshot, hidden = snapshot_of(self._dataset), {}
        for name, finder in self._finders.items():
            pairs = [own.pairs[::-1] for of, own in targets.items() if name in self._reverses[of]]
            pairs += [targets[name].pairs] if name in targets else []
            # Where edges have times, those that are earlier than a link are its history, and the rest are left out.
            # With `inclusive`, the sampler hides those of a seed's very time from that seed.
            if pairs and (self._rules.inclusive or self._rules.times(snapshot, name) is None):
                hidden[name] = finder.edges(*np.hstack(pairs))
        return hidden

    @cached_property
    def _drawing(self) -> dict[EdgeType, Negatives]:
        snapshot, found = snapshot_of(self._dataset), {}
        for name in self._links.types:
            drawn, times = [end_type(name, side) for side in DRAWN[self._corrupt]], None
            if self._before is None:
                times = self._links.own_times(drawn)
            elif any(self._rules.time in snapshot.columns[each] for each in drawn):
                times = str(self._rules.time), self._before
            found[name] = Negatives(snapshot, self._links, name, self._corrupt, times)
        return found

    @cached_property
    def _finders(self) -> dict[EdgeType, PairFinder]:
        snapshot = snapshot_of(self._dataset)
        return {name: PairFinder(self._rules.edges(snapshot, name)) for name in snapshot.edge_types}


def _reverses(snapshot: Snapshot, types: list[EdgeType]) -> dict[EdgeType, list[EdgeType]]:
    """The types in which the reverse of each type's links may lie."""
    with Engine() as engine:
        others = {name: reverses_of(snapshot, snapshot.manifest.edge_set(name), engine) for name in types}
    return {name: [edges.type for edges in others[name]] + ([name] if name[0] == name[2] else []) for name in types}


def _request(targets: dict[EdgeType, _Targets], timed: bool) -> tuple[Request, dict[EdgeType, np.ndarray]]:
    """The ends as seeds, and each pair as positions among those. Without times, a node is a seed only once."""
    seeds, before = {}, {}
    local = {name: np.empty_like(own.pairs) for name, own in targets.items()}
    for node_type in dict.fromkeys(end for name in targets for end in name[::2]):
        ends = [(name, side) for name in targets for side in (0, 1) if name[::2][side] == node_type]
        ids = np.concatenate([targets[name].pairs[side] for name, side in ends])
        if timed:
            seeds[node_type], places = ids, np.arange(len(ids))
            before[node_type] = np.concatenate([np.asarray(targets[name].times) for name, _ in ends])
        else:
            seeds[node_type], places = np.unique(ids, return_inverse=True)
        for name, side in ends:
            local[name][side], places = np.split(places, [local[name].shape[1]])
    return Request(seeds, before if timed else None), local
