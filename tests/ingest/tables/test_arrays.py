"""Parquet, `.npy`, `.npz` and attached arrays."""

import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gprep
from gprep import DataError, GprepWarning, UsageError
from gprep.format import npy as npy_format
from tests.support.files import lists, named_pairs, pairs

EDGES = [(0, 1), (1, 2), (3, 0)]
PAIRS = np.array(EDGES)
FEAT = np.arange(10, dtype=np.float32).reshape(5, 2)


@pytest.fixture
def npz(file):
    def save(**arrays):
        np.savez_compressed(path := file(b"", "graph.npz"), **arrays)
        return path

    return save


@pytest.mark.parametrize("dtype", ["int64", "uint8", ">i4", "float32"])
@pytest.mark.parametrize("form", [np.array, np.transpose, np.asfortranarray, lambda pairs: pairs.T.copy()])
def test_an_array_is_pairs_or_an_edge_index(npy, form, dtype):
    assert pairs(gprep.import_(npy(form(PAIRS.astype(dtype))))[0]) == EDGES


def test_a_square_array_asks_for_the_flag(npy):
    path = npy([[0, 1], [2, 3]])
    with pytest.raises(DataError, match=r'\(2, 2\).*`edges_in="rows"`.*`edges_in="columns"`'):
        gprep.import_(path)
    assert pairs(gprep.import_(path, edges_in="rows")[0]) == [(0, 1), (2, 3)]
    assert pairs(gprep.import_(path, edges_in="columns")[0]) == [(0, 2), (1, 3)]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.arange(4), r"expected ids of shape \(E, 2\) or \(2, E\)"),
        (np.eye(3), "3 values instead of 2"),
        (PAIRS + 0.5, "row 0: 0.5 in column 0 is not an exact"),
        (np.float32([[2**24, 0]] * 3), "row 0: 16777216.0 in column 0 is not an exact"),
        (np.array([[2**63, 0]] * 3, np.uint64), "9223372036854775808 in column 0 is not an exact"),
        (PAIRS.astype(object), "has dtype object"),
    ],
)
def test_an_array_that_holds_no_edges_is_refused(npy, array, message):
    with pytest.raises(DataError, match=message):
        gprep.import_(npy(array))


def test_a_truncated_array_is_refused(npy, file):
    with pytest.raises(DataError, match="truncated"):
        gprep.import_(file(npy(PAIRS).read_bytes()[:-8]))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_header_that_claims_too_much_is_refused_at_once(file, pack):
    header = npy_format.header("int64", (10**13, 2))
    with pytest.raises(DataError, match="truncated"):
        gprep.import_(file(pack(header + bytes(64))))


def test_a_wider_array_is_a_table(npy):
    graph = gprep.import_(npy([[0, 1, 0.5], [1, 2, 1.5], [2, 0, 2.5]]), src=0, dst=1)[0]
    assert (pairs(graph), lists(graph.edge)) == ([(0, 1), (1, 2), (2, 0)], {"weight": [0.5, 1.5, 2.5]})


def test_members_are_attached_by_their_names_and_never_by_length(npz):
    path = npz(edge_index=PAIRS.T, x=FEAT, y=np.arange(5), edge_attr=[7, 8, 9], val_mask=np.arange(5) > 2, age=FEAT)
    with pytest.warns(GprepWarning, match=r'left out age.*`node_attr={"NAME": "age"}`'):
        dataset = gprep.import_(path)
    assert (dataset.num_nodes, pairs(dataset[0]), lists(dataset[0].edge)) == (5, EDGES, {"feat": [7, 8, 9]})
    assert lists(dataset[0].node) == {"feat": FEAT.tolist(), "label": [0, 1, 2, 3, 4]}
    assert lists(dataset.splits) == {"valid": [3, 4]}
    assert lists(gprep.import_(path, node_attr={"years": "age"})[0].node)["years"] == FEAT.tolist()


def test_the_edges_of_an_npz_are_found_or_asked_for(npz):
    dataset = gprep.import_(npz(src=PAIRS[:, 0], dst=PAIRS[:, 1].astype(np.int8), num_nodes=9))
    assert (dataset.num_nodes, pairs(dataset[0])) == (9, EDGES)
    with pytest.raises(DataError, match=r"has the arrays a, x. Name the one with the edges with `edges`"):
        gprep.import_(path := npz(a=PAIRS, x=FEAT))
    assert pairs(gprep.import_(path, edges="a")[0]) == EDGES


