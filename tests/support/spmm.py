"""Matrices for SpMM tests, and references that share no code with gprep's kernels."""

import numpy as np
import pytest
import torch

import gprep

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
REDUCTIONS = ["sum", "mean", "min", "max"]
TOLERANCE = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def matrix(counts, columns, dtype=np.int32, seed=0):
    """Rows with these numbers of entries, unsorted and with duplicates."""
    indptr = np.concatenate([[0], np.cumsum(counts)]).astype(dtype)
    indices = np.random.default_rng(seed).integers(0, max(columns, 1), indptr[-1]).astype(dtype)
    return gprep.CSR(indptr, indices, (len(counts), columns))


def normal(*shape, dtype=torch.float32, device="cpu", seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64).to(device, dtype)


def by_loop(adj, x, reduce, weight=None):
    """The definition, in float64."""
    x = torch.as_tensor(x).detach().cpu().double().numpy()
    weight = np.ones(len(adj.indices)) if weight is None else torch.as_tensor(weight).detach().cpu().double().numpy()
    out = np.zeros((adj.shape[0], x.shape[1]))
    for row in np.flatnonzero(np.diff(adj.indptr)):
        entries = slice(adj.indptr[row], adj.indptr[row + 1])
        with np.errstate(invalid="ignore"):
            out[row] = getattr(np, reduce)(x[adj.indices[entries]] * weight[entries, None], axis=0)
    return torch.from_numpy(out)


def as_torch(adj, values=None):
    values = torch.ones(len(adj.indices)) if values is None else values
    arrays = (torch.tensor(ids, dtype=torch.int64, device=values.device) for ids in (adj.indptr, adj.indices))
    return torch.sparse_csr_tensor(*arrays, values, adj.shape, check_invariants=False)


def torch_gradients(adj, x, weight, reduce, grad):
    """The gradients of x and of the weights from torch's CPU kernel, in float64."""
    x, sparse = x.detach().cpu().double(), as_torch(adj, weight.detach().cpu().double())
    out = torch.sparse.mm(
        sparse.requires_grad_(), x.requires_grad_(), {"min": "amin", "max": "amax"}.get(reduce, reduce)
    )
    for_x, for_sparse = torch.autograd.grad(out, (x, sparse), grad.cpu().double())
    return for_x, for_sparse.values()


def assert_close(actual, expected, dtype=None):
    """Equal to within the rounding of `dtype`, relative to the largest finite value expected."""
    actual = torch.as_tensor(actual).detach().cpu()
    tolerance = TOLERANCE[dtype or actual.dtype]
    scale = float(expected.detach().nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0
    torch.testing.assert_close(
        actual.double(), expected.detach().cpu().double(), rtol=0, atol=tolerance * scale, equal_nan=True
    )
