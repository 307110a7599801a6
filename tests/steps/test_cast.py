import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import gprep
from gprep.engine.engine import Engine
from gprep.model.narrow import NARROW, narrow
from tests.support.cli import invoke, invoke_json
from tests.support.graphs import assert_same_attributes, random_graph, random_graphs


def features(tmp_path, values, **others):
    values = np.asarray(values)
    return gprep.write(gprep.Graph(len(values), node={"feat": values, **others}), tmp_path / "data")


def test_bfloat16_rounds_as_torch_does():
    upper = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16
    values = (upper | np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)).view(np.float32).reshape(-1)
    expected = torch.from_numpy(values).bfloat16().float().numpy()
    fits = np.isfinite(expected) | ~np.isfinite(values)
    np.testing.assert_array_equal(narrow(values[fits], "bfloat16", str).unpack(), expected[fits])


@given(arrays(np.float32, (4, 5), elements=st.floats(-(2.0**126), 2.0**126, width=32)))
def test_int8_is_within_half_a_step_of_each_value(values):
    step = np.abs(values).max(axis=1, keepdims=True).astype(np.float64) / 127
    error = np.abs(narrow(values, "int8", str).unpack().astype(np.float64) - values)
    assert (error <= step * 0.5001 + 1e-42).all()


@pytest.mark.parametrize("kind", NARROW)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_report_gives_the_true_error_and_size(tmp_path, kind, dtype):
    values = np.random.default_rng(0).standard_normal((3000, 2, 50)).astype(dtype)
    result = gprep.cast(features(tmp_path, values), kind)
    difference = np.asarray(result[0].node["feat"], np.float64) - values
    (change,) = result.report["cast"]
    assert change["max_error"] == np.abs(difference).max()
    assert change["relative_error"] == pytest.approx(np.linalg.norm(difference) / np.linalg.norm(values), rel=1e-3)
    assert 0 < change["relative_error"] < {"float16": 3e-4, "bfloat16": 2e-3, "int8": 7e-3}[kind]
    assert change["bytes_after"] == pytest.approx(3000 * (104 if kind == "int8" else 200), rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("float16", -65520.0, "holds -65520, but float16 reaches only 65,504. Use bfloat16"),
        ("bfloat16", 1e39, "holds 1e.39, but bfloat16 reaches only"),
        ("int8", np.nan, "holds nan, but int8"),
        ("int8", -np.inf, "holds -inf, but int8"),
        ("int8", 1e39, "holds 1e.39, but int8"),
    ],
)
def test_a_value_that_would_be_lost_is_an_error(tmp_path, kind, value, message):
    values = np.ones((70_000, 4))
    values[69_000, 2] = value
    with pytest.raises(gprep.DataError, match=f"Row 69000 of the node attribute 'feat' {message}"):
        gprep.cast(features(tmp_path, values), kind, memory="384MiB", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_half_types_keep_nan_and_infinity(tmp_path, kind):
    values = [[np.nan, np.inf, -np.inf, 1.5]]
    result = gprep.cast(features(tmp_path, values), kind)
    np.testing.assert_array_equal(result[0].node["feat"], values)
    assert result.report["cast"][0]["max_error"] == 0


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3,), (3, 2)])
def test_int8_of_zeros_and_of_nothing(tmp_path, shape):
    result = gprep.cast(features(tmp_path, np.zeros(shape)), "int8")
    np.testing.assert_array_equal(result[0].node["feat"][:], np.zeros(shape, np.float32), strict=True)


def test_by_default_only_features_are_cast(tmp_path):
    floats = np.full((2, 2), 0.1)
    dataset = features(tmp_path, floats, embedding=floats, label=floats, time=floats[0], kind=np.ones((2, 2), int))
    assert [change["name"] for change in gprep.cast(dataset).report["cast"]] == ["feat", "embedding"]
    assert [change["name"] for change in gprep.cast(dataset, attributes="time").report["cast"]] == ["time"]


