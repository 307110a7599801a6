"""What an index selects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gprep.errors import OutOfRangeError, UsageError
from gprep.model.indexing import row_ids

_ID_DTYPES = (torch.int32, torch.int64)


@dataclass(frozen=True)
class RowRange:
    """A group has `total` rows, of which a store holds `span`. Ids count through all of them, on every rank."""

    total: int
    span: range

    def select(self, index: Any) -> torch.Tensor:
        """int32 or int64 ids in the index's shape, on its device and perhaps sharing its memory.

        Their range is not yet checked: the kernels do that as they read, and `check` says what was wrong.
        """
        if isinstance(index, torch.Tensor):
            if index.dtype in _ID_DTYPES:
                return index
            if index.dtype == torch.bool and index.shape == (self.total,):
                return index.nonzero().view(-1)
            index = index.detach().cpu()
            index = (index.float() if index.is_floating_point() else index).numpy()
        if index is None or index is Ellipsis or (isinstance(index, slice) and index == slice(None)):
            return torch.arange(self.span.start, self.span.stop)
        try:
            return torch.from_numpy(np.require(row_ids(index, self.total), requirements=["C", "W"]))
        except (TypeError, ValueError) as error:
            raise UsageError(f"The index selects no rows. {error}") from error

    def check(self, ids: torch.Tensor, *, any_rank: bool = False) -> None:
        if not ids.numel():
            return
        extremes = [int(extreme) for extreme in torch.aminmax(ids)]
        row_ids(extremes, self.total)
        if foreign := [extreme for extreme in extremes if extreme not in self.span and not any_rank]:
            raise OutOfRangeError(f"Row {foreign[0]} belongs to another rank; this one holds {self.span}.")
