"""One rank's batches of whole graphs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gprep.dataset.collection import Collection
from gprep.dataset.epochs import EpochCounter, Epochs, Schedule
from gprep.model.batch import Batch
from gprep.model.indexing import offsets_of, spans
from gprep.model.names import Group
from gprep.model.padding import Padding, given_rows
from gprep.model.schedule import Batching

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset

# A small batch costs more in NumPy calls than in copying, so a window of batches is read at once and then sliced.
WINDOW_BYTES = 4 << 20
# A window needs an object for each graph, and 700 new objects would start Python's garbage collector.
WINDOW_GRAPHS = 576
LOOKAHEAD_GRAPHS = 1 << 13


class Batches(Epochs[Batch]):
    """Has a length, can be iterated more than once and indexed by step, and pickles without the data."""

    def __init__(
        self,
        dataset: "Dataset",
        ids: np.ndarray,
        batching: Batching,
        padding: Padding | None,
        counter: EpochCounter,
        start: int,
    ) -> None:
        self._dataset, self._ids, self._padding = dataset, ids, padding
        super().__init__(batching, counter, start, advancing=batching.shuffle)

    def _input_ids(self) -> np.ndarray:
        return self._ids

    def _assign_batches(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """If some batch does not fit its padding, this fails before the first step, and not in the middle."""
        share, offsets = super()._assign_batches(order)
        if self._padding:
            for group, (starts, stops) in self._dataset._collection.ranges(share).items():
                self._padding.check_room(group, int(np.diff(offsets_of(stops - starts)[offsets]).max(initial=0)))
        return share, offsets

    def _batch_at(self, schedule: Schedule, step: int) -> Batch:
        batch = self._dataset.batch(schedule.inputs(step))
        return self._padding.apply(batch) if self._padding else batch

    def _batches(self, schedule: Schedule, steps: range) -> Iterator[Batch]:
        for window, offsets in windows(self._dataset._collection, schedule.share, schedule.offsets[steps.start :]):
            for step in range(len(offsets) - 1):
                batch = window._slice(offsets[step], offsets[step + 1]) if len(offsets) > 2 else window
                yield self._padding.apply(batch) if self._padding else batch


def windows(collection: Collection, ids: np.ndarray, offsets: np.ndarray) -> Iterator[tuple[Batch, list[int]]]:
    """Consecutive batches joined, with their offsets. A window is one batch, or within about WINDOW_BYTES."""
    size = int(np.diff(offsets).max(initial=1))
    for low, high in spans(len(offsets) - 1, max(LOOKAHEAD_GRAPHS // size, 1)):
        ranges = collection.ranges(ids[offsets[low] : offsets[high]])
        bounds = offsets[low : high + 1] - offsets[low]
        cost = sum((stops - starts) * collection.row_bytes(group) for group, (starts, stops) in ranges.items())
        spent = offsets_of(np.asarray(cost, np.int64))[bounds]
        first = 0
        while first < high - low:
            fitting = int(spent.searchsorted(spent[first] + WINDOW_BYTES, "right")) - 1
            last = max(min(fitting, first + WINDOW_GRAPHS // size), first + 1)
            graphs = slice(bounds[first], bounds[last])
            window = collection.batch({group: (a[graphs], b[graphs]) for group, (a, b) in ranges.items()})
            yield window, (bounds[first : last + 1] - bounds[first]).tolist()
            first = last


def plan_padding(collection: Collection, pad: Any, size: int, order: np.ndarray) -> Padding:
    """Shapes that depend on neither the epoch nor the rank. True stands for the largest batch there could be."""
    # A split that repeats graphs can make a larger batch than the dataset's largest graphs do.
    choices = [collection.ranges(np.arange(collection.num_graphs)), collection.ranges(order)]

    def most(counts: Iterator[np.ndarray]) -> int:
        return max(int(np.sort(each)[-size:].sum()) for each in counts)

    rows: dict[Group, int] = {None: size + 1}
    if pad is True:
        for group in collection.counts:
            rows[group] = most(ranges[group][1] - ranges[group][0] for ranges in choices) + isinstance(group, str)
    else:
        rows |= given_rows(pad, list(collection.counts))
    entries = {
        (group, name): most(column.entries(*ranges[group]) for ranges in choices)
        for group, columns in collection.columns.items()
        for name, column in columns.items()
        if column.attribute.encoding.kind == "sparse"
    }
    return Padding(rows, entries)
