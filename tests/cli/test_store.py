import pytest
import torch

import gprep
from gprep.features.tiers import Tiers
from tests.support.cli import invoke, invoke_json, shell
from tests.support.graphs import random_graph, random_graphs
from tests.support.stores import DEVICES, NODES, ROW_BYTES, hub_graph, sharded


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return sharded(hub_graph(), tmp_path_factory.mktemp("hubs")).path


@pytest.mark.parametrize("device", DEVICES)
def test_load_reports_what_went_where(path, device):
    report = invoke_json("load", path, "--device", device, "--attribute", "feat", "--cache", "25%", "--memory", "50kB")
    assert (report["path"], report["device"].split(":")[0]) == (str(path), device)
    assert [(a["group"], a["name"], a["rows"]) for a in report["attributes"]] == [("node", "feat", [0, NODES])]
    assert report["bytes"]["device"] == NODES * ROW_BYTES // 4
    assert 0 < report["bytes"]["host"] <= 50_000 and report["bytes"]["mapped"] > 0


def test_load_in_a_pipe(path):
    done = shell(f"gprep cast {path} --dtype int8 | gprep load --rank 1 --world-size 3")
    assert gprep.open(done.stdout.strip()).report["cast"]
    assert "feat int8 [40] 200 8.6 KiB 0 B 0 B" in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    "graphs",
    [random_graphs(9, typed=True), random_graph(num_nodes=0), random_graph(3, typed=True), gprep.Graph(2, [[0], [1]])],
    ids=["collection", "no nodes", "typed", "no attributes"],
)
@pytest.mark.parametrize("options", [(), ("--cache", "0.5", "--rank", 1, "--world-size", 2)])
def test_load_takes_any_dataset(tmp_path, graphs, options):
    dataset = gprep.write(graphs, tmp_path / "data")
    assert invoke("load", dataset.path, *options).stdout == f"{dataset.path}\n"


@pytest.mark.parametrize(("name", "attributes"), [("ogbg-molhiv", 3), ("ogbl-ddi", 0)])
def test_load_real_data(real_data, name, attributes):
    dataset = gprep.import_(real_data / "ogb" / name.replace("-", "_"), name=name)
    assert len(invoke_json("load", gprep.shard(dataset, count=3).path)["attributes"]) == attributes


def test_load_checks_the_digests_of_its_own_ranks_files(tmp_path):
    dataset = sharded(hub_graph(), tmp_path)
    last = dataset.path / dataset._snapshot.manifest.nodes["node"].attributes["feat"].arrays["values"].parts[-1].path
    last.chmod(0o644)
    last.write_bytes(last.read_bytes()[:-4] + b"flip")
    assert invoke("load", dataset.path, "--rank", 0, "--world-size", 2).stdout == f"{dataset.path}\n"
    assert last.name in invoke("load", dataset.path, "--rank", 1, "--world-size", 2, code=1).stderr


@pytest.mark.parametrize("command", ["load", "bench-gather"])
def test_wrong_rows_fail_the_check(path, monkeypatch, command):
    gather = Tiers.gather
    monkeypatch.setattr(Tiers, "gather", lambda table, ids, dtype: gather(table, ids.flip(0), dtype))
    assert "rows of the node attribute 'feat' differ" in invoke(command, path, code=1).stderr


@pytest.mark.parametrize("command", ["load", "bench-gather"])
def test_bad_usage(path, command):
    assert "cache is 'half'" in invoke(command, path, "--cache", "half", code=2).stderr
    assert "Did you mean feat" in invoke(command, path, "--attribute", "fet", code=2).stderr
    missing = f"cuda:{torch.cuda.device_count()}"
    assert "GPU" in invoke(command, path, "--device", missing, code=1).stderr


@pytest.mark.parametrize("device", DEVICES)
def test_bench_gather(path, device):
    report = invoke_json("bench-gather", path, "--device", device, "--rows", 2000, "--repeat", 1)
    results = {(r["ids"], r.get("cache", r["method"])): r for r in report["results"]}
    peers = ["index_select", "CPU gather, then copy"][: 1 + (device == "cuda")]
    assert list(results) == [(ids, method) for ids in ("uniform", "skewed") for method in ("0%", "20%", "100%", *peers)]
    assert (
        results["uniform", "20%"]["hit_rates"]["device"] < 0.25 < 0.6 < results["skewed", "20%"]["hit_rates"]["device"]
    )
    for result in results.values():
        assert result["gb_per_s"] == pytest.approx(2000 * ROW_BYTES / result["seconds"] / 1e9)


def test_bench_gather_of_a_collection_and_of_nothing(tmp_path):
    collection = gprep.cast(gprep.write(random_graphs(9), tmp_path / "collection"))
    table = invoke("bench-gather", collection.path, "--attribute", "feat", "--cache", "0.5", "--rows", 10).stdout
    assert "index_select" in table and "uniform" in table and "skewed" not in table
    bare = gprep.write(gprep.Graph(2), tmp_path / "bare")
    assert "nothing to gather" in invoke("bench-gather", bare.path, code=1).stderr
