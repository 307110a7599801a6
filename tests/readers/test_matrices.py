"""SciPy's sparse `.npz` and Matrix Market."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import gprep
from gprep import DataError, GprepWarning, UsageError
from tests.support.files import lists, pairs

DENSE = np.array([[0, 1.5, 0, 0], [0, 2, 3, 0], [4, 0, 0, 0], [0, 0, 0, 0]])
MARKET = "%%MatrixMarket matrix coordinate real general\n% note\n4 4 2\n1 2 0.5\n3 1 2\n"


def adjacency(graph):
    return scipy.sparse.coo_array(
        (np.asarray(graph.edge["weight"]), graph.edge_index), (graph.num_nodes,) * 2
    ).toarray()


@pytest.mark.parametrize("layout", ["csr_array", "csc_matrix", "coo_array", "dia_array", "bsr_array"])
def test_an_entry_is_an_edge_from_its_row_to_its_column(tmp_path, layout):
    scipy.sparse.save_npz(tmp_path / "a.npz", getattr(scipy.sparse, layout)(DENSE))
    np.testing.assert_array_equal(adjacency(gprep.import_(tmp_path / "a.npz")[0]), DENSE)


def test_a_matrix_must_be_square_unless_the_count_is_stated(tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_array(DENSE[:3]))
    with pytest.raises(DataError, match=r"3 rows and 4 columns.*`num_nodes=4`"):
        gprep.import_(tmp_path / "a.npz")
    np.testing.assert_array_equal(adjacency(gprep.import_(tmp_path / "a.npz", num_nodes=4)[0]), DENSE)


def test_offsets_that_point_nowhere_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", format=b"csr", shape=(2, 2), data=[1, 1], indices=[0, 1], indptr=[0, 900, 2])
    with pytest.raises(DataError, match="cannot be read"):
        gprep.import_(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("symmetry", "dense"), [("general", DENSE), ("symmetric", DENSE + DENSE.T), ("skew-symmetric", DENSE - DENSE.T)]
)
def test_matrix_market_gives_what_scipy_wrote(tmp_path, symmetry, dense):
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.coo_array(dense), symmetry=symmetry)
    graph = gprep.import_(tmp_path / "a.mtx")[0]
    assert graph.num_edges == np.count_nonzero(dense)
    np.testing.assert_array_equal(adjacency(graph), dense)


@pytest.mark.parametrize(
    "text",
    [
        MARKET.upper(),
        MARKET[1:],
        MARKET.replace("MatrixMarket", "Matrix Market"),
        "\ufeff\n" + MARKET.replace("\n", " \r\n\r\n").rstrip("\r\n"),
        "% downloaded today\n" + MARKET.replace(" ", "\t"),
    ],
)
def test_everyday_forms_of_matrix_market(read, text):
    graph = read(text)
    assert (graph.num_nodes, pairs(graph), lists(graph.edge)) == (4, [(0, 1), (2, 0)], {"weight": [0.5, 2]})


def test_indices_are_never_names(read):
    with pytest.raises(UsageError, match="`string_ids=True` does not apply"):
        read(MARKET, string_ids=True)


def test_a_title_does_not_turn_the_sizes_into_an_edge(read):
    with pytest.warns(GprepWarning, match="above the Matrix Market banner"):
        assert pairs(read("My matrix\n\n" + MARKET)) == [(0, 1), (2, 0)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3 1 2\n", "", "declares 2 entries, but has 1"),
        ("3 1 2", "0 1 2", "line 5: the index 0 is outside the matrix"),
        ("3 1 2", "3 1.5 2", "line 5: '1.5' .* not an exact"),
        ("0.5", "0,5", "'0,5' in line 4 is not a number"),
        ("4 4 2", "4;4;2", "line 3: '4;4;2' should be the matrix's sizes"),
        ("real", "complex", "expected a real one in coordinate form"),
        ("coordinate", "coordinates", "cannot be read"),
        ("matrix coordinate", "matrix", "cannot be read"),
    ],
)
def test_bad_matrix_market_is_named(read, old, new, message):
    with pytest.raises(DataError, match=message):
        read(MARKET.replace(old, new))
