"""The layout that the GPU kernels work on, and their compilation. tests/spmm checks their results."""

import numpy as np
import torch

import gprep
from gprep.spmm.cuda import locality as spmm_locality
from gprep.spmm.cuda import multiply as spmm
from gprep.spmm.cuda import plan as spmm_plan
from tests.support.sm90 import compile_for_sm90
from tests.support.spmm import assert_close, by_loop, normal

KERNELS = "gprep.spmm.cuda.kernels"
DTYPES = {"fp32": torch.float32, "fp64": torch.float64, "fp16": torch.float16, "bf16": torch.bfloat16}


def test_a_hub_is_cut_into_levels_of_bounded_segments():
    counts = torch.tensor([0, 2, 5_000, 0, 32])
    plan = spmm_plan.DevicePlan(counts.cumsum(0), torch.zeros(5_034, dtype=torch.int32), 1)
    assert [(len(level.segments), level.num_partials) for level in plan.levels] == [(160, 157), (5, 5), (1, 0)]
    starts, lengths, _, _ = plan.levels[0].segments.T.tolist()
    assert max(lengths) == spmm_plan.MIN_LENGTH
    assert sorted(e for start, n in zip(starts, lengths, strict=True) for e in range(start, start + n)) == [
        *range(5_034)
    ]


def variant(dtype, width, **given):
    real = "*fp64" if dtype == "fp64" else "*fp32"
    return {
        **dict.fromkeys(["weight", "x_winners", "origins", "winners", "partial_winners"]),
        **dict.fromkeys(["x", "out", "grad"], f"*{dtype}"),
        **{"segments": "*i64", "num_segments": "i32", "indptr": "*i64", "indices": "*i32", "partials": real},
        **spmm._tile_shape(torch.empty((0, width), dtype=DTYPES[dtype])),
        "UNROLL": spmm.UNROLL,
        **given,
    }


def test_the_reduction_compiles_for_sm_90_with_wide_loads_and_no_atomics():
    winners = {"winners": "*i32", "partial_winners": "*i32"}
    listings = compile_for_sm90(
        f"{KERNELS}:reduce_segments",
        variant("fp32", 100, REDUCE="sum"),
        variant("bf16", 256, REDUCE="mean", weight="*fp32", indices="*i64"),
        variant("fp16", 16, REDUCE="max"),
        variant("fp64", 1, REDUCE="min"),
        variant("fp32", 100, REDUCE="max", weight="*fp32", **winners),
        variant("fp32", 100, REDUCE="min", indices=None, x_winners="*i32", **winners),
        variant("fp32", 100, REDUCE="sum", x_winners="*i32", origins="*i32"),
    )
    assert "ld.global.v4" in listings[0]
    assert not any("atom." in listing or "red.global" in listing for listing in listings)


def test_the_weights_gradient_compiles_for_sm_90():
    variants = variant("bf16", 300, out="*fp32"), variant("fp64", 3, winners="*i64")
    assert all(".target sm_90" in listing for listing in compile_for_sm90(f"{KERNELS}:dot_segments", *variants))


def test_the_vote_compiles_for_sm_90():
    pointers = {"indptr": "*i64", **dict.fromkeys(["indices", "previous", "labels"], "*i32")}
    sizes = {"num_rows": "i32", "turn": "i32", "ROWS": spmm_locality.ROWS, "VOTERS": spmm_locality.VOTERS}
    assert ".target sm_90" in compile_for_sm90("gprep.spmm.cuda.locality:vote", pointers | sizes)[0]


def test_rows_are_taken_by_community_with_the_same_result(monkeypatch):
    rng, device = np.random.default_rng(0), "cuda" if torch.cuda.is_available() else "cpu"
    members = rng.permutation(90).reshape(3, 30)  # The nodes from 90 on have no edges.
    inside = members[np.arange(3).repeat(600), rng.integers(0, 30, (2, 1800))]
    adj = gprep.Graph(93, np.hstack([inside, rng.integers(0, 90, (2, 200))])).csr()
    indptr, indices = (torch.tensor(ids, device=device) for ids in (adj.indptr, adj.indices))

    order = spmm_locality.community_order(indptr.long(), indices).tolist()
    assert sorted(order) == [*range(93)]
    assert {frozenset(order[first : first + 30]) for first in (0, 30, 60)} == set(map(frozenset, members.tolist()))

    monkeypatch.setattr(spmm_plan, "MIN_LENGTH", 8)
    x = normal(93, 4, device=device)
    plain = spmm.multiply(spmm_plan.DevicePlan(indptr, indices, 93), x, None, "mean")[0]
    monkeypatch.setattr(spmm_plan, "MIN_ORDERED", 0)
    assert torch.equal(spmm.multiply(spmm_plan.DevicePlan(indptr, indices, 93), x, None, "mean")[0], plain)
    assert_close(plain, by_loop(adj, x, "mean"))
