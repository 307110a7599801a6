"""What spmm accepts, what it refuses, and what it remembers."""

import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import scipy.sparse
import torch

import gprep
from gprep import DataError, UsageError
from tests.support.spmm import REDUCTIONS, as_torch, assert_close, by_loop, matrix, normal

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support", "ignore:Sparse invariant checks")


def as_scipy(adj, values=None, kind=scipy.sparse.csr_array):
    values = np.ones(len(adj.indices)) if values is None else np.asarray(values)
    return kind((values, adj.indices, adj.indptr), adj.shape)


@pytest.fixture(params=[np.asarray, torch.as_tensor], ids=["array", "tensor"])
def x(request):
    return request.param(normal(4, 20).numpy())


def test_the_values_of_scipy_and_torch_matrices_are_weights_unless_replaced(x):
    adj, values, weight = matrix([2, 0, 3], 4), normal(5), [1, 2, 3, 4, 5]
    for other in (as_scipy(adj, values), as_scipy(adj, values, scipy.sparse.csr_matrix), as_torch(adj, values)):
        out = gprep.spmm(other, x, "max")
        assert (type(out), out.dtype) == (type(x), x.dtype)
        assert_close(out, by_loop(adj, x, "max", values))
        assert_close(gprep.spmm(other, x, "max", weight=weight), by_loop(adj, x, "max", weight))


def test_a_torch_matrix_gets_a_gradient(device):
    adj, x = gprep.Graph(2, [[0, 1], [1, 1]]).csr(), torch.tensor([5.0, 7], device=device)
    values = torch.ones(2, device=device, requires_grad=True)
    gprep.spmm(as_torch(adj, values), x).sum().backward()
    assert values.grad.tolist() == [5, 7]