def test_several_masks_are_several_schemes(npz):
    dataset = gprep.import_(npz(edges=PAIRS, train_masks=np.eye(2, 4, dtype=bool), test_idx=[3]))
    schemes = {scheme: lists(splits) for scheme, splits in dataset.split_schemes.items()}
    assert schemes == {"0": {"train": [0], "test": [3]}, "1": {"train": [1], "test": [3]}}


def test_files_are_attached_by_name(npy, tmp_path):
    scipy.sparse.save_npz(tmp_path / "bag.npz", scipy.sparse.csr_array(FEAT))
    attached = {"node_attr": {"feat": npy(FEAT), "bag": tmp_path / "bag.npz"}, "edge_attr": {"t": npy([4, 5, 6])}}
    dataset = gprep.import_(npy(PAIRS), split={"train": npy([4, 0])}, **attached)
    assert lists(dataset[0].node) == {"feat": FEAT.tolist(), "bag": FEAT.tolist()}
    assert (lists(dataset[0].edge), lists(dataset.splits)) == ({"t": [4, 5, 6]}, {"train": [4, 0]})


def test_attached_rows_follow_their_nodes_through_relabelling(file, npy):
    dataset = gprep.import_(file("4,1\n"), relabel=True, node_attr={"feat": npy(FEAT)}, split={"test": npy([4])})
    assert lists(dataset[0].node) == {"feat": FEAT[[1, 4]].tolist(), "orig_id": [1, 4]}
    assert lists(dataset.splits) == {"test": [1]}
    listed = gprep.import_(file("0,1\n"), nodes=file("id\n1\n0\n"), node_attr={"feat": npy(FEAT[:2])})
    assert lists(listed[0].node) == {"feat": FEAT[[1, 0]].tolist()}


def test_attached_arrays_must_fit(file, npy):
    with pytest.raises(DataError, match=r"node 3 does not exist; .*array.npy gives 3 nodes"):
        gprep.import_(npy(PAIRS), node_attr={"feat": npy(FEAT[:3])})
    with pytest.raises(DataError, match="has 5 rows, but there are 3 edges"):
        gprep.import_(npy(PAIRS), edge_attr={"feat": npy(FEAT)})
    with pytest.raises(DataError, match="node 4 does not exist"):
        gprep.import_(npy(PAIRS), split={"train": npy([4])})
    with pytest.raises(UsageError, match="an array's rows belong to no node"):
        gprep.import_(file("src,dst\na,b\n"), node_attr={"feat": npy(FEAT[:2])})


def test_parquet_keeps_its_types(tmp_path, file):
    frame = pd.DataFrame(
        {"w": np.float32([0.5, 2]), "Source": [2**62 + 1, 7], "Target": np.uint8([7, 9])}, index=[5, 3]
    )
    frame.assign(day=pd.Timestamp("2024-01-02")).to_parquet(path := tmp_path / "edges.parquet", row_group_size=1)
    for source in (path, file(gzip.compress(path.read_bytes()))):
        graph = gprep.import_(source, relabel=True)[0]
        assert named_pairs(graph) == [(2**62 + 1, 7), (7, 9)] and list(graph.edge) == ["w", "day"]
        assert lists(graph.edge)["day"] == [pd.Timestamp("2024-01-02").value // 1000] * 2
        np.testing.assert_array_equal(graph.edge["w"], np.float32([0.5, 2]), strict=True)


@pytest.mark.parametrize("dtype", ["object", "category", "string[pyarrow]"])
def test_parquet_has_string_ids_and_names_a_missing_one(tmp_path, dtype):
    frame = pd.DataFrame({"src": ["b", "a", "c"], "dst": ["a", "c", None]}, dtype=dtype)
    frame[:2].to_parquet(tmp_path / "whole.parquet")
    frame.to_parquet(tmp_path / "gap.parquet")
    assert named_pairs(gprep.import_(tmp_path / "whole.parquet")[0]) == [("b", "a"), ("a", "c")]
    with pytest.raises(DataError, match="row 2: the id in column 'dst' is missing"):
        gprep.import_(tmp_path / "gap.parquet")
