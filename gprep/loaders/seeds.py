"""The nodes that sampling starts from, however a user names them."""

from collections.abc import Mapping
from datetime import UTC, date
from typing import Any

import numpy as np

from gprep.dataset.attribute import Attribute
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.errors import UsageError
from gprep.format.ranks import rank_rows
from gprep.format.snapshot import Snapshot
from gprep.loaders.sampler import Request
from gprep.model.indexing import row_ids
from gprep.model.names import NODE
from gprep.model.values import as_values
from gprep.ops.choosing import choose_nodes


class Seeds:
    """Nodes of one or more types in a row, with a time each if `before` gives them or names their attribute."""

    def __init__(self, dataset: Dataset, given: Any, before: Any) -> None:
        indexes = {name: _as_index(index) for name, index in _by_type(dataset, given).items()}
        by_type = {name: node_ids(dataset, name, index) for name, index in indexes.items()}
        self._masked = {name for name, index in indexes.items() if getattr(index, "dtype", None) == np.bool_}
        self.types = list(by_type)
        self._ids = np.concatenate([np.empty(0, np.int64), *(ids.reshape(-1) for ids in by_type.values())])
        self._ends = np.cumsum([ids.size for ids in by_type.values()])
        if isinstance(before, str):
            stored: dict[str, Attribute] = {name: dataset[0][name].node[before] for name in by_type}
            before = np.concatenate([stored[name][ids.reshape(-1)] for name, ids in by_type.items()])
        self.before = None if before is None else as_times(before, len(self), "seed")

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


def as_times(value: Any, count: int, owner: str) -> np.ndarray:
    """`count` int64 or float64 times, from as many or from one. Dates become microseconds, as `import` stores them."""
    if (dates := _as_dates(value)) is not None:
        value = np.where(np.isnat(dates), np.nan, 0) if np.isnat(dates).any() else dates.astype(np.int64)
    times = np.asarray(as_values(value, "before"))
    if times.dtype.kind not in "iuf" or times.shape not in ((), (count,), (count, 1)):
        raise UsageError(
            f"before is {times.dtype} of shape {times.shape}; expected one number or date, or one for each {owner}: "
            f"{count:,}."
        )
    if np.isnan(times).any():
        raise UsageError(f"before has no time for {owner} {np.isnan(times).argmax()}. Give it one, or leave it out.")
    return np.broadcast_to(times.reshape(-1), count).astype(np.float64 if times.dtype.kind == "f" else np.int64)


def _as_dates(value: Any) -> np.ndarray | None:
    """datetime64[us] in UTC, if `value` holds dates of Python, NumPy, pandas, Polars or Arrow."""
    if getattr(getattr(value, "dtype", None), "kind", None) == "M":
        return np.asarray(value, "datetime64[us]")
    if isinstance(value, date | list | tuple):
        value = np.array(value, object)
    elif hasattr(value, "to_numpy"):
        value = np.asarray(value)
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.kind == "M":
        return value.astype("datetime64[us]")
    if value.dtype != object or not all(item is None or isinstance(item, date | np.datetime64) for item in value.flat):
        return None
    return np.array([_in_utc(item) for item in value.flat], "datetime64[us]").reshape(value.shape)


def _in_utc(moment: Any) -> Any:
    """A date without a zone is taken as UTC, as `import` takes it."""
    if moment != moment:  # NaT
        return None
    return moment.astimezone(UTC).replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment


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