def test_arrays_need_no_torch():
    script = (
        "import gprep, sys; g = gprep.Graph(3, [[2, 1], [0, 0]]);"
        "print(gprep.spmm(g.csr(), [0, -3, -9], weight=[1, 2]).tolist(), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[-15.0, 0.0, 0.0] False\n"


def test_arrays_that_are_read_only_strided_or_of_unusual_types(x):
    adj, weight = matrix([2, 0, 3], 4), normal(5).numpy()
    indices = adj.indices.copy()
    indices.flags.writeable = False
    for indptr, ids in ((adj.indptr.astype(">u2"), adj.indices.repeat(2)[::2]), (adj.indptr.tolist(), indices)):
        out = gprep.spmm(gprep.CSR(indptr, ids, adj.shape), x, weight=weight.astype(">f8")[::-1, None])
        assert_close(out, by_loop(adj, x, "sum", weight[::-1].copy()))
    assert_close(gprep.spmm(adj, np.asfortranarray(np.asarray(x).astype(">f4"))), by_loop(adj, x, "sum"))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_sharded_dataset_whole_and_shard_by_shard(tmp_path, reduce):
    edges, x = np.random.default_rng(0).integers(0, 50, (2, 400)), normal(50, 20).numpy()
    graph = gprep.Graph(50, edges, node={"feat": x})
    dataset = gprep.shard(gprep.write([graph], tmp_path / "graph"), count=3)
    expected = by_loop(graph.csr(), x, reduce)
    assert_close(gprep.spmm(dataset[0].csr(), dataset[0].node["feat"], reduce), expected)
    assert len(dataset.shards) == 3
    assert_close(np.concatenate([gprep.spmm(shard.csr(), x, reduce) for shard in dataset.shards]), expected)


@pytest.mark.parametrize(
    ("indptr", "indices", "message"),
    [
        ([0, 1, 2], [0, 4], r"Row 1 of the matrix has the column 4, .* 4 columns \(ids 0 to 3\)"),
        ([0, 1, 2], [-1, 0], "Row 0 of the matrix has the column -1"),
        ([0, 1, 2], [0, 2**32], "has the column 4294967296"),
        ([0, 3, 2], [0, 1], "falls from 3 to 2 at row 1"),
        ([1, 1, 2], [0, 1], "runs from 1 to 2"),
        ([0, 1, 9], [0, 1], "runs from 0 to 9"),
        ([0, 2], [0, 1], r"for 2 rows, expected \(3,\)"),
    ],
)
def test_bad_indices_are_errors(x, indptr, indices, message):
    adj = gprep.CSR(np.array(indptr), np.array(indices), (2, 4))
    unchecked = scipy.sparse.csr_array(adj.shape)
    unchecked.indptr, unchecked.indices, unchecked.data = adj.indptr, adj.indices, np.ones(2)
    for bad in (adj, adj, as_torch(adj), unchecked):
        with pytest.raises(DataError, match=message):
            gprep.spmm(bad, x)


def test_bad_arguments_say_what_to_do(x):
    adj = matrix([2, 0, 3], 4)
    for other, message in [
        (as_scipy(adj).tocoo(), r"adj\.tocsr\(\)"),
        (as_scipy(adj).tocsc(), r"adj\.tocsr\(\)"),
        (torch.eye(4).to_sparse(), r"adj\.to_sparse_csr\(\)"),
        (torch.eye(4), r"adj\.to_sparse_csr\(\)"),
        (torch.ones(2, 4, 4).to_sparse_csr(), r"expected \(rows, columns\)"),
        (gprep.Graph(4), r"g\.csr\(\)"),
        (matrix([1], 5), "expected 5 rows"),
        (as_scipy(adj, np.ones(5, complex)), "expected real numbers"),
    ]:
        with pytest.raises(UsageError, match=message):
            gprep.spmm(other, x)
    for options, message in [
        ({"reduce": "amax"}, "Did you mean max"),
        ({"weight": np.ones(4)}, r"expected \(5,\)"),
        ({"weight": list("abcde")}, "expected real numbers"),
        ({"threads": 0}, "1 or more"),
    ]:
        with pytest.raises(UsageError, match=message):
            gprep.spmm(adj, x, **options)
    with pytest.raises(UsageError, match=r"dtype bool; .* Convert it with x\."):
        gprep.spmm(adj, x > 0)
    with pytest.raises(DataError, match="must be integers"):
        gprep.spmm(gprep.CSR(adj.indptr, adj.indices + 0.5, adj.shape), x)
    with pytest.raises(DataError, match="edge_ids must name each"):
        gprep.spmm(gprep.CSR(adj.indptr, adj.indices, adj.shape, edge_ids=np.array([0, 1, 2, 3, 3])), x)


@pytest.mark.parametrize(
    "sparse", [torch.eye(4).to_sparse(), scipy.sparse.eye(4), gprep.Sparse(np.zeros((2, 0), int), np.zeros(0), (4, 4))]
)
def test_sparse_features_are_refused(sparse):
    with pytest.raises(UsageError, match="must be dense"):
        gprep.spmm(matrix([1], 4), sparse)


@pytest.mark.parametrize("convert", [lambda adj: adj, as_scipy, as_torch], ids=["gprep", "scipy", "torch"])
def test_a_matrix_is_checked_once_and_then_freed(x, checks, convert):
    adj = convert(matrix([2, 0, 3], 4))
    for reduce in REDUCTIONS:
        gprep.spmm(adj, x, reduce)
    assert checks == [(3, 4)]
    indices = adj.col_indices().untyped_storage() if torch.is_tensor(adj) else adj.indices
    alive = weakref.ref(adj), weakref.ref(indices)
    del adj, indices
    gc.collect()
    assert [reference() for reference in alive] == [None, None]


def test_a_used_matrix_pickles_and_a_freed_one_still_gives_gradients():
    adj, x = matrix([2, 1], 1), normal(1, 20).requires_grad_()
    out = gprep.spmm(adj, x)
    assert torch.equal(gprep.spmm(pickle.loads(pickle.dumps(adj)), x), out)
    del adj
    out.sum().backward()
    assert x.grad.tolist() == [[3] * 20]


def test_changes_that_scipy_and_torch_make_in_place_are_followed(device):
    def run(adj):
        x = torch.tensor([1.0, 10], device=device, requires_grad=True)
        out = gprep.spmm(adj, x)
        out.backward()
        return out.item(), x.grad.tolist()

    adj = gprep.CSR(np.array([0, 2]), np.array([1, 0]), (1, 2))
    from_torch, from_scipy = as_torch(adj, torch.tensor([2.0, 3])), as_scipy(adj, [2.0, 3])
    assert run(from_scipy) == run(from_torch) == (23, [3, 2])
    from_scipy.sort_indices()
    assert run(from_scipy) == (23, [3, 2])
    from_scipy.data[0] = 0
    assert run(from_scipy) == (20, [0, 2])
    from_scipy.eliminate_zeros()
    assert run(from_scipy) == (20, [0, 2])
    from_torch.col_indices()[:] = torch.tensor([0, 1])
    assert run(from_torch) == (32, [2, 3])


@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("array", ["indptr", "indices"])
@pytest.mark.parametrize("value", [-(2**31), 2**31 - 1])
def test_an_index_that_goes_bad_after_the_check_is_an_error_and_no_crash(reduce, array, value):
    adj, x, weight = matrix([1, 1, 3], 4), normal(4, 20).requires_grad_(), normal(5).requires_grad_()
    out = gprep.spmm(adj, x, reduce, weight=weight)
    getattr(adj, array)[1] = value
    with pytest.raises(DataError, match="changed in place"):
        gprep.spmm(adj, x, reduce, weight=weight)
    if reduce == "sum" or array == "indices":  # The gradients of max do not read indptr.
        with pytest.raises(DataError):
            out.sum().backward()


@pytest.mark.cuda
def test_a_gpu_has_its_own_copy_of_the_matrix():
    adj, x = matrix([1, 1, 3], 4), normal(4, 20, device="cuda")
    before = gprep.spmm(adj, x)
    adj.indices[:] = 2**31 - 1
    assert torch.equal(gprep.spmm(adj, x), before)
    with pytest.raises(DataError, match="has the column 2147483647"):
        gprep.spmm(as_torch(adj, torch.ones(5, device="cuda")), x)
