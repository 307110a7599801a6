"""The torch dtypes that SpMM's kernels work in, on either device."""

import torch

from gprep.model.indexing import INT32_LIMIT


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """The dtype of weights and running totals for features of `dtype`."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def id_dtype(largest: int) -> torch.dtype:
    return torch.int32 if largest <= INT32_LIMIT else torch.int64
