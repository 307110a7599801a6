"""The rules for what a user writes to a store."""

from typing import Any

import numpy as np
import torch

from gprep.errors import DataError, UsageError
from gprep.features.index import RowRange
from gprep.features.ragged import Ragged
from gprep.features.tiers import Tiers
from gprep.model.names import Group, describe
from gprep.model.values import as_values


def whole(value: Any, group: Group, name: str, rows: RowRange | None) -> tuple[torch.Tensor, RowRange]:
    """`value` as a tensor, and its rows. `rows` is None if this is the first attribute of its group."""
    what = f"The {describe(group)} attribute {name!r}"
    values = _as_tensor(value, what)
    if not values.ndim:
        raise DataError(f"{what} is a single value; expected a row for each {describe(group)}.")
    if rows and len(values) != len(rows.span):
        raise DataError(
            f"{what} has shape {tuple(values.shape)}; expected {len(rows.span):,} rows. "
            "To change only some, give their ids: store[group, name, ids] = rows."
        )
    return values, rows or RowRange(len(values), range(len(values)))


def update(table: Tiers | Ragged, index: Any, value: Any, what: str) -> None:
    """Write `value`, broadcast to the rows at `index`. Of repeated ids the last wins. An error changes nothing."""
    if not isinstance(table, Tiers):
        raise UsageError(f"The {what} holds {table}, whose rows cannot be changed. Set the whole tensor instead.")
    selected, values = table.rows.select(index), _as_tensor(value, f"The value for the {what}")
    shape, ids = (*selected.shape, *table.form.shape), selected.reshape(-1).cpu()
    table.rows.check(ids)
    try:
        values = values.expand(shape).reshape(len(ids), *table.form.shape)
    except RuntimeError as error:
        raise DataError(f"The value for the {what} has shape {tuple(values.shape)}; expected {shape}.") from error
    parts = table.form.encode(values, lambda row: f"Row {int(ids[row])} of the {what}")
    distinct, from_end = np.unique(ids.numpy()[::-1], return_index=True)
    last = torch.from_numpy(len(ids) - 1 - from_end)
    table.put(torch.from_numpy(distinct), [part[last] for part in parts])


def _as_tensor(value: Any, what: str) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        array = as_values(value, what)
        if isinstance(array, np.ndarray) and array.dtype != object:
            value = torch.from_numpy(np.require(array, array.dtype.name, ["C", "W"]))
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_complex():
        raise DataError(f"{what} is sparse, complex or text; only dense real numbers can be written to a store.")
    return value.detach()
