import json
from xml.etree import ElementTree

import pytest
import torch

import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.graphs import random_graph, random_graphs

QUICK = ("--device", "cpu", "--repeat", 1)
NAMES = ["gprep", "csr @ x", "sparse.mm(reduce)", "embedding_bag", "scatter", "SciPy"]


@pytest.fixture(autouse=True)
def small_copies(monkeypatch):
    monkeypatch.setattr("gprep.bench.hardware._COPY_BYTES", 1 << 16)


@pytest.fixture
def graph(tmp_path):
    edges = [[1, 2, 1, 0, 1], [0, 0, 0, 3, 0]]
    return gprep.write(gprep.Graph(4, edges, node={"feat": torch.ones(4, 20)}), tmp_path / "graph").path


def test_the_report_has_a_case_for_each_width_and_reduction(graph):
    report = invoke_json("bench-spmm", graph, *QUICK, "--dim", 16, "--dim", 20, "--reduce", "add", "--reduce", "max")
    assert (report["path"], report["num_edges"]) == (str(graph), 5)
    assert report["matrix"] == {"rows": 4, "columns": 4, "entries": 5, "duplicates": 2}
    assert report["hardware"]["copy_gb_per_s"] > 0
    assert [(c["dim"], c["reduce"]) for c in report["cases"]] == [(16, "sum"), (16, "max"), (20, "sum"), (20, "max")]
    results = report["cases"][0]["results"]
    assert [result["name"] for result in results] == NAMES
    for result in results:
        assert result["speedup"] == pytest.approx(result["median_seconds"] / results[0]["median_seconds"])
        assert result["gb_per_s"] * 1e9 * result["median_seconds"] == pytest.approx(4 * (5 + 5) + (5 + 4) * 16 * 4)
        assert result["error"] < 1e-6


def test_it_takes_the_last_result_and_says_when_edges_are_duplicates(graph):
    before = invoke("bench-spmm", graph, *QUICK, "--reduce", "min")
    assert "Building CSR" in before.stderr
    for text in ("2 edges are duplicates", "min, width 20, float32, forward", "has no min", "copies at", *NAMES):
        assert text in before.stdout
    invoke("dedup", graph)
    after = invoke("bench-spmm", *QUICK).stdout
    assert "4 by 4, 3 entries" in after
    assert "duplicates" not in after


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_other_dtypes_with_gradients(graph, dtype):
    report = invoke_json("bench-spmm", graph, *QUICK, "--dtype", dtype, "--backward", "--reduce", "mean")
    assert (report["dtype"], report["backward"]) == (dtype, True)
    assert all(bool(result["skipped"]) != bool(result["median_seconds"]) for result in report["cases"][0]["results"])


@pytest.mark.parametrize(
    "step", [lambda ds: ds, gprep.csr, lambda ds: gprep.csr(ds, rows="src"), lambda ds: gprep.shard(ds, count=2)]
)
@pytest.mark.parametrize("count", [1, 4])
def test_any_dataset_gives_the_same_matrix(tmp_path, step, count):
    graphs = random_graphs(count, kinds=["dense"], num_nodes=5, num_edges=12)
    distinct = sum(len(set(map(tuple, graph.edge_index.T))) for graph in graphs)
    report = invoke_json("bench-spmm", step(gprep.write(graphs, tmp_path / "graphs")).path, *QUICK)
    assert list(report["matrix"].values()) == [5 * count, 5 * count, 12 * count, 12 * count - distinct]


def test_a_typed_graph_takes_its_largest_type_or_the_one_named(tmp_path):
    edges = {("author", "writes", "paper"): [[0, 1], [2, 2]], ("paper", "cites", "paper"): [[0], [1]]}
    path = gprep.write(gprep.Graph({"author": 2, "paper": 3}, edges), tmp_path / "typed").path
    largest = invoke_json("bench-spmm", path, *QUICK)
    assert (largest["matrix"]["rows"], largest["matrix"]["columns"], largest["cases"][0]["dim"]) == (3, 2, 128)
    assert invoke_json("bench-spmm", path, *QUICK, "--edge-type", "cites")["edge_type"] == ["paper", "cites", "paper"]
    assert "author,writes,paper" in invoke("bench-spmm", path, *QUICK, "--edge-type", "reads", code=2).stderr


def test_the_chart_names_every_contender(graph, tmp_path):
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none"}):
        done = invoke("bench-spmm", graph, *QUICK, "--reduce", "max", "--plot", tmp_path / "chart.svg", "--json")
    assert json.loads(done.stdout)["cases"][0]["reduce"] == "max"
    assert {*NAMES, "has no max"} <= set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_what_cannot_work_is_said_before_any_timing(graph, tmp_path):
    empty = gprep.write(random_graph(num_edges=0), tmp_path / "empty").path
    for arguments, code, message in [
        ((empty,), 1, "has no edges"),
        ((graph, "--plot", tmp_path / "chart.txt"), 2, "such as .png"),
        ((graph, "--plot", tmp_path / "absent" / "chart.png"), 2, "is not a folder"),
        ((graph, "--dim", 10**15), 1, "would not fit"),
        ((graph, "--device", "tpu"), 2, "is not a device"),
        ((graph, "--device", "cuda:99"), 1, "GPU"),
    ]:
        done = invoke("bench-spmm", *QUICK, *arguments, code=code)
        assert message in done.stderr
        assert "timing" not in done.stderr


@pytest.mark.cuda
def test_on_a_gpu(graph):
    report = invoke_json("bench-spmm", graph, "--device", "cuda", "--repeat", 1)
    assert report["hardware"]["gpu"] == torch.cuda.get_device_name()
    timed = [result["name"] for result in report["cases"][0]["results"] if not result["skipped"]]
    assert timed == ["gprep", "csr @ x", "embedding_bag", "scatter"]
