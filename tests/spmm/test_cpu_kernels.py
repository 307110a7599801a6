import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import gprep
from gprep.bench.spmm import torch_threads
from gprep.spmm import backends as spmm_backends
from gprep.spmm.cpu import grad as spmm_grad
from gprep.spmm.cpu import multiply as spmm
from gprep.spmm.cpu import parts as spmm_parts
from gprep.spmm.cpu import plan as spmm_plan
from tests.support.spmm import assert_close, by_loop, matrix, normal, torch_gradients


@pytest.fixture
def large(monkeypatch):
    """A matrix with a hub, treated as one that is worth many parts and prefetching."""
    for module in (spmm_parts, spmm_grad):
        monkeypatch.setattr(module, "MIN_PART", 100)
    monkeypatch.setattr(spmm, "PREFETCH_ABOVE", 0)
    monkeypatch.setattr(spmm_backends, "TORCH_GRAIN", 0)
    return matrix([0, 900, *np.random.default_rng(0).integers(0, 9, 300), 0], 70)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_the_bits_do_not_depend_on_the_threads(large, reduce):
    x, weight = normal(70, 100).requires_grad_(), normal(len(large.indices)).requires_grad_()
    grad, results = normal(303, 100, seed=1), []
    for threads in (1, 2, 5):
        out = gprep.spmm(large, x, reduce, weight=weight, threads=threads)
        results.append((out, *torch.autograd.grad(out, (x, weight), grad)))
    expected = by_loop(large, x, reduce, weight), *torch_gradients(large, x, weight, reduce, grad)
    for *actual, reference in zip(*results, expected, strict=True):
        assert all(torch.equal(actual[0], other) for other in actual)
        assert_close(actual[0], reference)


@pytest.fixture
def clustered(monkeypatch):
    """Four hidden communities and some empty rows, treated as large enough to be taken in another order."""
    monkeypatch.setattr(spmm_plan, "ORDER_ABOVE", 0)
    monkeypatch.setattr(spmm_plan, "NEAR", 20)
    rng = np.random.default_rng(0)
    community = rng.permutation(200) % 4
    linked = (community[:, None] == community) & (rng.random((200, 200)) < 0.6)
    linked[::50] = False
    return gprep.Graph(200, np.stack(linked.nonzero()[::-1])).csr(), community


def test_rows_are_taken_by_community_unless_they_are_already(clustered):
    (adj, community), x = clustered, np.ones((200, 100))
    rows = spmm_plan.Plan(adj.indptr, adj.indices, 200, reused=True).order(x, threads=2).rows
    assert sorted(rows) == list(range(200))
    assert np.count_nonzero(np.diff(community[rows[rows % 50 > 0]])) == 3
    banded = np.arange(200).repeat(20)
    assert spmm_plan.Plan(np.arange(201) * 20, banded, 200, reused=True).order(x, threads=2).rows is None


def test_only_a_reused_matrix_with_communities_is_searched(clustered):
    (adj, _), x = clustered, np.ones((200, 100))
    plan = spmm_plan.Plan(adj.indptr, adj.indices, 200)
    assert [plan.order(x, threads=2).rows is None for _ in range(3)] == [True, False, False]
    rng, count = np.random.default_rng(0), 20_000
    for skew in (1, 3):
        indices = rng.permutation(count)[(count * rng.random(20 * count) ** skew).astype(int)]
        plan = spmm_plan.Plan(np.arange(count + 1) * 20, indices, count, reused=True)
        assert plan.order(x, threads=2).rows is None


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_the_order_of_the_rows_changes_no_bit(large, clustered, monkeypatch, reduce):
    adj, _ = clustered
    x, weight = normal(200, 100).requires_grad_(), normal(len(adj.indices)).requires_grad_()

    def run():
        out = gprep.spmm(adj, x, reduce, weight=weight, threads=3)
        return out, *torch.autograd.grad(out, (x, weight), normal(200, 100, seed=1))

    _, ordered = run(), run()
    monkeypatch.setattr(spmm_plan, "ORDER_ABOVE", 1 << 40)
    assert all(map(torch.equal, ordered, run()))


