"""From the ids in a file to node numbers. Ids are int64 arrays, or arrays of `str` objects."""

import threading
from collections import defaultdict
from collections.abc import Callable
from itertools import count, repeat
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gprep.errors import DataError
from gprep.format.manifest import MAX_COUNT
from gprep.model.indexing import id_span
from gprep.sources.files import cells
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table

# A table with a slot for every integer in the ids' range may take this many slots per id.
_MAX_SLOTS = 4


def are_strings(table: Table, position: int) -> bool:
    if table.headings[position].kind == "other":
        raise DataError(f"{table.name}: {table.title(position)} holds neither integers nor strings, so it has no ids.")
    return table.headings[position].kind == "text"


def read_ids(table: Table, rows: RowBlock, position: int, strings: bool) -> tuple[np.ndarray, np.ndarray]:
    """A column's ids, and the positions of the bad ones, which have been added to the table's problems."""
    column = rows.columns[position]
    if (bad := cells.absent(column)).size:
        table.problems.add("missing ids", rows.at(bad), f"the id in {table.title(position)} is missing.")
    if strings:
        ids = cells.strings(column)
        if (
            column.type == "string"
            and (broken := np.flatnonzero(pc.match_substring(column, "\n").fill_null(False))).size
        ):
            message = f"the id {quoted(ids[broken[0]])} runs over several lines. Is a quote left open?"
            table.problems.add("such ids", rows.at(broken), message)
        return ids, bad
    ids, wrong = cells.integers(column)
    if (wrong := np.setdiff1d(wrong, bad) if wrong.size else wrong).size:
        cell = column[int(wrong[0])].as_py()
        message = (
            f"{quoted(cell)} in {table.title(position)} is not an exact 64-bit integer. "
            f"Correct it, or pass --string-ids if the ids are names.{cells.grouping_advice(cell)}"
        )
        table.problems.add("ids that are not integers", rows.at(wrong), message)
    return ids, np.union1d(bad, wrong) if wrong.size else bad


class Index:
    """Finds ids among `keys`. Of equal keys, it always finds the same one."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys = keys
        if keys.dtype == object:
            self._places = dict(zip(keys.tolist(), count()))
        elif len(keys) and int(keys.max()) - int(keys.min()) < _MAX_SLOTS * len(keys):
            self._low, self._order = keys.min(), None
            self._slots = np.zeros(keys.max() - self._low + 1, np.int64)
            self._slots[keys - self._low] = np.arange(len(keys))
        else:
            self._order = np.argsort(keys, kind="stable")
            self._sorted = keys[self._order]

    def find(self, ids: np.ndarray) -> np.ndarray:
        """Each id's position among the keys, or -1."""
        if self.keys.dtype == object:
            return np.fromiter(map(self._places.get, ids.tolist(), repeat(-1)), np.int64, len(ids))
        if not len(self.keys):
            return np.full(len(ids), -1)
        if self._order is None:
            places = self._slots.take(ids - self._low, mode="clip")
        else:
            places = self._order.take(np.searchsorted(self._sorted, ids), mode="clip")
        return np.where(self.keys[places] == ids, places, -1)


class Numbered(NamedTuple):
    """Node numbers, and for each way in which ids can be wrong: its name, a mask of such ids, and the reason."""

    numbers: np.ndarray
    faults: tuple[tuple[str, np.ndarray, str], ...] = ()


Numbering = Callable[[np.ndarray], Numbered]


def kept(limit: int | None, origin: str) -> Numbering:
    """Integer ids as they are, below the node count `limit`, which `origin` gave."""

    def number(ids: np.ndarray) -> Numbered:
        stop = MAX_COUNT if limit is None else limit
        if ids.view(np.uint64).max(initial=0) < stop:  # Seen as unsigned, a negative id is huge.
            return Numbered(ids)
        beyond = "is too large to count nodes up to. Pass --relabel."
        if limit is not None:
            beyond = f"does not exist; {origin} gives {limit:,} nodes ({id_span(limit)})."
        negative = "negative ids", ids < 0, "is negative. Correct it, or pass --relabel."
        return Numbered(ids, (negative, ("ids out of range", ids >= stop, beyond)))

    return number


def listed(index: Index, name: str, relabel: bool) -> Numbering:
    """The ids that the file `name` lists: as their positions there if `relabel`, else as they are."""

    def number(ids: np.ndarray) -> Numbered:
        places = index.find(ids)
        return Numbered(places if relabel else ids, (("ids of unknown nodes", places < 0, f"is not in {name}."),))

    return number


def check(numbering: Numbering, ids: np.ndarray, name: str) -> np.ndarray:
    """The numbers of the ids in the file `name`, all of which must have one."""
    numbers, faults = numbering(ids)
    for _, mask, reason in faults:
        if mask.any():
            raise DataError(f"{name}: node {quoted(ids[mask][:1].item())} {reason}")
    return numbers


class Collector:
    """Gathers ids from any number of threads. It gives provisional numbers, as the final ones follow the ids' order."""

    def __init__(self, strings: bool) -> None:
        self._strings = strings
        self._names: dict[str, int] = defaultdict(count().__next__)
        self._integers = [np.empty(0, np.int64)]
        self._lock = threading.Lock()

    def __call__(self, ids: np.ndarray) -> Numbered:
        if self._strings:
            with self._lock:
                return Numbered(np.fromiter(map(self._names.__getitem__, ids.tolist()), np.int64, len(ids)))
        distinct = _distinct([ids])
        with self._lock:
            self._integers.append(distinct)
            # Merging only when the new ids outnumber the old keeps the work linear.
            if sum(map(len, self._integers[1:])) > len(self._integers[0]):
                self._integers = [_distinct(self._integers)]
        return Numbered(ids)

    def finish(self) -> tuple[Index, Callable[[np.ndarray], np.ndarray]]:
        """The ids in ascending order, and the function from provisional numbers to positions among them."""
        if not self._strings:
            index = Index(_distinct(self._integers))
            return index, index.find
        met = cells.objects(list(self._names))
        self._names.clear()
        index = Index(cells.objects(sorted(met)))
        return index, index.find(met).take


def _distinct(arrays: list[np.ndarray]) -> np.ndarray:
    """Like `np.unique`, which in NumPy 2.3 and later hashes, and is many times slower on integers."""
    ids = np.concatenate(arrays)
    ids.sort()
    return ids[np.concatenate([[True], ids[1:] != ids[:-1]])[: len(ids)]]
