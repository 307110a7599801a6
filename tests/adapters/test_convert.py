"""What holds for every framework."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gprep
from gprep import Graph, UsageError
from tests.support.graphs import assert_same_graph, assert_same_graphs, collections, random_graph, random_graphs

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

ARRAY_FRAMEWORKS = ["numpy", "scipy", "torch", "jax", "tensorflow"]


def in_new_process(code, *arguments):
    result = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("to", ["numpy", "scipy", "torch"])
@settings(max_examples=15)
@given(collections(min_size=1))
def test_a_converted_batch_holds_the_same_graphs(to, graphs):
    assert_same_graphs(gprep.convert(gprep.collate(graphs), to).unbatch(), graphs)
    assert_same_graph(gprep.convert(gprep.convert(graphs[0], to), "numpy"), graphs[0])


@pytest.mark.parametrize("to", ["jax", "tensorflow"])
@pytest.mark.parametrize("typed", [False, True])
def test_values_survive_frameworks_that_change_dtypes_or_layouts(to, typed):
    batch = gprep.collate(random_graphs(5, typed=typed))
    for source in (batch, batch.unbatch()[1]):
        back = gprep.convert(gprep.convert(source, to), "numpy")
        for name in source.edge_types:
            assert back[name].edge_index.tolist() == source[name].edge_index.tolist()
        for (_, _, found), (_, _, expected) in zip(back._groups(), source._groups(), strict=True):
            for name, values in expected.items():
                assert isinstance(found[name], gprep.Sparse) == isinstance(values, gprep.Sparse)
                assert np.asarray(found[name]).tolist() == np.asarray(values).tolist()


@pytest.mark.parametrize("to", ARRAY_FRAMEWORKS)
@pytest.mark.parametrize("dtype", [*"?bhiBHIef"])
def test_any_array_converts_whatever_its_memory(to, dtype):
    buffer = np.zeros(512, np.uint8)
    aligned = buffer[-buffer.ctypes.data % 64 :]
    arrays = [aligned[offset:][:64].view(dtype) for offset in (0, 64 + 1, 192 + 16)]
    for array in arrays:
        array[::2] = 1
    frozen = arrays[0].view()
    frozen.flags.writeable = False
    base = arrays[0]
    for array in (*arrays, frozen, base[::-1], base[:1][::-1], base.reshape(4, -1).T, base[:0], base[0], base[0, ...]):
        np.testing.assert_array_equal(np.asarray(gprep.convert(array, to)), np.asarray(array), strict=True)


@pytest.mark.parametrize("to", [*ARRAY_FRAMEWORKS[1:], "pyg"])
@pytest.mark.parametrize("rows", ["dst", "src"])
def test_an_adjacency_converts_to_the_frameworks_sparse_matrix(to, rows):
    graph = Graph({"a": 2, "b": 3}, {("a", "to", "b"): [[1, 0, 1], [2, 2, 0]]})
    matrix = gprep.convert(gprep.convert(graph.csr(rows), to), "numpy")
    expected = np.array([[0, 1], [0, 0], [1, 1]], np.float32)
    np.testing.assert_array_equal(matrix.toarray(), expected if rows == "dst" else expected.T, strict=True)


def test_stored_things_convert(tmp_path):
    graph = random_graph(num_nodes=4, num_edges=5)
    dataset = gprep.write(graph, tmp_path / "one", splits={"train": [3]})
    for stored in (dataset, dataset[0], dataset.shards[0]):
        assert_same_graph(gprep.convert(stored, "numpy"), graph)
    assert gprep.convert(dataset.splits, "torch")["train"].tolist() == [3]
    assert scipy.sparse.issparse(gprep.convert(dataset[0].node["bag"], "scipy"))
    graphs = random_graphs(3)
    many = gprep.write(graphs, tmp_path / "many")
    assert_same_graphs(gprep.convert(many.shards[0], "torch").unbatch(), graphs)
    with pytest.raises(UsageError, match="has 3 graphs"):
        gprep.convert(many, "torch")


def test_many_graphs_and_pygs_graphs_are_refused_with_the_way_out(tmp_path):
    for many in ([Graph(1)], gprep.write([Graph(1)] * 2, tmp_path / "out").batches(1)):
        with pytest.raises(UsageError, match="Convert each in turn"):
            gprep.convert(many, "torch")
    with pytest.raises(UsageError, match="not PyG's"):
        gprep.convert(gprep.convert(Graph(1), "pyg"), "torch")


def test_an_unknown_framework_gets_a_suggestion():
    with pytest.raises(UsageError, match=r"Unknown framework 'pytorch'. Did you mean torch"):
        gprep.convert(Graph(1), "pytorch")


@pytest.mark.parametrize(
    ("to", "module"), [("jax", "jax"), ("tensorflow", "tensorflow"), ("pyg", "torch_geometric.data"), ("dgl", "dgl")]
)
def test_a_missing_framework_names_its_extra(monkeypatch, to, module):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"gprep.adapters.{to}", raising=False)
    monkeypatch.setattr("gprep.adapters.convert._module", gprep.adapters.convert._module.__wrapped__)
    with pytest.raises(gprep.GprepError, match=rf"Install the extra gprep\[{to}\]"):
        gprep.convert(Graph(1), to)


def test_batching_for_jax_and_tensorflow_never_imports_torch(tmp_path):
    dataset = gprep.write(random_graphs(4), tmp_path / "out", splits={"train": [0, 2, 3]})
    code = """
import sys, gprep
for to in ("numpy", "scipy", "jax", "tensorflow"):
    batches = gprep.open(sys.argv[1]).batches(2, "train", shuffle=True, pad=True)
    print(sum(len(gprep.convert(batch, to).unbatch()) for batch in batches), {"torch", "numba"} & set(sys.modules))
"""
    assert in_new_process(code, dataset.path).splitlines() == ["3 set()"] * 4


@pytest.mark.parametrize("to", ["torch", "pyg", "tensorflow", "scipy", "jax"])
@given(rows=st.lists(st.lists(st.integers(0, 2), max_size=4), min_size=3, max_size=3))
def test_parallel_edges_are_summed_as_coalesce_does(to, monkeypatch, rows):
    monkeypatch.setattr("gprep.adapters.numpy._CHECKED_AT_ONCE", 2)
    lengths, columns = list(map(len, rows)), [column for row in rows for column in row]
    csr = gprep.CSR(np.cumsum([0, *lengths]), np.array(columns, np.int64), (3, 3))
    ends = np.stack([np.arange(3).repeat(lengths), csr.indices])
    expected = torch.sparse_coo_tensor(ends, torch.ones(len(columns)), (3, 3), check_invariants=True).coalesce()
    matrix = gprep.convert(csr, to)
    if to == "jax":
        assert matrix.todense().tolist() == expected.to_dense().tolist()
        return
    if to == "tensorflow":
        coords, values = matrix.indices.numpy().T, matrix.values.numpy()
    elif to == "scipy":
        matrix.sum_duplicates()
        coords, values = np.stack(matrix.tocoo().coords), matrix.data
    else:
        torch.sparse_csr_tensor(matrix.crow_indices(), matrix.col_indices(), matrix.values(), check_invariants=True)
        coords, values = matrix.to_sparse_coo().indices(), matrix.values()
    assert (coords.tolist(), values.tolist()) == (expected.indices().tolist(), expected.values().tolist())
    assert (np.diff(csr.indptr).tolist(), csr.indices.tolist()) == (lengths, columns)
