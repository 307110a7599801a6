import tempfile
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError, Graph, UsageError
from tests.support.archives import write_entry
from tests.support.graphs import assert_same_graph, assert_same_graphs, collections, random_graph, random_graphs

SMALLEST_BUDGET = {"memory": "384MiB", "threads": 2}


@given(collections(min_size=1), st.sampled_from(["auto", None]))
def test_graphs_come_back_as_they_went_in(graphs, shard_size):
    with tempfile.TemporaryDirectory() as folder:
        gprep.write(iter(graphs), f"{folder}/out", shard_size=shard_size)
        assert_same_graphs(gprep.open(f"{folder}/out"), graphs)


@pytest.mark.parametrize("typed", [False, True])
def test_shards_hold_whole_graphs_in_order(tmp_path, typed):
    graphs = random_graphs(20, typed=typed)
    dataset = gprep.write(graphs, tmp_path / "out", shard_size="2KiB")
    assert len(dataset.shards) > 3
    assert [index for shard in dataset.shards for index in shard.graphs] == list(range(20))
    assert_same_graphs([graph for shard in dataset.shards for graph in shard.unbatch()], graphs)


def test_a_single_graph_is_cut_only_when_a_size_is_given(tmp_path):
    graph = random_graph(num_nodes=50, num_edges=200, kinds=["dense"])
    assert_same_graph(gprep.write(graph, tmp_path / "whole")[0], graph)
    cut = gprep.write(graph, tmp_path / "cut", shard_size="2KiB")
    assert len(cut.shards) > 1
    order = np.lexsort(graph.edge_index)
    np.testing.assert_array_equal(cut[0].edge_index, graph.edge_index[:, order])
    np.testing.assert_array_equal(cut[0].edge["weight"], graph.edge["weight"][order])


def test_datasets_and_batches_can_be_written_again(tmp_path):
    graphs = random_graphs(7)
    first = gprep.write(graphs, tmp_path / "first")
    assert_same_graphs(gprep.write(first, tmp_path / "copy"), graphs)
    assert_same_graphs(gprep.write(first.batches(3, pad=True), tmp_path / "padded"), graphs)
    assert_same_graphs(gprep.write(first.shards, tmp_path / "shards"), graphs)


def test_memory_does_not_follow_the_number_of_graphs(tmp_path):
    def peak(count):
        stream = (Graph(256, node={"feat": np.full((256, 256), index, np.float32)}) for index in range(count))
        tracemalloc.start()
        try:
            dataset = gprep.write(stream, tmp_path / str(count), shard_size="4MiB", **SMALLEST_BUDGET)
            assert dataset[-1].node["feat"][0, 0] == count - 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)  # Imports.
    assert peak(256) < 8 << 20  # 64 MiB of graphs.


def test_a_stream_may_refill_its_buffers(tmp_path):
    def stream(feat=np.zeros(2), edge_index=np.zeros((2, 1), np.int64)):  # noqa: B008
        for index in range(3):
            feat[:], edge_index[:] = index, index % 2
            yield Graph(2, edge_index, node={"feat": feat})

    batch = gprep.write(stream(), tmp_path / "out").batch(slice(None))
    assert batch.node["feat"].tolist() == [0, 0, 1, 1, 2, 2]
    assert batch.edge_index[0].tolist() == [0, 3, 4]


def test_a_late_graph_may_widen_or_define_what_is_already_on_disk(tmp_path):
    filler = {"filler": np.zeros(2 << 20, np.uint8)}  # More than a block, so each graph is written on its own.
    bag = scipy.sparse.csr_array(np.array([[0, 3]], np.int8))
    graphs = [
        Graph(1, [], node={"id": np.array([1], np.int8), "bag": bag}, edge={"feat": []}, graph=filler),
        Graph(1, [[0], [0]], {"id": [2**40], "bag": bag.astype(int) * 2**40}, {"feat": [[1, 2]]}, filler),
    ]
    batch = gprep.write(graphs, tmp_path / "out", **SMALLEST_BUDGET).batch([0, 1])
    assert batch.node["id"].tolist() == [1, 2**40]
    assert batch.node["bag"].toarray().tolist() == [[0, 3], [0, 3 * 2**40]]
    np.testing.assert_array_equal(batch.edge["feat"], np.array([[1, 2]]), strict=True)


