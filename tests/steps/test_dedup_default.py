"""By default, `dedup` loses no edge that differs from the others in anything."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gprep
from gprep.ops.sorting import equality
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import edge_list, file_bytes, stored, tiny_blocks, with_categories, with_keys

NAN, OTHER_NAN = np.array([0x7FC00000, 0xFFC00001], np.uint32).view(np.float32)
# The third row of each repeats the first, and the fifth the second.
ROWS = {
    "integers": np.array([2**62, 2**62 + 1, 2**62, 0, 2**62 + 1]),
    "floats": np.array([NAN, 0.0, OTHER_NAN, 1, -0.0], np.float32),
    "booleans": np.array([[1, 0], [0, 0], [1, 0], [1, 1], [0, 0]], bool),
    "vectors": np.array([[1, np.nan], [1, 2], [1, np.nan], [2, 1], [1, 2]], np.float16),
    "text": ["ab", "", "ab", "abc", ""],
    "lists": [["a", "b"], ["ab"], ["a", "b"], [], ["ab"]],
    "sparse": scipy.sparse.csr_array(([1.0, 1, 1, 0, 1], [0, 1, 0, 2, 1], [0, 1, 2, 4, 4, 5]), (5, 3)),
}


def pair(tmp_path, **edge):
    count = next(values.shape[0] if hasattr(values, "shape") else len(values) for values in edge.values())
    return stored(tmp_path, num_nodes=2, edge_index=[[0] * count, [1] * count], edge=edge)


def kept(dataset, **options):
    return np.asarray(gprep.dedup(dataset, keep_ids=True, force=True, **options)[0].edge["orig_id"]).tolist()


@pytest.fixture
def payments(tmp_path):
    (path := tmp_path / "payments.csv").write_text("src,dst,amount\n0,1,5\n0,1,7\n0,1,5\n")
    return path


def test_both_payments_stay_and_the_summary_says_so(payments):
    result = invoke("prepare", payments)
    assert "Removed 1 edge, leaving 2, with 1 parallel edge" in result.stderr and "Warning" not in result.stderr
    assert edge_list(gprep.open(result.stdout.strip())[0], "amount") == [(0, 1, 5), (0, 1, 7)]
    again = invoke_json("dedup", result.stdout.strip())
    assert (again["removed"], again["parallel"], again["num_edges"]) == (0, 1, 2)


@pytest.mark.parametrize(("rule", "amount"), [("first", 5), ("max", 7), ("sum", 17)])
def test_one_rule_for_all_in_a_command_a_call_and_a_recipe(rule, amount, payments):
    recipe = payments.with_name("recipe.toml")
    recipe.write_text(f'[source]\npath = "payments.csv"\n[[steps]]\nname = "dedup"\nreduce = "{rule}"\n')
    command = gprep.open(invoke_json("prepare", payments, "--reduce", rule)["path"])
    for result in (command, gprep.prepare(payments, reduce=rule), gprep.run(recipe)):
        assert edge_list(result[0], "amount") == [(0, 1, amount)]


def test_a_rule_for_all_spares_stored_keys_and_yields_to_named_rules(tmp_path):
    dataset = with_keys(pair(tmp_path, time=[2, 1, 2], a=[1, 2, 3], b=[10, 20, 30]), "time")
    result = gprep.open(invoke_json("dedup", dataset.path, "--reduce", "first", "--reduce", "b=sum")["path"])
    assert edge_list(result[0], "time", "a", "b") == [(0, 1, 1, 2, 20), (0, 1, 2, 1, 40)]
    result = gprep.dedup(dataset, reduce={"*": "last", "time": "min"})
    assert edge_list(result[0], "time", "a", "b") == [(0, 1, 1, 3, 30)]


def test_a_rule_for_all_names_what_it_cannot_merge(tmp_path):
    with pytest.raises(gprep.UsageError, match=r'Pass `reduce={"note": "first"}`'):
        gprep.dedup(pair(tmp_path, note=["a", "b"]), reduce="sum")


@pytest.mark.parametrize("block", [16, 1 << 20])
@pytest.mark.parametrize("collide", [False, True])
@pytest.mark.parametrize("kind", ROWS)
def test_every_kind_of_attribute_is_compared_exactly(kind, collide, block, tmp_path, monkeypatch):
    if collide:
        monkeypatch.setattr(equality, "mix_rows_into", lambda keys, *rows: keys.fill(0))
    dataset = pair(tmp_path, a=ROWS[kind])
    with tiny_blocks(block):
        assert kept(dataset) == [0, 1, 3]
        assert gprep.validate(dataset).report["duplicates"] == 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8"])
def test_quantised_attributes_are_compared(dtype, tmp_path):
    rows = np.array([[1, 2], [2, 4], [1, 2], [0, 0], [2, 4], [-0.0, 0]], np.float32)
    assert kept(gprep.cast(pair(tmp_path, feat=rows), dtype=dtype, attributes=["feat"])) == [0, 1, 3]


def test_categories_are_compared_and_original_ids_are_not(tmp_path):
    dataset = with_categories(pair(tmp_path, kind=[1, -1, 1, 0], orig_id=[7, 8, 9, 10]), kind=("a", "b"))
    assert kept(dataset) == [7, 8, 10]


def test_against_pandas(tmp_path, scheduler):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers([9, 9, 4, 3], size=(3000, 4)), columns=["src", "dst", "time", "amount"])
    frame.loc[::2, ["src", "dst"]] = 3, 4
    frame["amount"] = frame["amount"].where(frame["amount"] > 0)
    frame["note"] = rng.choice(["", "x", "xy"], len(frame))
    edge = {name: frame[name].to_numpy() for name in ("time", "amount")} | {"note": list(frame["note"])}
    dataset = with_keys(stored(tmp_path, num_nodes=9, edge_index=frame[["src", "dst"]].to_numpy().T, edge=edge), "time")
    expected = frame.drop_duplicates().sort_values(["dst", "src", "time"], kind="stable")
    assert kept(dataset) == list(expected.index)
    whole = file_bytes(gprep.dedup(dataset))
    with tiny_blocks(2048):
        assert file_bytes(gprep.dedup(dataset, scheduler=scheduler, force=True)) == whole


def test_a_reverse_is_added_only_where_none_has_the_same_keys(tmp_path):
    edge = {"time": [1, 1, 2, 2], "amount": [5, 7, 5, 9]}
    dataset = with_keys(stored(tmp_path, num_nodes=2, edge_index=[[0, 0, 0, 1], [1, 1, 1, 0]], edge=edge), "time")
    with pytest.warns(gprep.GprepWarning, match="The two directions of 1 edge disagree in 'amount'"):
        result = gprep.dedup(dataset, undirected=True)
    backward, forward = [(1, 0, 1, 5), (1, 0, 1, 7), (1, 0, 2, 9)], [(0, 1, 1, 5), (0, 1, 1, 7), (0, 1, 2, 5)]
    assert edge_list(result[0], "time", "amount") == backward + forward


def test_parallel_edges_are_no_duplicates_to_later_steps(tmp_path):
    rng = np.random.default_rng(0)
    ends = rng.integers(12, size=(2, 300))
    dataset = gprep.dedup(stored(tmp_path, num_nodes=12, edge_index=ends, edge={"amount": np.arange(300)}))
    assert gprep.validate(gprep.csr(dataset, rows="src"), fail_on="duplicates").num_edges == 300
    result = gprep.validate(gprep.split(dataset, on="edges", negatives=0), fail_on="leaks")
    amounts = np.concatenate([links["amount"] for links in result.splits.values()])
    assert sorted(amounts.ravel()) == list(range(300))
    pairs = [set(map(tuple, links["edge"].tolist())) for links in result.splits.values()]
    assert sum(map(len, pairs)) == len(set.union(*pairs))
