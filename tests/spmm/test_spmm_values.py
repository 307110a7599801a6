"""Results and gradients, from both families of kernels."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gprep
from tests.support.spmm import DEVICES, REDUCTIONS, as_torch, assert_close, by_loop, matrix, normal, torch_gradients

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support", "ignore::RuntimeWarning")

COUNTS = [3, 0, 1, 31, 0, 6, 5, 0]
INF, NAN = float("inf"), float("nan")


@pytest.mark.parametrize(("reduce", "first"), [("sum", -12), ("add", -12), ("mean", -6), ("min", -9), ("max", -3)])
def test_a_graph_small_enough_to_check_by_eye(device, reduce, first):
    adj = gprep.Graph(3, [[1, 2], [0, 0]]).csr()
    assert gprep.spmm(adj, torch.tensor([0.0, -3, -9], device=device), reduce).tolist() == [first, 0, 0]


def test_messages_flow_from_source_to_destination(device):
    assert gprep.spmm(gprep.Graph(2, [[0], [1]]).csr(), torch.tensor([5.0, 7], device=device)).tolist() == [0, 5]


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(("rows", "columns", "width"), [(3, 3, 4), (0, 3, 4), (3, 0, 4), (0, 0, 4), (3, 3, 0)])
def test_no_edges_give_zeros(device, reduce, rows, columns, width):
    x, weight = normal(columns, width, device=device).requires_grad_(), normal(0, device=device).requires_grad_()
    out = gprep.spmm(matrix([0] * rows, columns), x, reduce, weight=weight)
    out.sum().backward()
    assert torch.equal(out.cpu(), torch.zeros(rows, width))
    assert torch.equal(x.grad, torch.zeros_like(x))
    assert weight.grad.shape == (0,)


@pytest.mark.parametrize("width", [1, 3, 15, 16, 17, 100, 256, 385, 801])
def test_every_width(device, width):
    adj, x = matrix(COUNTS, 9), normal(9, width, device=device)
    assert_close(gprep.spmm(adj, x), by_loop(adj, x, "sum"))


@pytest.mark.parametrize("reduce", ["mean", "max"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_every_dtype_with_int64_indices(device, reduce, dtype):
    adj = matrix(COUNTS, 9, np.int64)
    x, weight = normal(9, 20, dtype=dtype, device=device), normal(46, dtype=dtype, device=device, seed=1)
    grad = normal(8, 20, dtype=dtype, device=device, seed=2)
    out = gprep.spmm(adj, x.requires_grad_(), reduce, weight=weight.requires_grad_())
    out.backward(grad)
    assert out.dtype == x.grad.dtype == weight.grad.dtype == dtype
    assert_close(out, by_loop(adj, x, reduce, weight))
    for actual, expected in zip((x.grad, weight.grad), torch_gradients(adj, x, weight, reduce, grad), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_types_accumulate_in_float32(device, dtype):
    adj = gprep.CSR(np.array([0, 65]), np.array([0] + [1] * 64), (1, 2))
    assert gprep.spmm(adj, torch.tensor([4096, 1], dtype=dtype, device=device)).item() == 4160


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_infinity_and_nan_survive(device, reduce, requires_grad):
    rows = [[0], [1], [2, 3], [3, 2], [0, 1], [3, 0], [1, 3], [2] + [3] * 12, [3] * 12 + [2], [1] * 12, [3]]
    adj = gprep.CSR(np.cumsum([0, *map(len, rows)], dtype=np.int32), np.concatenate(rows).astype(np.int32), (11, 4))
    x = torch.tensor([INF, -INF, NAN, 1.0], device=device)[:, None].repeat(1, 20).requires_grad_(requires_grad)
    assert_close(gprep.spmm(adj, x, reduce), by_loop(adj, x, reduce))


@pytest.mark.parametrize("reduce", REDUCTIONS)
@settings(max_examples=8)
@given(
    counts=st.lists(st.integers(0, 14), min_size=1, max_size=6).filter(any),
    columns=st.integers(1, 5),
    seed=st.integers(0, 99),
)
def test_results_and_gradients_equal_torchs_even_with_ties(device, reduce, counts, columns, seed):
    adj = matrix(counts, columns, seed=seed)
    x = normal(columns, 20, device=device, seed=seed).round().requires_grad_()
    weight = normal(sum(counts), device=device, seed=seed + 1).round().requires_grad_()
    grad = normal(len(counts), 20, device=device, seed=seed + 2)
    out = gprep.spmm(adj, x, reduce, weight=weight)
    assert_close(out, by_loop(adj, x, reduce, weight))
    actual = torch.autograd.grad(out, (x, weight), grad)
    torch.testing.assert_close(
        [g.cpu().double() for g in actual], torch_gradients(adj, x, weight, reduce, grad), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize(("reduce", "width"), [*((reduce, 20) for reduce in REDUCTIONS), ("max", 200)])
def test_gradients_without_weights(device, reduce, width):
    adj, grad = matrix(COUNTS, 4), normal(8, width, device=device, seed=1)
    x = normal(4, width, device=device).requires_grad_()
    gprep.spmm(adj, x, reduce).backward(grad)
    assert_close(x.grad, torch_gradients(adj, x, torch.ones(46), reduce, grad)[0])


def test_weights_and_their_gradients_are_in_the_graphs_edge_order(device):
    adj = gprep.Graph(3, [[2, 0, 1], [1, 2, 0]]).csr()
    x = torch.tensor([1.0, 10, 100], device=device, requires_grad=True)
    weight = torch.tensor([2.0, 3, 4], device=device, requires_grad=True)
    out = gprep.spmm(adj, x, weight=weight)
    out.sum().backward()
    assert (out.tolist(), weight.grad.tolist(), x.grad.tolist()) == ([40, 200, 3], [100, 1, 10], [3, 4, 2])


def test_features_of_any_shape_and_stride(device):
    adj, x = matrix(COUNTS, 9), normal(10, 2, 9, device=device).permute(2, 1, 0)
    assert_close(gprep.spmm(adj, x), by_loop(adj, x.reshape(9, 20), "sum").reshape(8, 2, 10))
    unaligned = normal(181, device=device)[1:].view(9, 20)
    assert_close(gprep.spmm(adj, unaligned), by_loop(adj, unaligned, "sum"))


@pytest.mark.cuda
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_hub_rows_give_the_same_bits_on_every_run(reduce):
    counts = [300_000, *np.random.default_rng(0).integers(0, 200, 20_000)]
    adj, grad = matrix(counts, 5_000), normal(len(counts), 100, device="cuda")
    x = normal(5_000, 100, device="cuda", seed=1).requires_grad_()
    weight = normal(sum(counts), device="cuda", seed=2).requires_grad_()

    def run():
        out = gprep.spmm(adj, x, reduce, weight=weight)
        return out, *torch.autograd.grad(out, (x, weight), grad)

    first = run()
    assert_close(first[0], by_loop(adj, x, reduce, weight))
    assert all(torch.equal(a, b) for _ in range(3) for a, b in zip(first, run(), strict=True))


@pytest.mark.cuda
def test_offsets_past_32_bits():
    rows = 2**31 // 128 + 1000
    x = torch.zeros((rows, 128), dtype=torch.float16, device="cuda")
    x[-1] = 3
    indptr = np.zeros(rows + 1, np.int32)
    indptr[-1] = 2
    out = gprep.spmm(gprep.CSR(indptr, np.array([rows - 1] * 2, np.int32), (rows, rows)), x)
    assert out[-1].tolist() == [6] * 128
    assert not out[:-1].any()


@pytest.mark.parametrize("where", DEVICES)
def test_real_ogbl_ddi_equals_torch_before_and_after_reorder(real_data, where):
    dataset = gprep.prepare(real_data / "ogb" / "ogbl_ddi")
    adj, renumbered, x = dataset[0].csr(), gprep.reorder(dataset)[0], normal(4267, 16, device=where)
    old_ids = torch.tensor(np.asarray(renumbered.node["orig_id"]))
    for reduce, theirs in zip(REDUCTIONS, ["sum", "mean", "amin", "amax"], strict=True):
        expected = torch.sparse.mm(as_torch(adj).double(), x.cpu().double(), theirs)
        assert_close(gprep.spmm(adj, x, reduce), expected)
        assert_close(gprep.spmm(renumbered.csr(), x[old_ids], reduce), expected[old_ids])
