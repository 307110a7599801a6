"""What bench-spmm checks, and how it treats contenders that fail. Nothing here depends on how long a call takes."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep.bench import spmm_memory, spmm_reference
from gprep.bench.spmm import compare
from gprep.bench.spmm_contenders import CONTENDERS, Case, Contender
from gprep.bench.spmm_matrix import count_duplicates, from_edges
from tests.support.spmm import DEVICES, REDUCTIONS, matrix, normal

ADJ = matrix([3, 0, 1, 31, 0, 6, 5, 0], 9)


def outcomes(case, contenders=CONTENDERS):
    return {result.name: result.skipped for result in compare(case, 1, contenders)[1]}


def altered(change):
    """gprep, with `change` applied to its result."""
    return Contender("other", lambda case: lambda x: change(gprep.spmm(case.adj, x, case.reduce)), lambda case: 0)


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_every_contender_agrees_with_the_reference_or_says_what_it_lacks(where, reduce, backward):
    lacking = {"SciPy": "has no gradients"} if backward else {}
    if where == "cuda":
        lacking |= dict.fromkeys(["sparse.mm(reduce)", "SciPy"], "CPU only")
    if reduce in ("min", "max"):
        lacking |= dict.fromkeys(["csr @ x", "SciPy"], f"has no {reduce}")
    if reduce == "min":
        lacking["embedding_bag"] = "has no min"
    x = normal(9, 20, device=where).round() + 0.5  # With ties, whose gradient each contender shares in its own way.
    assert outcomes(Case(ADJ, x, reduce, backward)) == {c.name: lacking.get(c.name) for c in CONTENDERS}


@pytest.mark.parametrize(
    "change",
    [
        lambda out: out * 1.001,
        lambda out: out.index_fill(0, torch.tensor(7), torch.nan),
        lambda out: 2 * out - out.detach(),
    ],
    ids=["value", "nan", "gradient"],
)
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_a_wrong_result_is_not_timed(change, reduce):
    case = Case(ADJ, normal(9, 20), reduce, True)
    _, (_, wrong) = compare(case, 1, [CONTENDERS[0], altered(change)])
    assert wrong.skipped.startswith("wrong result")
    assert (wrong.median_seconds, wrong.speedup) == (None, None)
    with pytest.raises(gprep.GprepError, match=f"gprep failed at {reduce}, width 20: wrong result"):
        compare(case, 1, [altered(change)])


def test_a_contender_that_raises_does_not_end_the_run():
    found = outcomes(Case(ADJ, normal(9, 20), "sum", False), [CONTENDERS[0], altered(torch.inverse), CONTENDERS[1]])
    assert "must be batches of square matrices" in found.pop("other")
    assert found == {"gprep": None, "csr @ x": None}


def test_a_contender_that_would_not_fit_is_not_run(monkeypatch):
    monkeypatch.setattr(spmm_memory, "free_memory", lambda device: 100_000)
    found = outcomes(Case(matrix([500, 500], 9), normal(9, 20), "sum", False))
    assert "would not fit" in found.pop("scatter")
    assert set(found.values()) == {None}


def test_of_a_large_matrix_a_sample_with_the_longest_row_is_checked(monkeypatch):
    monkeypatch.setattr(spmm_reference, "MAX_WORK", 20 * 12)
    wrong_hub = altered(lambda out: out.index_fill(0, torch.tensor(3), 0))
    checked, (_, other) = compare(Case(ADJ, normal(9, 20), "sum", True), 1, [CONTENDERS[0], wrong_hub])
    assert 2 <= checked < 8
    assert other.skipped.startswith("wrong result")


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4)), min_size=1))
def test_the_matrix_of_unsorted_edges_and_its_duplicates(edges):
    adj = from_edges(np.array(edges, np.int32).T, (5, 3))
    assert list(zip(np.arange(5).repeat(np.diff(adj.indptr)), adj.indices, strict=True)) == sorted(
        e[::-1] for e in edges
    )
    assert count_duplicates(adj) == len(edges) - len(set(edges))