def test_ids_past_32_bits_are_kept(tmp_path):
    graphs = [Graph(2, [[0], [1]]), Graph(2**33, [[2**33 - 1], [0]])]
    assert_same_graphs(gprep.write(graphs, tmp_path / "out"), graphs)


@pytest.mark.parametrize("dtype", [*"?bhilBHILefd"])
def test_every_dtype_and_row_shape_survives(tmp_path, dtype):
    shapes = {"scalar": (), "none": (0,), "cube": (2, 3)}
    rng = np.random.default_rng(0)
    graphs = [
        Graph(
            count,
            node={name: rng.integers(9, size=(count, *row)).astype(dtype).T.copy().T for name, row in shapes.items()},
        )
        for count in (2, 0, 3)
    ]
    dataset = gprep.shard(gprep.write(graphs, tmp_path / "out"), count=2)
    assert_same_graphs(dataset, graphs)
    assert_same_graphs(dataset.batch([2, 1, 0]).unbatch(), graphs[::-1])


def test_names_are_only_names(tmp_path):
    names = ["../up", "a/b", "A", "a", "", "ptr", "x.values", "図", "n" * 300]
    graph = Graph({"../type": 1, "ptr": 1}, node={"../type": {name: [index] for index, name in enumerate(names)}})
    assert_same_graphs(gprep.write([graph, graph], tmp_path / "deep" / "out"), [graph, graph])
    assert [path.name for path in (tmp_path / "deep").iterdir() if not path.name.startswith(".")] == ["out"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: Graph(2, [0, 1]), r"Graph 2: edge_index has shape \(2,\).*Write a single edge as"),
        (lambda: Graph(2, [[0, 1]] * 3), r"Graph 2: edge_index has shape \(3, 2\).*transpose"),
        (lambda: Graph(2, [[0.5], [1]]), "Graph 2: edge_index holds 0.5.*whole numbers"),
        (lambda: Graph(1), "Graph 2: It lacks the node attribute 'name'"),
        (lambda: Graph(1, node={"name": ["\udce9"]}), "Graph 2: The text .* is not valid Unicode"),
        (lambda: {"num_nodes": 1}, "Graph 2: It is of type dict"),
    ],
)
def test_a_bad_graph_is_named_and_the_earlier_dataset_stays(tmp_path, bad, message):
    good = Graph(1, node={"name": ["a"]})
    gprep.write([good] * 5, tmp_path / "out")
    with pytest.raises(DataError, match=message):
        gprep.write((good if index < 2 else bad() for index in range(4)), tmp_path / "out")
    assert_same_graphs(gprep.open(tmp_path / "out"), [good] * 5)


