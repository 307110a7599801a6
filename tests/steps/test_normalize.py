import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler, normalize

import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import file_bytes, stored, tiny_blocks, with_categories
from tests.support.graphs import random_graph, random_graphs


def with_train(tmp_path, feat, train):
    return gprep.write(gprep.Graph(len(feat), node={"feat": feat}), tmp_path / "graph", splits={"train": train})


def feat_of(dataset):
    return np.asarray(dataset[0].node["feat"])


@given(seed=st.integers(0, 99), dtype=st.sampled_from(["float16", "float32", "float64", "int32"]))
def test_it_is_a_scaler_fitted_to_the_training_split(tmp_path, seed, dtype):
    rng = np.random.default_rng(seed)
    feat, train = (rng.standard_normal((40, 3)) * [10, 100, 30] + [0, 5, 900]).astype(dtype), rng.permutation(40)[:15]
    result, scaler = gprep.normalize(with_train(tmp_path, feat, train)), StandardScaler().fit(feat[train].astype(float))
    assert feat_of(result).dtype == ("float64" if dtype == "float64" else "float32")
    np.testing.assert_allclose(feat_of(result), scaler.transform(feat.astype(float)), rtol=1e-6, atol=1e-9)
    (entry,) = result.report["normalize"]
    np.testing.assert_allclose([entry["mean"], entry["std"]], [scaler.mean_, scaler.scale_], rtol=1e-12)


def test_a_large_mean_loses_nothing_and_blocks_change_no_byte(tmp_path, scheduler):
    feat = np.random.default_rng(0).standard_normal((3000, 100)) + 1e9
    dataset = with_train(tmp_path, feat, np.arange(1500, 3000))
    result = gprep.normalize(dataset, threads=1)
    np.testing.assert_allclose(result.report["normalize"][0]["std"], (feat[1500:] - 1e9).std(axis=0), rtol=1e-6)
    expected, report = file_bytes(result), result.report
    with tiny_blocks(1 << 17):
        again = gprep.normalize(dataset, threads=3, scheduler=scheduler, force=True)
    assert (file_bytes(again), again.report) == (expected, report)


def test_a_constant_column_gives_zeros(tmp_path):
    feat = np.array([[0.1, 1], [0.1, 3], [0.1, 2], [7, 2]])
    result = gprep.normalize(with_train(tmp_path, feat, [0, 1, 2]))
    assert feat_of(result)[:, 0].tolist() == [0, 0, 0, 0]
    assert result.report["normalize"][0]["std"][0] == 0


def test_nan_is_kept_with_a_warning_or_filled(tmp_path):
    nan = np.nan
    dataset = with_train(tmp_path, np.array([[1, nan], [3, nan], [nan, nan], [np.inf, 4]]), [0, 1, 2])
    with pytest.warns(gprep.GprepWarning, match="keeps 5 NaNs. Pass `fill="):
        np.testing.assert_array_equal(feat_of(gprep.normalize(dataset)), [[-1, nan], [1, nan], [nan, nan], [nan, 0]])
    assert feat_of(gprep.normalize(dataset, fill="mean")).tolist() == [[-1, 0], [1, 0], [0, 0], [0, 0]]
    assert feat_of(gprep.normalize(dataset, fill=0))[:, 0].tolist() == [-1, 1, -2, -2]
    assert feat_of(gprep.normalize(dataset, method="l1", fill=1))[:2].tolist() == [[0.5, 0.5], [0.75, 0.25]]
    assert invoke_json("normalize", dataset.path, "--fill", "mean")["normalize"][0]["filled"] == 5


@pytest.mark.parametrize("method", ["l1", "l2"])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_rows_are_scaled_and_sparse_ones_stay_so(tmp_path, method, kind):
    feat = np.random.default_rng(0).integers(-1, 2, (60, 3)) * 3
    with tiny_blocks(256):
        result = gprep.normalize(stored(tmp_path, num_nodes=60, node={"feat": kind(feat)}), method=method)
    values = result.batch([0]).node["feat"]
    assert isinstance(values, gprep.Sparse) == (kind is not np.asarray)
    np.testing.assert_allclose(np.asarray(values), normalize(feat, method), rtol=1e-6)


def test_a_collection_learns_from_its_training_graphs(tmp_path):
    graphs = random_graphs(9, kinds=["dense"])
    result = gprep.normalize(gprep.write(graphs, tmp_path / "graphs", splits={"train": [7, 1, 2, 4]}))
    train = result.batch([7, 1, 2, 4])
    for values in (train.node["feat"], train.edge["feat"]):
        np.testing.assert_allclose([values.mean(axis=0), values.std(axis=0) - 1], 0, atol=1e-6)


def test_types_that_the_split_does_not_cover_use_all_rows(tmp_path):
    graph = random_graph(typed=True, num_nodes=10, num_edges=80)
    dataset = gprep.write(graph, tmp_path / "graph", splits={"train": {"paper": range(6)}})
    writes, cites = (graph[name] for name in graph.edge_types)
    rows = [
        graph["author"].node["feat"],
        graph["paper"].node["feat"][:6],
        writes.edge["feat"][writes.edge_index[1] < 6],
        cites.edge["feat"][cites.edge_index.max(axis=0) < 6],
    ]
    for entry, values in zip(gprep.normalize(dataset).report["normalize"], rows, strict=True):
        np.testing.assert_allclose(entry["mean"], values.mean(axis=0, dtype=float))
    twice = gprep.normalize(gprep.normalize(dataset, attribute="paper.feat"), attribute=["cites.weight"], method="l1")
    assert [(e["group"], e["name"]) for e in twice.report["normalize"]] == [
        ("paper", "feat"),
        (["paper", "cites", "paper"], "weight"),
    ]


def test_without_a_split_it_warns(tmp_path):
    with pytest.warns(gprep.GprepWarning, match="no split named train"):
        assert feat_of(gprep.normalize(stored(tmp_path, num_nodes=2, node={"feat": [1, 5]}))).tolist() == [-1, 1]


def test_the_command_and_a_recipe_make_the_same(tmp_path):
    dataset = with_train(tmp_path, [[1.0], [2.0]], [0, 1])
    (tmp_path / "r.toml").write_text('[source]\npath = "graph"\n[[steps]]\nname = "normalize"\nfill = 0\n')
    assert str(gprep.run(tmp_path / "r.toml").path) == invoke_json("normalize", dataset.path, "--fill", 0)["path"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--attribute name", "only numbers"),
        ("--attribute year", "category"),
        ("--attribute bag", "is sparse"),
        ("--attribute weight", "must stay exact"),
        ("--attribute feet", "Did you mean feat"),
        ("--fill nan", "finite number"),
        ("--fill median", "finite number"),
    ],
)
def test_refusals(tmp_path, flags, message):
    dataset = with_categories(stored(tmp_path, [random_graph(num_nodes=9)]), year=("a",))
    dataset = gprep.dedup(dataset, keys=["weight"])
    assert message in invoke("normalize", dataset.path, *flags.split(), code=2).stderr


def test_an_empty_training_split_is_an_error(tmp_path):
    assert "no finite value" in invoke("normalize", with_train(tmp_path, [1.0], np.zeros(0, int)).path, code=1).stderr


def test_held_out_rows_do_not_count_where_no_split_is_named_train(tmp_path):
    feat = np.array([[1.0], [100], [3], [-50]])
    dataset = gprep.write(gprep.Graph(4, node={"feat": feat}), tmp_path / "graph", splits={"valid": [1], "test": [3]})
    np.testing.assert_allclose(feat_of(gprep.normalize(dataset)), StandardScaler().fit(feat[::2]).transform(feat))
