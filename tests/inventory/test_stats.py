from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from scipy.sparse.csgraph import connected_components
from torch_geometric.utils import homophily

import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import stored, tiny_blocks, with_categories
from tests.support.graphs import collections, random_graphs


def stats_of(dataset):
    return invoke_json("info", dataset.path, "--stats")["stats"]


def test_the_demo_against_scipy_and_pyg():
    dataset = gprep.fetch("demo")
    graph, stats = dataset[0], stats_of(dataset)
    edges, labels, feat = graph.edge_index, graph.node["label"][:].ravel(), graph.node["feat"][:]
    for entry, ids in zip(stats["degrees"], edges[::-1], strict=True):
        degrees = np.bincount(ids, minlength=graph.num_nodes)
        assert [entry[name] for name in ("min", "median", "mean", "max")] == [
            f(degrees) for f in (np.min, np.median, np.mean, np.max)
        ]
    assert stats["components"]["count"] == connected_components(scipy.sparse.coo_array((edges[0] + 1, edges)))[0]
    assert stats["homophily"][0]["homophily"] == pytest.approx(
        homophily(torch.tensor(edges).long(), torch.tensor(labels))
    )
    balance = {split["name"]: split["counts"] for split in stats["classes"][0]["splits"]}
    assert balance == {name: np.bincount(labels[ids]).tolist() for name, ids in ({"all": ...} | dataset.splits).items()}
    ranges = next(entry for entry in stats["ranges"] if entry["name"] == "feat")
    assert (ranges["low"], ranges["high"]) == (feat.min(axis=0).tolist(), feat.max(axis=0).tolist())


def test_categories_go_by_name_and_the_unlabelled_count_apart(tmp_path):
    node = {"label": [2, 2, -1, 0, 0], "feat": [[1, np.nan], [2, np.nan], [np.inf, np.nan], [-4, np.nan], [0, np.nan]]}
    dataset = stored(tmp_path, num_nodes=5, edge_index=[[0, 1, 1, 0], [1, 2, 3, 3]], node=node)
    dataset = with_categories(dataset, label=("cat", "dog", "eel"))
    stats = stats_of(dataset)
    assert stats["classes"] == [
        {"of": "node", "names": ["cat", "eel"], "splits": [{"name": "all", "unlabelled": 1, "counts": [2, 2]}]}
    ]
    assert stats["homophily"] == [{"type": "edge", "homophily": 1 / 3}]
    assert [stats["components"][name] for name in ("count", "largest", "single_nodes")] == [2, 4, 1]
    assert [(r["name"], r["low"], r["max"], r["nonfinite"]) for r in stats["ranges"]] == [("feat", [-4, None], 2, 6)]
    text = invoke("info", dataset.path, "--stats").stdout
    assert all(words in text for words in ("category (3)", "eel", "50.0%", "(unlabelled)", "0.333"))


def test_quantities_are_no_classes(tmp_path):
    for labels in ([0.5, 1], np.arange(2000), [[0, 1], [1, 1]]):
        assert stats_of(stored(tmp_path, num_nodes=len(labels), node={"label": labels}))["classes"] == []


@given(graphs=collections(1, 4))
def test_any_dataset_is_described(tmp_path, graphs):
    dataset = stored(tmp_path, graphs)
    expected = invoke("info", dataset.path, "--stats").stdout
    with tiny_blocks(128):
        assert invoke("info", dataset.path, "--stats").stdout == expected
    assert stats_of(dataset)["components"]["largest"] <= max(sum(g[t].num_nodes for t in g.node_types) for g in graphs)


def test_the_plot_keeps_users_text(tmp_path, monkeypatch):
    import matplotlib

    monkeypatch.setitem(matplotlib.rcParams, "svg.fonttype", "none")
    graph = gprep.Graph(4, [[0, 1], [1, 2]], node={"label": ["$\\nope$", "<b>", "<b>", "\x1b"], "feat": np.eye(4)})
    dataset = gprep.write(graph, tmp_path / "graph", splits={"_train": [0, 1], "test": [2, 3]})
    invoke("info", dataset.path, "--plot", tmp_path / "stats.svg")
    texts = set(ElementTree.parse(tmp_path / "stats.svg").getroot().itertext())
    assert {"$\\nope$", "<b>", "\\x1b", "_train", "Homophily", "Ranges: node feat", "Components: 2"} <= texts


def test_a_collection_and_an_empty_graph_are_drawn(tmp_path):
    for dataset in (stored(tmp_path, random_graphs(5, typed=True)), stored(tmp_path, num_nodes=0)):
        invoke("info", dataset.path, "--plot", tmp_path / "stats.png")
        assert (tmp_path / "stats.png").read_bytes().startswith(b"\x89PNG")
    assert "End its name in" in invoke("info", dataset.path, "--plot", tmp_path / "stats", code=2).stderr
    assert "no folder" in invoke("info", dataset.path, "--plot", tmp_path / "a/b.png", code=2).stderr