@pytest.mark.parametrize("array", ["indptr", "indices"])
@pytest.mark.parametrize("ordered_first", [False, True])
def test_an_index_spoilt_before_or_after_ordering_is_an_error(large, clustered, monkeypatch, array, ordered_first):
    adj = gprep.CSR(clustered[0].indptr.copy(), clustered[0].indices.copy(), (200, 200))
    x = normal(200, 100).numpy()
    monkeypatch.setattr(spmm_plan, "ORDER_ABOVE", 0 if ordered_first else x.nbytes - 1)
    gprep.spmm(adj, x[:, :50])
    gprep.spmm(adj, x[:, :50] if ordered_first else x)
    getattr(adj, array)[77] = 2**31 - 1
    with pytest.raises(gprep.DataError, match="changed in place"):
        gprep.spmm(adj, x)


def test_parts_are_even_in_entries_and_not_in_rows():
    indptr = np.cumsum([0] + [10_000] * 100 + [100] * 10_000)
    bounds = spmm_parts.row_parts(indptr, indptr[-1], 100, threads=2)
    entries = np.diff(indptr[bounds])
    assert (bounds[0], bounds[-1], len(entries)) == (0, 10_100, 2 * spmm_parts.PARTS_PER_THREAD)
    assert entries.max() < 1.25 * entries.min()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_from_other_threads_and_from_a_forked_child(large):
    x = normal(70, 100).numpy()
    expected = gprep.spmm(large, x, threads=3)
    with ThreadPoolExecutor(4) as pool:
        assert all(
            np.array_equal(out, expected) for out in pool.map(lambda _: gprep.spmm(large, x, threads=3), range(8))
        )
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(gprep.spmm(large, x, threads=3), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.fixture
def two_torch_threads():
    with torch_threads(2):
        yield


def test_tensors_are_multiplied_on_torchs_threads(large, two_torch_threads, monkeypatch):
    x, grad = normal(70, 100).requires_grad_(), normal(303, 100, seed=1)

    def results(threads=None):
        out = gprep.spmm(large, x, threads=threads)
        return out, *torch.autograd.grad(out, x, grad)

    expected = results(threads=1)
    monkeypatch.setattr(spmm, "run_parts", None)
    assert all(map(torch.equal, results(), expected))
    with ThreadPoolExecutor(3) as pool:
        assert all(out.equal(expected[0]) for out in pool.map(lambda _: gprep.spmm(large, x), range(20)))
    large.indices[-1] = 70
    with pytest.raises(gprep.DataError, match="changed in place"):
        gprep.spmm(large, x)


@pytest.mark.parametrize(("before", "rows"), [("gprep.spmm(adj, x)", 400), ("torch.ones(10**6).sum()", 100)])
def test_a_forked_child_does_not_wait_for_its_parents_threads(before, rows):
    script = f"""
import os, signal, numpy as np, torch, gprep
torch.set_num_threads(2)
adj = gprep.CSR(np.arange({rows} + 1) * 100, np.arange({rows} * 100) % 100, ({rows}, 100))
x = torch.ones(100, 100)
{before}
if not os.fork():
    signal.alarm(100)
    os._exit(int(gprep.spmm(adj, x).numpy().mean()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "100\n"


def test_a_small_product_starts_no_threads_that_a_forked_child_would_wait_for():
    script = """
import os, signal, numpy as np, torch, gprep
torch.set_num_threads(2)
gprep.spmm(gprep.CSR(np.arange(101) * 100, np.arange(10_000) % 100, (100, 100)), torch.ones(100, 100))
if not os.fork():
    signal.alarm(30)
    os._exit(int(torch.ones(10**6).mean()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_arrays_that_move_to_shared_memory_are_read_there():
    indptr, indices, x = torch.arange(1001) * 100, torch.arange(100_000) % 70, normal(70, 4)
    adj = torch.sparse_csr_tensor(indptr, indices, torch.ones(len(indices)), (1000, 70), check_invariants=False)
    expected = gprep.spmm(adj, x)
    indptr.share_memory_()
    in_the_old_memory = [torch.full((1001,), -1) for _ in range(100)]
    assert gprep.spmm(adj, x).equal(expected) and in_the_old_memory


@pytest.mark.parametrize("width", [1, 12, 16])
def test_taking_short_rows_by_length_changes_no_bit(width):
    adj, x = matrix(np.random.default_rng(0).integers(0, 20, 5000), 70), normal(70, width).numpy()
    plan = spmm_plan.Plan(adj.indptr, adj.indices, 70)
    first, second = (spmm.multiply(plan, x, None, "sum", 2)[0] for _ in range(2))
    assert sorted(plan.order(x, 2).rows) == list(range(5000))
    assert first.tobytes() == second.tobytes()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_types_round_as_torch_does(dtype):
    every = torch.arange(2**16, dtype=torch.int32).to(torch.int16).view(dtype)
    x = torch.stack([every, every.roll(3), every.roll(1000)])
    adj = gprep.CSR(np.array([0, 2, 4]), np.array([0, 1, 0, 2]), (2, 3))
    torch.testing.assert_close(
        gprep.spmm(adj, x), (x[:1].float() + x[1:].float()).to(dtype), rtol=0, atol=0, equal_nan=True
    )


def test_kernels_are_compiled_once_and_work_on_a_processor_without_extensions(tmp_path):
    script = """
import sys, numpy as np, gprep
adj = gprep.Graph(2, [[0, 1], [1, 1]]).csr()
for reduce in sys.argv[1:]:
    print("result", set(gprep.spmm(adj, np.array([[2] * 150, [3] * 150], np.float16), reduce)[1].tolist()))
"""
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1", "NUMBA_CPU_NAME": "generic"}

    def run(*reductions):
        return subprocess.check_output(
            [sys.executable, "-c", script, *reductions], env=os.environ | settings, text=True
        )

    assert "data saved" in run("sum")
    assert "data saved" in run("max")
    both = run("sum", "max")
    assert "data saved" not in both
    assert [line for line in both.splitlines() if line.startswith("result")] == ["result {5.0}", "result {3.0}"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("reduce", ["mean", "max"])
@pytest.mark.parametrize(
    ("limits", "copied_width"),
    [
        ({"PANELS_FROM_READS": 1}, {4: 32, 2: 64}),
        ({"PANELS_FROM_READS": 1, "_MIN_PANELS": 100}, {4: 272, 2: 288}),
        ({"HUGE_PAGES_ABOVE": 0}, {4: 270, 2: 270}),
    ],
    ids=["panels", "padded", "huge pages"],
)
def test_a_copy_of_the_features_changes_no_bit(large, limits, copied_width, reduce, dtype, monkeypatch):
    x, weight = normal(70, 270).to(dtype).requires_grad_(), normal(len(large.indices))

    def results():
        out = gprep.spmm(large, x, reduce, weight=weight, threads=3)
        return out, *torch.autograd.grad(out, x, normal(303, 270, seed=1).to(dtype))

    expected, allocated, allocate = results(), [], spmm.aligned_empty
    for name, value in limits.items():
        monkeypatch.setattr(spmm, name, value)
    monkeypatch.setattr(spmm, "aligned_empty", lambda shape, kind: allocated.append(shape) or allocate(shape, kind))
    assert all(map(torch.equal, results(), expected))
    assert (70, copied_width[x.itemsize]) in allocated


def test_a_results_memory_is_used_again_only_once_it_is_gone(large, monkeypatch):
    monkeypatch.setattr(spmm, "RECYCLE_FROM", 1)
    x = normal(70, 100)
    first = gprep.spmm(large, x)
    expected, row, address = first.clone(), first[3], first.data_ptr()
    del first
    second = gprep.spmm(large, -x)
    assert second.data_ptr() != address and row.equal(expected[3])
    del row
    third = gprep.spmm(large, x)
    assert third.data_ptr() == address and third.equal(expected)
