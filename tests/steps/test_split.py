import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import file_bytes, stored, tiny_blocks, with_categories
from tests.support.graphs import random_graph, random_graphs

PARTS = ("train", "valid", "test")


def nodes_with(tmp_path, **node):
    return stored(tmp_path, num_nodes=len(next(iter(node.values()))), node=node)


def parts_of(dataset, scheme=None):
    splits = dataset.splits if scheme is None else dataset.split_schemes[scheme]
    return [splits[name] for name in PARTS]


def test_shares_are_exact_and_the_seed_decides(tmp_path):
    dataset = stored(tmp_path, num_nodes=1000)
    first, second = (parts_of(gprep.split(dataset, ratios=(0.7, 0.1, 0.2), seed=seed)) for seed in (0, 1))
    assert [len(ids) for ids in first] == [700, 100, 200]
    assert sorted(np.concatenate(first)) == list(range(1000))
    assert first[0].dtype == np.int64
    assert 20 < len(np.intersect1d(first[2], second[2])) < 60  # 40 by chance.
    assert 430 < first[2].mean() < 570


@given(sizes=st.lists(st.integers(1, 40), min_size=1, max_size=12), seed=st.integers(0, 9), text=st.booleans())
@pytest.mark.filterwarnings("ignore:The split")
def test_each_class_gives_its_share(tmp_path, sizes, seed, text):
    classes = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    dataset = nodes_with(tmp_path, label=classes.astype(str) if text else classes[:, None])
    with tiny_blocks(512):
        parts = parts_of(gprep.split(dataset, stratify="label", ratios=(0.6, 0.25, 0.15), seed=seed))
    assert sorted(np.concatenate(parts)) == list(range(len(classes)))
    assert np.cumsum([len(ids) for ids in parts])[:2].tolist() == [round(r * len(classes)) for r in (0.6, 0.85)]
    for ids, ratio in zip(parts, (0.6, 0.25, 0.15), strict=True):
        assert np.abs(np.bincount(classes[ids], minlength=len(sizes)) - ratio * np.array(sizes)).max() < 2


