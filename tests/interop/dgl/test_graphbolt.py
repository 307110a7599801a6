"""`gprep.export(..., "graphbolt")`, loaded and sampled by GraphBolt."""

import dgl.graphbolt as gb
import numpy as np
import pytest
import torch
from msgspec import structs

import gprep
from gprep.format.manifest import Task
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Transform
from tests.support.graphs import EDGE_TYPES, random_graph, random_graphs
from tests.support.tasks import import_shop, shop_tables

pytestmark = pytest.mark.filterwarnings("ignore:Left out:gprep.errors.GprepWarning")


def load(dataset):
    return gb.OnDiskDataset(str(gprep.export(dataset, "graphbolt")), include_original_edge_id=True).load()


class LinkTask(Transform, frozen=True, kw_only=True):
    """Adds a task as OGB's have. The torch that GraphBolt needs is too old to open their files."""

    name = "links"

    def apply(self, snapshot, draft, engine):
        task = Task(name="links", level="link", type="link prediction", metric="mrr", num_classes=2)
        return structs.replace(snapshot.manifest, task=task)


def with_links(folder, **valid):
    written = gprep.write(random_graph(num_nodes=9, num_edges=30), folder / "graph", splits={"time": {"valid": valid}})
    return produce(written, [LinkTask()], {})


def sample(loaded, seeds, **features):
    """One batch of all the seeds, with all their neighbours."""
    pipe = gb.ItemSampler(seeds, batch_size=len(seeds)).sample_neighbor(loaded.graph, [-1])
    return next(iter(gb.DataLoader(pipe.fetch_feature(loaded.feature, **features))))


@pytest.mark.parametrize("prepare", [lambda dataset: dataset, lambda dataset: gprep.shard(dataset, count=3)])
def test_a_sample_has_the_right_neighbours_features_and_labels(tmp_path, prepare):
    graph, train = random_graph(num_nodes=20, num_edges=90), [7, 2, 11]
    graph.node["label"] = np.arange(20)[:, None] % 4
    dataset = prepare(gprep.write(graph, tmp_path / "graph", splits={"train": train, "test": [0]}))
    loaded, graph = load(dataset), dataset[0]
    batch = sample(loaded, loaded.tasks[0].train_set, node_feature_keys=["feat", "year"], edge_feature_keys=["weight"])

    assert (batch.seeds.tolist(), batch.labels.tolist()) == (train, [3, 2, 3])
    nodes, subgraph = batch.input_nodes.numpy(), batch.sampled_subgraphs[0]
    np.testing.assert_array_equal(batch.node_features["feat"], graph.node["feat"][nodes])
    np.testing.assert_array_equal(batch.node_features["year"][:, 0], graph.node["year"][nodes])
    edges, csc = subgraph.original_edge_ids.numpy(), subgraph.sampled_csc
    assert sorted(edges) == np.flatnonzero(np.isin(graph.edge_index[1], train)).tolist()
    np.testing.assert_array_equal(
        graph.edge_index[:, edges], [nodes[csc.indices], np.repeat(train, np.diff(csc.indptr))]
    )
    np.testing.assert_array_equal(batch.edge_features[0]["weight"][:, 0], graph.edge["weight"][edges])
    assert loaded.tasks[0].validation_set is None and len(loaded.tasks[0].test_set) == 1


def test_a_typed_graph_is_sampled_by_type(tmp_path):
    graph = random_graph(typed=True, num_nodes=9, num_edges=40)
    loaded = load(gprep.write(graph, tmp_path / "graph", splits={"train": {"paper": [4, 1]}}))
    batch = sample(loaded, loaded.tasks[0].train_set, node_feature_keys={"author": ["feat"]})

    assert loaded.graph.num_nodes == {"author": 9, "paper": 9}
    for name in EDGE_TYPES:
        edges = batch.sampled_subgraphs[0].original_edge_ids[":".join(name)].tolist()
        assert sorted(edges) == np.flatnonzero(np.isin(graph[name].edge_index[1], [4, 1])).tolist()
    authors = batch.input_nodes["author"].numpy()
    np.testing.assert_array_equal(batch.node_features["author", "feat"], graph["author"].node["feat"][authors])


def test_a_collection_is_one_graph_whose_nodes_know_theirs(tmp_path):
    graphs = random_graphs(5, num_nodes=3, num_edges=4)
    loaded = load(gprep.write(graphs, tmp_path / "graphs"))
    members = loaded.feature.read("node", None, "graph")[:, 0]
    assert members.tolist() == np.repeat(range(5), 3).tolist()
    destinations = torch.repeat_interleave(loaded.graph.csc_indptr.diff())
    assert len(destinations) == 20 and torch.equal(members[loaded.graph.indices], members[destinations])


def test_links_come_with_their_negatives(tmp_path):
    loaded = load(with_links(tmp_path, edge=[[0, 1], [5, 2]], edge_neg=[[3, 4], [8, 0], [7, 7]]))
    batch = sample(loaded, loaded.tasks[0].validation_set, node_feature_keys=["feat"])
    assert batch.seeds.tolist() == [[0, 1], [5, 2], [3, 4], [8, 0], [7, 7]]
    assert batch.labels.tolist() == [1, 1, 0, 0, 0]
    assert loaded.tasks[0].metadata == {"name": "time", "num_classes": 2}


@pytest.mark.parametrize(("src", "dst"), [("source_node", "target_node"), ("head", "tail")])
def test_links_given_by_their_ends_become_pairs(tmp_path, src, dst):
    dataset = with_links(tmp_path, **{src: [0, 5, 3], dst: [1, 2, 4], f"{dst}_neg": [[6], [7], [8]]})
    with pytest.warns(gprep.GprepWarning, match="Left out") as caught:
        assert load(dataset).tasks[0].validation_set[:].tolist() == [[0, 1], [5, 2], [3, 4]]
    assert any(f"split 'time/valid/{dst}_neg'" in str(warning.message) for warning in caught)


def test_a_type_with_a_colon_and_one_without_edges_load(tmp_path):
    graph = gprep.Graph({"a": 2}, {("a", "rdf:type", "a"): [[0], [1]], ("a", "likes", "a"): [[], []]})
    with pytest.warns(gprep.GprepWarning, match="Wrote the type 'rdf:type' as 'rdf_type"):
        loaded = load(gprep.write(graph, tmp_path / "graph"))
    assert {name.split(":")[1][:8]: count for name, count in loaded.graph.num_edges.items()} == {
        "likes": 0,
        "rdf_type": 1,
    }


def test_a_task_gives_seeds_with_times_and_labels(tmp_path):
    dataset = import_shop(tmp_path, shop_tables())
    (task,), rows = load(dataset).tasks, dataset.tasks["spend"]["valid"]
    (batch,) = gb.ItemSampler(task.validation_set, batch_size=100)
    assert task.metadata["name"] == "spend"
    for found, name in ((batch.seeds, "id"), (batch.timestamp, "time"), (batch.labels, "label")):
        np.testing.assert_array_equal(found["user"].numpy(), rows[name])
