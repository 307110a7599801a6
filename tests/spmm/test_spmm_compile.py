"""The custom ops, under torch.compile and under torch's own checks."""

import gc
import subprocess
import sys

import pytest
import scipy.sparse
import torch

import gprep
from gprep.spmm import ops
from tests.support.spmm import DEVICES, REDUCTIONS, as_torch, assert_close, by_loop, matrix, normal

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def whole_graph(function, **options):
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager"} | options)


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize(("reduce", "backend"), [("mean", "aot_eager"), ("max", "inductor")])
def test_two_layers_compile_to_one_graph(where, reduce, backend):
    adj = gprep.Graph(4, [[3, 0, 1, 2, 2], [1, 2, 0, 1, 3]]).csr()
    x, weight = normal(4, 20, device=where).requires_grad_(), normal(5, device=where).requires_grad_()
    grad = normal(4, 20, device=where, seed=1)

    def layers(x, weight):
        return gprep.spmm(adj, gprep.spmm(adj, x, reduce, weight=weight))

    compiled = whole_graph(layers, backend=backend)
    for _ in range(2):
        actual, expected = compiled(x, weight), layers(x, weight)
        assert torch.equal(actual, expected)
        torch.testing.assert_close(*(torch.autograd.grad(out, (x, weight), grad) for out in (actual, expected)))


def test_compiled_code_checks_a_matrix_once_and_frees_it(checks):
    first, second, x = matrix([2, 1], 2), matrix([1, 2], 2, seed=1), normal(2, 20)
    compiled = whole_graph(lambda a, b, x: gprep.spmm(a, x) + gprep.spmm(b, x))
    gc.collect()
    before = len(ops._backends)
    for _ in range(4):
        assert_close(compiled(first, second, x), by_loop(first, x, "sum") + by_loop(second, x, "sum"))
    gprep.spmm(first, x)
    assert len(checks) == 2
    del first, second
    gc.collect()
    assert len(ops._backends) == before


def test_a_new_matrix_on_each_step_does_not_compile_again():
    compiled = whole_graph(lambda adj, x: gprep.spmm(adj, x, "max"))
    for size in range(3, 15):  # More than the compiler's limit, past which fullgraph is an error.
        adj, x = matrix(range(size), size + 2), normal(size + 2, 20).requires_grad_()
        assert_close(compiled(adj, x), by_loop(adj, x, "max"))


def test_a_matrix_that_was_first_used_for_inference_can_be_trained_with():
    compiled, x = whole_graph(lambda adj, x: gprep.spmm(adj, x)), normal(1, 20).requires_grad_()
    adj = matrix([2, 1], 1)
    with torch.inference_mode():
        assert torch.equal(gprep.spmm(adj, x), compiled(adj, x))
    for function in (gprep.spmm, compiled):
        assert torch.autograd.grad(function(adj, x).sum(), x)[0].tolist() == [[3] * 20]


def test_the_first_call_of_a_process_may_be_a_compiled_one():
    script = (
        "import gprep, torch; adj = gprep.Graph(2, [[0], [1]]).csr();"
        "print(torch.compile(lambda x: gprep.spmm(adj, x), fullgraph=True, backend='eager')(torch.ones(2)).tolist())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0.0, 1.0]\n"


@pytest.mark.parametrize("kind", ["scipy", "torch"])
def test_other_matrices_work_with_a_graph_break(kind):
    adj, x, values = matrix([2, 0, 3], 4), normal(4, 20).requires_grad_(), normal(5)
    other = as_torch(adj, values)
    if kind == "scipy":
        other = scipy.sparse.csr_matrix((values.numpy(), adj.indices, adj.indptr), adj.shape)
    out = torch.compile(lambda x: gprep.spmm(other, x * 2).relu(), backend="aot_eager")(x)
    assert_close(out, by_loop(adj, x * 2, "sum", values).relu())
    assert out.requires_grad


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("reduce", REDUCTIONS[1:3])
def test_the_op_passes_torchs_checks(where, reduce):
    adj = matrix([2, 0, 3], 4)
    x, weight = normal(4, 20, device=where).requires_grad_(), normal(5, device=where).requires_grad_()
    structure = torch.zeros(1), torch.from_numpy(adj.indptr), torch.from_numpy(adj.indices), None
    results = torch.library.opcheck(ops.spmm, (*structure, x, weight, reduce, 0, 3, reduce == "min"))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.filterwarnings("ignore")
def test_tracers_and_transforms_see_the_op_where_no_gradient_is_needed():
    from torch.fx.experimental.proxy_tensor import make_fx

    adj, x = gprep.Graph(3, [[0, 1, 2], [1, 2, 2]]).csr(), torch.randn(2, 3, 4)
    expected = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 1]]) @ x

    def layer(features):
        return gprep.spmm(adj, features)

    torch.testing.assert_close(layer(x[1]), expected[1])
    torch.testing.assert_close(torch.vmap(layer)(x), expected)
    torch.testing.assert_close(make_fx(layer)(x[0])(x[1]), expected[1])
