"""Some of a collection's graphs."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gprep.dataset.batches import Batches
from gprep.errors import OutOfRangeError, UsageError
from gprep.model.batch import Batch
from gprep.model.graph import Graph
from gprep.model.indexing import is_one_index, row_ids
from gprep.model.values import as_values

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


class Subset:
    """A sequence of a dataset's graphs, which copies none. `ids` are their ids in the dataset."""

    ids: np.ndarray

    def __init__(self, dataset: "Dataset", ids: np.ndarray) -> None:
        self._dataset, self.ids = dataset, ids

    def __repr__(self) -> str:
        return f"Subset({len(self):,} graphs of {self._dataset!r})"

    def __fspath__(self) -> str:
        raise UsageError("A subset is not stored, and a step needs a dataset. Store it with gprep.write(subset, path).")

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Graph]:
        return (self._dataset[index] for index in self.ids.tolist())

    def __getitem__(self, index: Any) -> Any:
        """A graph, or a smaller subset. The index counts within this one, as it does for the other methods."""
        if not is_one_index(index):
            return Subset(self._dataset, self._chosen(index))
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(f"There is no graph {index}; the subset has {len(self):,}.")
        return self._dataset[self.ids[int(index)]]

    def __getitems__(self, ids: Any) -> Sequence[Graph]:
        return self._dataset.__getitems__(self._chosen(ids))

    def batch(self, ids: Any) -> Batch:
        return self._dataset.batch(self._chosen(ids))

    def batches(self, batch_size: int, **options: Any) -> Batches:
        """As `Dataset.batches` does for a split."""
        return self._dataset.batches(batch_size, self.ids, **options)

    def _chosen(self, ids: Any) -> np.ndarray:
        places = row_ids(ids if isinstance(ids, slice) else as_values(ids, "The index"), len(self), "graph")
        return self.ids[places.reshape(-1)]