def test_small_classes_do_not_starve_a_split(tmp_path):
    dataset = nodes_with(tmp_path, label=np.arange(1000) // 4)
    assert [len(ids) for ids in parts_of(gprep.split(dataset, stratify="label"))] == [800, 100, 100]


@pytest.mark.parametrize(
    ("labels", "known"),
    [
        ([0.5, np.nan, -1.0, 2.0], [0, 2, 3]),
        ([0.0, np.nan, -1.0, 2.0], [0, 3]),
        ([0, -1, 1, 1], [0, 2, 3]),
        ([1, -1, 1, -1], [0, 1, 2, 3]),
        ([-2, -1, 0, 1], [0, 1, 2, 3]),
        ([[np.nan, 1], [np.nan, np.nan], [0, 0], [np.nan, 0]], [0, 2, 3]),
        (["a", "", "b", "a"], [0, 2, 3]),
    ],
)
def test_unlabelled_nodes_are_in_no_split(tmp_path, labels, known):
    result = gprep.split(nodes_with(tmp_path, label=labels), ratios=(1, 0, 0))
    assert [ids.tolist() for ids in parts_of(result)] == [known, [], []]
    assert result.report["split"]["unlabelled"] == 4 - len(known)


def test_a_missing_category_is_no_label(tmp_path):
    dataset = with_categories(nodes_with(tmp_path, kind=[1, -1, 1]), kind=("a", "b"))
    assert gprep.split(dataset, stratify="kind", ratios=(1, 0, 0)).splits["train"].tolist() == [0, 2]


@given(times=st.lists(st.integers(-3, 6), min_size=1, max_size=60), scale=st.sampled_from([1, 0.25, 10**15]))
@pytest.mark.filterwarnings("ignore:The split")
def test_time_is_cut_at_the_nearest_change(tmp_path, times, scale):
    times = np.array(times) * scale
    with tiny_blocks(128):
        parts = parts_of(gprep.split(nodes_with(tmp_path, time=times), by="time", ratios=(0.5, 0.25, 0.25)))
    assert sorted(np.concatenate(parts)) == list(range(len(times)))
    changes = np.append(np.searchsorted(np.sort(times), times), len(times))
    for cut, share in ((1, 0.5), (2, 0.75)):
        before, after = np.concatenate(parts[:cut]), np.concatenate(parts[cut:])
        assert not (len(before) and len(after)) or times[before].max() < times[after].min()
        assert abs(len(before) - round(share * len(times))) == np.abs(changes - round(share * len(times))).min()


def test_an_empty_split_is_told(tmp_path):
    with pytest.warns(gprep.GprepWarning, match="is empty: .* share one 'year'"):
        gprep.split(nodes_with(tmp_path, year=[2020] * 50), by="year")


@pytest.mark.parametrize("stratify", [None, "label"])
def test_folds_test_every_graph_once(tmp_path, stratify):
    graphs = random_graphs(53, kinds=["dense"])
    result = gprep.split(stored(tmp_path, graphs), folds=5, stratify=stratify)
    folds = [parts_of(result, f"fold{number}") for number in range(5)]
    assert list(result.split_schemes) == [f"fold{number}" for number in range(5)]
    for column in (1, 2):
        assert sorted(np.concatenate([fold[column] for fold in folds])) == list(range(53))
    assert all(sorted(np.concatenate(fold)) == list(range(53)) and len(fold[2]) in (10, 11) for fold in folds)
    positives = [sum(graphs[at].graph["label"][0] for at in fold[2]) for fold in folds]
    assert stratify is None or max(positives) - min(positives) <= 1
    assert sum(batch.num_graphs for batch in result.batches(8, "train")) == len(folds[0][0])


def test_other_schemes_stay():
    before = gprep.fetch("demo")
    after = gprep.split(gprep.split(before), by="label", ratios=(0.5, 0.5, 0))
    assert list(after.split_schemes) == ["time", "random-2", "random"]
    np.testing.assert_array_equal(after.split_schemes["random"]["test"], before.splits["test"])


def test_a_typed_graph_splits_the_type_with_labels(tmp_path):
    graph = random_graph(typed=True, num_nodes=10)
    assert "--type: author or paper" in invoke("split", stored(tmp_path, [graph]).path, code=2).stderr
    graph["paper"].node["label"] = np.arange(10) % 2
    dataset = stored(tmp_path, [graph])
    assert {name: len(ids) for name, ids in gprep.split(dataset).splits["train"].items()} == {"paper": 8}
    assert list(gprep.reorder(gprep.split(dataset, type="author"), by="degree").splits["test"]) == ["author"]


def test_the_bytes_are_the_same_for_any_blocks(tmp_path, scheduler):
    dataset = nodes_with(tmp_path, label=np.arange(500) % 7 - 1)
    for options in ({}, {"stratify": "label"}, {"folds": 3}):
        expected = file_bytes(gprep.split(dataset, **options))
        with tiny_blocks(512):
            assert file_bytes(gprep.split(dataset, force=True, threads=3, scheduler=scheduler, **options)) == expected


def test_the_command_and_a_recipe_make_the_same(tmp_path):
    dataset = stored(tmp_path, num_nodes=20)
    result = invoke_json("split", dataset.path, "--ratios", "0.5,0.5,0")
    assert result["split"] == {
        "on": "nodes",
        "schemes": ["random"],
        "train": 10,
        "valid": 10,
        "test": 0,
        "unlabelled": 0,
    }
    recipe = f'[source]\npath = "{dataset.path}"\n[[steps]]\nname = "split"\nratios = [0.5, 0.5, 0]\n'
    (tmp_path / "r.toml").write_text(recipe)
    assert str(gprep.run(tmp_path / "r.toml").path) == result["path"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ratios 80,10,10", "add up to 1"),
        ("--ratios 0.8,0.2", "three shares"),
        ("--ratios nan,0.5,0.5", "three shares"),
        ("--ratios 0.8/0.2", "not of the form"),
        ("--folds 2", "from 3"),
        ("--folds 5 --by year", "neither"),
        ("--by year --stratify year", "cannot be stratified"),
        ("--by name", "a time is one number"),
        ("--stratify yaer", "Did you mean year"),
        ("--negatives 1", "--on edges"),
        ("--on edges --folds 3", "for nodes and graphs"),
        ("--on graphs", "is one graph"),
        ("--seed -1", "whole number"),
    ],
)
def test_refusals(tmp_path, flags, message):
    dataset = stored(tmp_path, [random_graph(num_nodes=9, num_edges=9)])
    assert message in invoke("split", dataset.path, *flags.split(), code=2).stderr


def test_no_labels_no_times_and_no_memory_are_errors(tmp_path):
    assert "has a label" in invoke("split", nodes_with(tmp_path, label=[np.nan]).path, code=1).stderr
    assert "has a 't'" in invoke("split", nodes_with(tmp_path, t=[np.nan]).path, "--by", "t", code=1).stderr
    assert "1 train, 1 untimed" in invoke("split", nodes_with(tmp_path, t=[1, np.nan]).path, "--by", "t").stderr
    many = stored(tmp_path, num_nodes=20_000_000)
    assert "needs 1.4 GiB" in invoke("split", many.path, "--memory", "1GiB", code=2).stderr
