import pytest
import torch

from gprep.features.cuda_gather import Gather
from tests.support.sm90 import compile_for_sm90

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tiers(values, near_rows):
    far = values[near_rows:].clone()
    return [values[:near_rows].to(DEVICE)], [far.pin_memory() if DEVICE == "cuda" else far]


@pytest.mark.parametrize("width", [1, 3, 32, 33, 100, 602, 2500])
@pytest.mark.parametrize("dtype", [torch.int8, torch.float32, torch.int64])
@pytest.mark.parametrize("near_rows", [0, 11, 30])
def test_rows_match_index_select_and_misses_are_left_alone(width, dtype, near_rows):
    generator = torch.Generator().manual_seed(width)
    values = torch.randint(100, (30, width), generator=generator).to(dtype)
    slots = torch.randperm(34, generator=generator).int()
    ids = torch.cat([torch.randint(100, 134, (9,), generator=generator), torch.tensor([99, 134, -(2**40)])])
    out = torch.full((len(ids) + 1, width), -1, dtype=dtype, device=DEVICE)
    hits = Gather(*tiers(values, near_rows))(ids.to(DEVICE), out[:-1], slots.to(DEVICE), 100)

    wanted = slots[ids[:9] - 100]
    expected = torch.full_like(out, -1, device="cpu")
    expected[:9][wanted < 30] = values[wanted[wanted < 30]]
    assert torch.equal(out.cpu(), expected)
    assert hits == ((wanted < near_rows).sum(), ((wanted >= near_rows) & (wanted < 30)).sum())


def test_large_gathers_from_the_host_sort_and_loop(monkeypatch):
    monkeypatch.setattr("gprep.features.cuda_gather._IN_FLIGHT_BYTES", 8000)
    monkeypatch.setattr("gprep.features.cuda_gather._SORT_BYTES", 8000)
    values = torch.rand(200, 100)
    gather, out = Gather(*tiers(values, 100)), torch.empty(100, 100, device=DEVICE)
    for first in (100, 0, 90):
        ids = torch.arange(100) * 37 % 100 + first
        assert gather(ids.to(DEVICE), out) == (100 - first, first)
        assert torch.equal(out.cpu(), values[ids])


def test_it_compiles_for_sm90_with_wide_loads():
    counts = dict.fromkeys(("num_ids", "first_id", "num_slots", "near_stop", "far_stop"), "i32")
    plain = counts | {"out": "*fp32", "ids": "*i64", "tally": "*i64", "near": "*fp32"}
    plain |= dict.fromkeys(("places", "slots", "near_scales", "far", "far_scales"))
    int8 = {"near": "*i8", "far": "*i8", "near_scales": "*fp32", "far_scales": "*fp32", "out": "*bf16", "ids": "*i32"}

    def tile(dtype, near_rows, out_itemsize):
        return Gather(*tiers(torch.zeros(2, 100, dtype=dtype), near_rows)).tile(out_itemsize)

    on_gpu, tiered, expanding = compile_for_sm90(
        "gprep.features.cuda_gather:gather_rows",
        plain | tile(torch.float32, 2, 4),
        plain | {"places": "*i64", "slots": "*i32", "far": "*fp32"} | tile(torch.float32, 1, 4),
        plain | int8 | tile(torch.int8, 1, 2),
    )
    for ptx in (on_gpu, tiered):
        assert "ld.global.v4" in ptx and "st.global.v4" in ptx
    assert "cvt.rn.bf16" in expanding


@pytest.mark.cuda
@pytest.mark.parametrize("tier", ["near", "far"])
def test_tables_and_outputs_past_2_to_the_31_values(tier):
    rows, width = 2**31 // 130 + 1000, 130
    values = torch.randint(-128, 128, (rows, width), dtype=torch.int8, device="cuda")
    if tier == "near":
        gather = Gather([values], [values[:0]])
    else:
        gather = Gather([values[:0]], [torch.empty_like(values, device="cpu", pin_memory=True).copy_(values)])
    out = torch.zeros_like(values)
    hits = gather(torch.arange(rows - 1, -1, -1, dtype=torch.int32, device="cuda"), out)
    assert hits == ((rows, 0) if tier == "near" else (0, rows))
    assert torch.equal(out, values.flip(0))
