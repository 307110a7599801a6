"""The nodes that sampling starts from, however a user names them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gprep.dataset.attribute import Attribute
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.errors import UsageError
from gprep.format.ranks import rank_rows
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import row_ids
from gprep.model.meaning import Time
from gprep.model.names import NODE
from gprep.model.times import DATES, as_dates, lacks_time
from gprep.model.values import as_values
from gprep.ops.choosing import choose_nodes
from gprep.ops.times import check_comparable
from gprep.sampling.rules import Rules
from gprep.sampling.sampler import Request


class Seeds:
    """Nodes of one or more types in a row, and perhaps a time for each."""

    def __init__(self, dataset: Dataset, given: Any) -> None:
        indexes = {name: _as_index(index) for name, index in _by_type(dataset, given).items()}
        by_type = {name: node_ids(dataset, name, index) for name, index in indexes.items()}
        self._masked = {name for name, index in indexes.items() if getattr(index, "dtype", None) == np.bool_}
        self.types = list(by_type)
        self._ids = np.concatenate([np.empty(0, np.int64), *(ids.reshape(-1) for ids in by_type.values())])
        self._ends = np.cumsum([ids.size for ids in by_type.values()])
        self._dataset = dataset
        self.before: np.ndarray | None = None

    def set_times(self, before: Any, rules: Rules) -> None:
        """`before` gives the times, names their attribute, or is None."""
        if isinstance(before, str):
            times = [np.empty(0, np.int64)]
            for name, ids in zip(self.types, np.split(self._ids, self._ends), strict=False):
                stored: Attribute = self._dataset[0][name].node[before]
                times.append(as_times(stored[ids], len(ids), "seed", self._dataset, rules, stored.time))
            self.before = np.concatenate(times)
        elif before is not None:
            self.before = as_times(before, len(self), "seed", self._dataset, rules)

    def __len__(self) -> int:
        return len(self._ids)

    def by_type(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Those of `positions` that hold each type."""
        kinds = self._ends.searchsorted(positions, "right")
        return {name: positions[kinds == kind] for kind, name in enumerate(self.types)}

    def input_ids(self, name: str, positions: np.ndarray) -> np.ndarray:
        """Where the seeds at `positions` are in what was given. In a mask, as in PyG, that is at their ids."""
        return self._ids[positions] if name in self._masked else positions

    def owners(self, snapshot: Snapshot, world_size: int) -> np.ndarray:
        """The rank whose rows each seed is among."""
        found = [np.empty(0, np.int64)]
        for name, ids in zip(self.types, np.split(self._ids, self._ends), strict=False):
            ends = [rank_rows(snapshot, name, rank, world_size).stop for rank in range(world_size)]
            found.append(np.searchsorted(ends, ids, "right"))
        return np.concatenate(found)

    def request(self, positions: Mapping[str, np.ndarray]) -> Request:
        seeds = {name: self._ids[rows] for name, rows in positions.items()}
        return Request(seeds, None if self.before is None else {name: self.before[r] for name, r in positions.items()})


def node_ids(dataset: Dataset, node_type: str, index: Any) -> np.ndarray:
    """The int64 ids that an index selects, or all if it is None."""
    manifest = snapshot_of(dataset).manifest
    count = manifest.nodes[choose_nodes(manifest, node_type)].count
    return row_ids(_as_index(index), count, "node" if node_type == NODE else f"{node_type} node")


def _as_index(index: Any) -> Any:
    if index is None:
        return slice(None)
    return index if isinstance(index, slice) else as_values(index, "The ids")


def as_times(
    value: Any, count: int, owner: str, dataset: Dataset, rules: Rules, kind: Time | None = None
) -> np.ndarray:
    """`count` int64 or float64 times, from as many or from one, that the dataset's can be compared with.

    Dates become microseconds, as `import` stores them. `kind` is that of the attribute which `value` was read from.
    """
    if isinstance(value, Attribute):
        kind = value.time
    if (dates := as_dates(value)) is not None:
        value, kind = dates.astype(DATES).view(np.int64), "dates"
    times = np.asarray(as_values(value, "before"))
    if times.dtype.kind not in "iuf" or times.shape not in ((), (count,), (count, 1)):
        raise UsageError(
            f"before is {times.dtype} of shape {times.shape}; expected one number or date, or one for each {owner}: "
            f"{count:,}."
        )
    if (missing := lacks_time(times)).any():
        raise UsageError(f"before has no time for {owner} {missing.argmax()}. Give it one, or leave it out.")
    check_comparable(times, kind, rules.compared_times(snapshot_of(dataset)), "before", str(rules.time))
    return np.broadcast_to(times.reshape(-1), count).astype(np.float64 if times.dtype.kind == "f" else np.int64)


def _by_type(dataset: Dataset, given: Any) -> Mapping[str, Any]:
    types = dataset.node_types
    if isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], str):
        name, ids = given
        return {name: _by_type(dataset, ids).get(name, []) if isinstance(ids, str) else ids}
    if isinstance(given, str):
        name, given = given, dataset.splits[given]
        if isinstance(given, Mapping) and not given.keys() <= set(types):
            raise UsageError(f"The split {name!r} holds links, not nodes. Use gprep.LinkLoader.")
    if isinstance(given, Mapping):
        return given
    if len(types) != 1:
        raise UsageError(f"The graph has the node types {types}. Give the seeds as (type, ids), or as ids by type.")
    return {types[0]: given}