def test_a_streams_own_error_passes_through_and_nothing_is_published(tmp_path):
    with pytest.raises(ZeroDivisionError):
        gprep.write((Graph(1 // count) for count in (1, 0)), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_dataset_is_replaced_but_a_users_folder_is_not(tmp_path):
    gprep.write([Graph(1)] * 2, tmp_path / "out")
    assert len(gprep.write([Graph(1)] * 3, tmp_path / "out")) == 3
    (tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match=r"notes\.txt"):
        gprep.write([Graph(1)], tmp_path / "out")
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("graphs", "message"), [([], "no graphs"), ("path", "then a path"), (3, "got int")])
def test_what_holds_no_graphs_is_refused(tmp_path, graphs, message):
    with pytest.raises(UsageError, match=message):
        gprep.write(graphs, tmp_path / "out")


def test_splits_hold_graphs_of_a_collection_and_nodes_of_a_single_graph(tmp_path):
    many = gprep.write([Graph(1)] * 3, tmp_path / "many", splits={"train": [2, 0], "test": [False, True, False]})
    assert {name: ids.tolist() for name, ids in many.splits.items()} == {"train": [2, 0], "test": [1]}
    assert gprep.write(Graph(5), tmp_path / "one", splits={"train": [4]}).splits["train"].tolist() == [4]
    typed = gprep.write(Graph({"a": 1, "b": 3}), tmp_path / "typed", splits={"train": {"b": [2]}})
    assert typed.splits["train"]["b"].tolist() == [2]


@pytest.mark.parametrize(
    ("graphs", "split", "message"),
    [
        ([Graph(9)] * 3, [3], "split 'train': There is no graph 3"),
        ([Graph(9)] * 3, [True], "split 'train': The mask has shape"),
        ([Graph(9)] * 3, 2, "is one number"),
        ([Graph(9)] * 3, {"node": [0]}, "splits hold graph ids"),
        (Graph({"a": 1, "b": 1}), [0], "Pass a mapping by node type"),
    ],
)
def test_a_bad_split_is_named(tmp_path, graphs, split, message):
    with pytest.raises(gprep.GprepError, match=message):
        gprep.write(graphs, tmp_path / "out", splits={"train": split})


def test_splits_need_names(tmp_path):
    with pytest.raises(UsageError, match="splits is of type list; expected a mapping"):
        gprep.write([Graph(1)] * 2, tmp_path / "out", splits=[0])


def plain_splits(splits):
    if isinstance(splits, dict):
        return {name: plain_splits(value) for name, value in splits.items()}
    return np.asarray(splits).tolist()


@pytest.mark.parametrize(
    "name", ["ogbn-arxiv", "ogbn-mag", "ogbl-collab", "ogbl-biokg", "ogbl-citation2", "ogbg-code2"]
)
def test_whatever_a_dataset_hands_out_goes_back_in(name, tmp_path):
    write_entry(name, tmp_path)
    dataset = gprep.fetch(name, mirror=tmp_path / "mirror")
    for attribute in ("splits", "split_schemes"):
        given = getattr(dataset, attribute)
        copy = gprep.write(dataset if len(dataset) > 1 else dataset[0], tmp_path / attribute, splits=given)
        assert_same_graphs(gprep.validate(copy), list(dataset))
        assert plain_splits(getattr(copy, attribute)) == plain_splits(given)
    assert plain_splits(gprep.csr(copy).splits) == plain_splits(dataset.splits)
    if len(dataset) == 1:
        assert plain_splits(gprep.reorder(copy).splits) == plain_splits(gprep.reorder(dataset).splits)


def test_schemes_and_links_given_by_hand(tmp_path):
    graph = gprep.Graph(3, [[0], [1]])
    schemes = {
        "0": {"train": [0], "test": [1]},
        "1": {"valid": {"edge": [[0, 1]], "edge_neg": [[2, 0]], "note": ["a"]}},
    }
    assert plain_splits(gprep.write(graph, tmp_path / "a", splits=schemes).split_schemes) == schemes
    with pytest.raises(gprep.DataError, match="default/valid/edge, row 1: node 3 does not exist"):
        gprep.write(graph, tmp_path / "b", splits={"valid": {"edge": [[0, 1], [3, 0]]}})


@pytest.mark.parametrize("error", [FileNotFoundError(2, "No such file", "mine.sdf"), PermissionError(), KeyError(1)])
def test_what_the_users_generator_raises_is_raised(error, tmp_path):
    def graphs():
        yield gprep.Graph(1)
        raise error

    with pytest.raises(type(error)) as caught:
        gprep.write(graphs(), tmp_path / "out")
    assert caught.value is error
    assert not list(tmp_path.iterdir())
