"""Sparse and text attributes, whose rows differ in size and so stay in the dataset's files."""

from typing import Any

import torch

from gprep.features.index import RowRange
from gprep.features.tiers import TIERS, Usage
from gprep.format.column import ColumnReader
from gprep.model.packed import Packed
from gprep.model.sparse import Sparse


class Ragged:
    """Reads like a `Tiers` with every row in the mapped tier. It cannot be changed in place."""

    changed = False

    def __init__(self, attribute: ColumnReader, rows: RowRange, device: torch.device) -> None:
        self._attribute, self.rows, self.device = attribute, rows, device
        self.shape = (len(rows.span), *attribute.shape[1:])
        self.is_text = attribute.encoding.kind != "sparse"
        self.hits = [0] * len(TIERS)

    def __str__(self) -> str:
        return str(self._attribute.encoding)

    def usage(self) -> list[Usage]:
        size = round(self.shape[0] * self._attribute.row_bytes)
        return [Usage(0, 0, 0), Usage(0, 0, 0), Usage(self.shape[0], size, self.hits[-1])]

    def gather(self, ids: torch.Tensor, dtype: torch.dtype | None = None) -> Any:
        """A sparse COO tensor on the device or, for text, a NumPy array of objects."""
        self.rows.check(ids)
        rows = self.unpack(self.take(ids), dtype)
        self.hits[-1] += len(ids)
        return rows

    def take(self, ids: torch.Tensor) -> Packed:
        return self._attribute.take(ids.cpu().long().numpy())

    def unpack(self, packed: Packed, dtype: torch.dtype | None) -> Any:
        rows = self._attribute.unpack(packed)
        if not isinstance(rows, Sparse):
            return rows
        options: dict[str, Any] = {"is_coalesced": True, "check_invariants": False}
        entries = torch.from_numpy(rows.coords), torch.from_numpy(rows.data)
        return torch.sparse_coo_tensor(*entries, rows.shape, dtype=dtype, device=self.device, **options)
