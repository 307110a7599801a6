"""Sparse attributes, from the user's hands through shards and batches and back."""

import numpy as np
import pytest
import scipy.sparse
import torch

import gprep
from gprep import DataError, Graph, Sparse

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

MAKERS = {
    "scipy coo": scipy.sparse.coo_array,
    "scipy csr": scipy.sparse.csr_array,
    "scipy csc matrix": scipy.sparse.csc_matrix,
    "torch coo": lambda dense: torch.from_numpy(dense).to_sparse(),
    "torch csr": lambda dense: torch.from_numpy(dense).to_sparse_csr(),
    "torch hybrid": lambda dense: torch.from_numpy(dense).to_sparse(1),
}
CASES = [(name, (4,)) for name in MAKERS] + [("scipy coo", ()), ("torch coo", ())]


@pytest.mark.parametrize("density", [0, 0.4])
@pytest.mark.parametrize(("maker", "width"), CASES)
def test_what_comes_out_equals_what_went_in(tmp_path, maker, width, density):
    rng = np.random.default_rng(0)

    def rows(count):
        return (rng.integers(1, 9, (count, *width)) * (rng.random((count, *width)) < density)).astype(np.float32)

    dense = [{"node": rows(count), "edge": rows(count - 1), "graph": rows(3)} for count in (3, 1, 5, 2, 4, 2)]
    graphs = [
        Graph(len(d["node"]), np.zeros((2, len(d["edge"]))), **{role: {"a": MAKERS[maker](d[role])} for role in d})
        for d in dense
    ]
    dataset = gprep.shard(gprep.write(graphs, tmp_path / "out"), count=3)
    ids = [4, 1, 1, 0, 5]
    for batch in (dataset.batch(ids), gprep.collate(graphs[i] for i in ids)):
        for role, join in (("node", np.concatenate), ("edge", np.concatenate), ("graph", np.stack)):
            expected = join([dense[i][role] for i in ids])
            joined = getattr(batch, role)["a"]
            assert len(joined.data) == np.count_nonzero(expected)
            np.testing.assert_array_equal(gprep.convert(joined, "torch").to_dense().numpy(), expected, strict=True)
            for index, graph in zip(ids, batch.unbatch(), strict=True):
                assert_converts_back(getattr(graph, role)["a"], dense[index][role], "csr" in maker)
                assert_converts_back(getattr(dataset[index], role)["a"], dense[index][role], "csr" in maker)


def assert_converts_back(sparse, dense, csr):
    tensor, matrix = gprep.convert(sparse, "torch"), gprep.convert(sparse, "scipy")
    assert (tensor.layout, matrix.format) == ((torch.sparse_csr, "csr") if csr else (torch.sparse_coo, "coo"))
    np.testing.assert_array_equal(tensor.to_dense().numpy(), dense, strict=True)
    np.testing.assert_array_equal(matrix.toarray(), dense, strict=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda coords, data, shape: scipy.sparse.coo_array((data, tuple(coords)), shape),
        lambda coords, data, shape: torch.sparse_coo_tensor(coords, data, shape, check_invariants=True),
        Sparse,
    ],
)
def test_entries_are_sorted_and_repeated_ones_added(make):
    coords, data = np.array([[1, 0, 1, 1], [2, 1, 0, 2]]), np.array([1, 2, 0, 4])
    sparse = Graph(2, node={"a": make(coords, data, (2, 3))}).node["a"]
    assert (sparse.coords.tolist(), sparse.data.tolist()) == ([[0, 1, 1], [1, 0, 2]], [2, 0, 5])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Sparse(np.array([[0], [3]]), np.ones(1), (2, 3)), r"entry at \[0, 3\], outside its shape \(2, 3\)"),
        (torch.sparse_coo_tensor([[2]], [1.0], (2,), check_invariants=False), r"entry at \[2\], outside"),
        (Sparse(np.array([[0, 1]]), np.ones(1), (2,)), r"coords of shape \(1, 2\)"),
        (Sparse(np.array([[0.5]]), np.ones(1), (2,)), "float64 coords"),
        (Sparse(np.zeros((3, 0), int), np.ones(0), (2, 2**40, 2**40)), "64 bits"),
    ],
)
def test_entries_that_do_not_fit_are_refused(value, message):
    with pytest.raises(DataError, match=f"node attribute 'a' .*{message}"):
        Graph(2, node={"a": value})


def test_a_wide_attribute_is_never_made_dense(tmp_path):
    wide = scipy.sparse.coo_array(([7.0], ([1], [2**40 - 1])), (2, 2**40))
    dataset = gprep.write([Graph(2, node={"a": wide})] * 2, tmp_path / "out")
    assert gprep.convert(dataset.batch([1, 0]), "torch").node["a"].indices().tolist() == [[1, 3], [2**40 - 1] * 2]


@pytest.mark.parametrize("index", [1, [2, 0, 2], slice(1, None), slice(0, 0), np.array([True, False, True])], ids=repr)
def test_rows_are_selected_as_in_numpy(index):
    dense = np.array([[0, 1], [0, 0], [2, 3]])
    sparse = Graph(3, node={"a": scipy.sparse.csr_array(dense)}).node["a"]
    np.testing.assert_array_equal(np.asarray(sparse[index]), dense[index], strict=True)
