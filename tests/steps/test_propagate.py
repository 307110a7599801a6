from unittest import mock

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.transforms import SIGN

import gprep
from gprep.steps.propagate import hops, products
from tests.support.cli import invoke, invoke_json, shell
from tests.support.datasets import file_bytes, stored, tiny_blocks, with_categories
from tests.support.graphs import collections, random_graph


def hop(dataset, number, node_type="node", name="feat"):
    return np.asarray(dataset.batch(slice(None))[node_type].node[f"{name}_hop{number}"])


def by_gcn_norm(edge_index, x, count, weight=None, self_loops=True):
    weight = None if weight is None else torch.tensor(weight, dtype=torch.float64)
    edges, weight = gcn_norm(torch.tensor(edge_index).long(), weight, len(x), False, self_loops, dtype=torch.float64)
    matrix = scipy.sparse.coo_array((weight.numpy(), edges.numpy()[::-1]), (len(x), len(x))).tocsr()
    for _ in range(count):
        x = matrix @ x
    return x


def in_strips(columns):
    """As when the budget has room for this many columns, and not for the matrix."""
    return mock.patch.object(hops, "_choose", lambda matrix, *_: (products.Streamed(matrix), columns))


@pytest.fixture
def wide(tmp_path):
    rng = np.random.default_rng(0)
    node, edge = {"feat": rng.standard_normal((300, 21), np.float32)}, {"w": rng.random(4000, np.float32)}
    return stored(tmp_path, num_nodes=300, edge_index=rng.integers(290, size=(2, 4000)), node=node, edge=edge)


@given(graphs=collections(1, 3, kinds=["dense"]), weighted=st.booleans(), loops=st.booleans(), by_src=st.booleans())
def test_sym_is_gcn_norm(tmp_path, graphs, weighted, loops, by_src):
    dataset, batch = stored(tmp_path, graphs), gprep.collate(graphs)
    edge_type = batch.edge_types[-1]
    edges, x = batch[edge_type], batch[edge_type[0]].node["feat"]
    dataset = gprep.csr(dataset, rows="src") if by_src else dataset
    with tiny_blocks():
        result = gprep.propagate(dataset, hops=2, weight="weight" if weighted else None, self_loops=loops)
    for number in (1, 2):
        expected = by_gcn_norm(edges.edge_index, x, number, edges.edge["weight"] if weighted else None, loops)
        np.testing.assert_allclose(hop(gprep.validate(result), number, edge_type[0]), expected, rtol=1e-4, atol=1e-5)


def test_without_self_loops_it_is_sign(wide):
    graph = wide[0]
    data = Data(x=torch.tensor(np.asarray(graph.node["feat"])), edge_index=torch.tensor(graph.edge_index).long())
    expected, result = SIGN(3)(data), gprep.propagate(wide, hops=3, self_loops=False)
    for number in (1, 2, 3):
        np.testing.assert_allclose(hop(result, number), expected[f"x{number}"], atol=1e-6)


def test_row_is_the_mean_over_incoming_edges(tmp_path):
    fields = {"node": {"feat": [1, 4, 10]}, "edge": {"w": [3, 1, 2]}}
    dataset = stored(tmp_path, num_nodes=3, edge_index=[[0, 1, 2], [2, 2, 1]], **fields)
    assert hop(gprep.propagate(dataset, norm="row"), 1).tolist() == [0, 10, 2.5]
    assert hop(gprep.propagate(dataset, norm="row"), 2).tolist() == [0, 2.5, 5]
    assert hop(gprep.propagate(dataset, norm="row", weight="w"), 1).tolist() == [0, 10, 1.75]
    assert hop(gprep.propagate(dataset, norm="row", self_loops=True), 1).tolist() == [1, 7, 5]


@pytest.mark.parametrize("options", [{}, {"weight": "w", "dtype": "float16"}], ids=["plain", "weighted"])
def test_the_bytes_are_the_same_in_strips_blocks_and_on_a_cluster(wide, scheduler, options):
    options |= {"hops": 3, "force": True}
    expected = file_bytes(gprep.propagate(wide, threads=1, **options))
    for columns in (21, 8, 1):
        with in_strips(columns), tiny_blocks(4096):
            assert file_bytes(gprep.propagate(wide, threads=3, **options)) == expected
    assert file_bytes(gprep.propagate(wide, scheduler=scheduler, **options)) == expected


def test_a_sharded_graph_stays_so(wide):
    result = gprep.propagate(gprep.shard(wide, count=3))
    assert len(result.shards) == 3
    np.testing.assert_array_equal(hop(result, 2), hop(gprep.propagate(wide), 2))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_rounds_only_what_is_stored(wide, dtype):
    exact = torch.tensor(hop(gprep.propagate(wide, hops=3), 3))
    result = hop(gprep.propagate(wide, hops=3, dtype=dtype), 3)
    np.testing.assert_array_equal(result, exact.to(getattr(torch, dtype)).float())