def test_a_sharded_typed_collection_keeps_its_shards_and_all_else(tmp_path):
    graphs = random_graphs(12, typed=True)
    result = gprep.cast(gprep.shard(gprep.write(graphs, tmp_path / "data"), count=3))
    assert len(result.shards) == 3
    for found, graph in zip(result, graphs, strict=True):
        for name in graph.node_types:
            expected = graph[name].node | {"feat": graph[name].node["feat"].astype(np.float16)}
            assert_same_attributes(found[name].node, expected)
    gprep.validate(result)


def test_nothing_to_cast_is_a_warning(tmp_path):
    once = gprep.cast(features(tmp_path, [[0.5]]))
    with pytest.warns(gprep.GprepWarning, match="no float features left to cast to float16"):
        assert gprep.cast(once).report["cast"] == []
    assert gprep.FeatureStore.load(gprep.cast(gprep.cast(once, "int8")), "cpu")["node", "feat"].dtype == torch.float32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "int4"}, "Unknown `dtype` value 'int4'"),
        ({"attributes": ["fet"]}, "Did you mean feat"),
        ({"attributes": ["year"]}, "holds int64; only dense floats"),
        ({"attributes": ["bag"]}, "holds sparse float32"),
        ({"attributes": ["weight"]}, "tells parallel edges apart"),
    ],
)
def test_bad_options(tmp_path, options, message):
    dataset = gprep.dedup(gprep.write(random_graph(num_nodes=5, num_edges=4), tmp_path / "data"), keys=["weight"])
    with pytest.raises(gprep.UsageError, match=message):
        gprep.cast(dataset, **options)


def test_the_result_is_the_same_in_any_budget_and_on_dask(tmp_path, scheduler):
    dataset = features(tmp_path, np.random.default_rng(0).standard_normal((9000, 100), np.float32))
    resources = {"threads": 1}, {"memory": "384MiB"}, {"scheduler": scheduler}
    assert len({gprep.cast(dataset, "int8", force=True, **each)._snapshot.manifest.checksum for each in resources}) == 1


@pytest.mark.parametrize("kind", NARROW)
def test_it_keeps_to_its_memory(tmp_path, kind):
    dataset = features(tmp_path, np.ones((100_000, 128), np.float32))
    tracemalloc.start()
    try:
        gprep.cast(dataset, kind, memory="384MiB", threads=64)
        assert tracemalloc.get_traced_memory()[1] < Engine(memory="384MiB").budget / 4  # A third of the features.
    finally:
        tracemalloc.stop()


def test_in_a_recipe(tmp_path):
    dataset = features(tmp_path, [[0.5, 1]], other=[[0.1, 0.2]])
    steps = '[[steps]]\nname = "cast"\ndtype = "int8"\nattributes = ["other", "feat", "other"]'
    (tmp_path / "recipe.toml").write_text(f'[source]\npath = "data"\n{steps}')
    assert gprep.run(tmp_path / "recipe.toml").path == gprep.cast(dataset, "int8", attributes=["feat", "other"]).path


def test_command(tmp_path):
    graph = gprep.Graph(2, [[0], [1]], edge={"feat": [[1.0, 0.004]]})
    path = gprep.write(graph, tmp_path / "data").path
    assert "0.00387" in invoke("cast", path, "--dtype", "int8").stderr
    (change,) = invoke_json("cast", path, "--dtype", "int8", "--attribute", "feat")["cast"]
    assert (change["group"], change["max_error"]) == (["node", "to", "node"], pytest.approx(1 / 127 - 0.004))


def test_an_attribute_is_named_as_in_normalize(tmp_path):
    graph = gprep.Graph(num_nodes=2, edge_index=[[0], [1]], node={"feat": [[0.5], [1.5]]}, edge={"feat": [[2.5]]})
    dataset = gprep.write(graph, tmp_path / "graph")
    cast = gprep.open(invoke_json("cast", dataset.path, "--attribute", "node.feat")["path"])[0]
    assert (cast.node["feat"].dtype, cast.edge["feat"].dtype) == (np.float16, np.float64)
    assert list(gprep.FeatureStore.load(dataset, "cpu", attributes="node.feat")) == [("node", "feat")]
    batch = next(iter(gprep.NeighborLoader(gprep.csr(dataset), [1], attributes="edge.feat")))
    assert ("feat" in batch.node, "feat" in batch.edge) == (False, True)