def test_sparse_and_quantised_features_are_expanded(tmp_path):
    graph = random_graph(3, num_nodes=9, num_edges=30)
    dataset = gprep.cast(stored(tmp_path, [graph]), "int8")
    for name in ("bag", "flag", "feat"):
        expected = by_gcn_norm(graph.edge_index, np.asarray(dataset.batch([0]).node[name]), 2)
        np.testing.assert_allclose(hop(gprep.propagate(dataset, attribute=name), 2, name=name), expected, atol=1e-5)


def test_features_larger_than_the_budget_keep_to_it(tmp_path):
    rng, count = np.random.default_rng(0), 400_000
    feat = np.broadcast_to(rng.random((count, 1), np.float32), (count, 128))
    edge_index = rng.integers(count, size=(2, count))
    dataset = gprep.csr(stored(tmp_path, num_nodes=count, edge_index=edge_index, node={"feat": feat}))
    script = (
        "import gprep, sys; print(gprep.propagate(sys.argv[1], hops=1, memory='400MiB').path); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], 'torch' in sys.modules)"
    )
    path, peak, has_torch = shell(f'python -c "{script}" {dataset.path}').stdout.split()
    assert (int(peak) < 400 << 10, has_torch) == (True, "False")
    result = gprep.open(path)[0].node["feat_hop1"][:1000]
    expected = by_gcn_norm(edge_index, feat[:, :1], 1)[:1000]
    np.testing.assert_allclose(result, np.broadcast_to(expected, result.shape), rtol=1e-5)


def test_the_gpu_kernels_agree_in_the_interpreter(tmp_path):
    if torch.cuda.is_available():
        pytest.skip("the next test runs them on the GPU")
    graph = random_graph(1, num_nodes=12, num_edges=60)
    with (
        mock.patch("gprep.steps.propagate.Propagate._gpu", lambda self: torch.device("cpu")),
        mock.patch.object(products, "_free_memory", side_effect=[1 << 30, 12 * 4 * 3 * 2]),  # Room for two columns.
    ):
        result = gprep.propagate(stored(tmp_path, [graph]), weight="weight", device="cuda")
    expected = by_gcn_norm(graph.edge_index, graph.node["feat"], 2, graph.edge["weight"])
    np.testing.assert_allclose(hop(result, 2), expected, atol=1e-5)


@pytest.mark.cuda
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_gpu_agrees(wide, weight):
    results = [hop(gprep.propagate(wide, weight=weight, device=device), 2) for device in ("cuda", "cpu")]
    np.testing.assert_allclose(*results, atol=1e-5)


def test_nan_and_a_replaced_attribute_are_told(tmp_path):
    dataset = stored(tmp_path, num_nodes=2, edge_index=[[0], [1]], node={"feat": [np.nan, 1], "feat_hop1": [0, 0]})
    stderr = invoke("propagate", dataset.path).stderr
    assert "1 NaN or infinite value" in stderr and "Replaced feat_hop1" in stderr


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--attribute name", 2, "only numbers"),
        ("--attribute year", 2, "category"),
        ("--weight note", 2, "a weight is one number"),
        ("--weight feat", 2, "a weight is one number"),
        ("--weight wieght", 2, "Did you mean weight"),
        ("--type writes", 2, "joins two node types"),
        ("--hops 0", 2, "from 1 to"),
        ("--device gpu", 2, "not a device"),
    ],
)
def test_refusals(tmp_path, flags, code, message):
    dataset = with_categories(stored(tmp_path, [random_graph(typed=True, num_nodes=4, num_edges=5)]), year=("a",))
    assert message in invoke("propagate", dataset.path, *flags.split(), code=code).stderr


def test_bad_weights_overflow_and_a_small_budget_are_named(tmp_path):
    dataset = stored(tmp_path, num_nodes=2, edge_index=[[0], [1]], node={"feat": [1e6, 0]}, edge={"w": [-3.0]})
    assert "into node 1 add up to -2" in invoke("propagate", dataset.path, "--weight", "w", code=1).stderr
    assert "Row 0 of 'feat_hop1'" in invoke("propagate", dataset.path, "--dtype", "float16", code=1).stderr
    many = stored(tmp_path, num_nodes=9_000_000, edge_index=[[0], [1]], node={"feat": np.zeros(9_000_000, bool)})
    assert "Raise --memory" in invoke("propagate", many.path, "--memory", "384MiB", code=2).stderr


def test_the_command_and_a_recipe_make_the_same(wide, tmp_path):
    result = invoke_json("propagate", wide.path, "--hops", 1, "--self-loops")
    assert result["propagated"] == ["feat_hop1"]
    (tmp_path / "r.toml").write_text(f'[source]\npath = "{wide.path}"\n[[steps]]\nname = "propagate"\nhops = 1\n')
    assert str(gprep.run(tmp_path / "r.toml").path) == result["path"]
