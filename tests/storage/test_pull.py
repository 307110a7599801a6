import json
import multiprocessing
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy.sparse

import gprep
from gprep.format.ranks import rank_rows
from gprep.format.snapshot import Snapshot
from gprep.pipeline import pull
from gprep.storage.bucket import Bucket
from tests.support.cli import COMMAND, invoke, invoke_json, shell
from tests.support.datasets import change_array, stored
from tests.support.remote import contents, killed, once_each, ring
from tests.support.sampling import prepared, timed_graph

FEAT = "nodes/node/feat.values.npy"
STORED = sorted((Path(__file__).parents[1] / "compatibility").glob("v*/*/manifest.json"))


@pytest.fixture
def pushed(bucket, tmp_path):
    dataset = ring(tmp_path)
    url = gprep.push(dataset, f"{bucket.url}/x")
    bucket.server.requests.clear()
    return dataset, url


def arrays(keys):
    return sorted(key for key in keys if key.endswith(".npy"))


def test_the_first_rank_pulls_the_indexes(bucket, tmp_path):
    dataset = prepared(timed_graph("edges"), tmp_path)
    url = gprep.push(dataset, f"{bucket.url}/x")
    assert not (gprep.pull(url, rank=1, world_size=2).path / "indexes").exists()
    assert contents(gprep.pull(url, rank=0, world_size=2)) == contents(dataset)


@pytest.mark.parametrize("folder", [path.parent for path in STORED], ids=lambda path: path.name)
def test_every_kind_of_dataset_comes_back_as_it_went(bucket, folder, root):
    copy = gprep.pull(gprep.push(folder, f"{bucket.url}/a b/ü+%20[1]"))
    assert copy.path.is_relative_to(root) and contents(copy) == contents(folder)
    assert not any(path.stat().st_mode & 0o222 for path in copy.path.rglob("*") if path.is_file())


def test_a_url_works_wherever_a_dataset_is_named_and_is_pulled_once(bucket, pushed, tmp_path):
    dataset, url = pushed
    assert contents(gprep.open(url)) == contents(dataset)
    assert len(arrays(bucket.asked("GET"))) == len(contents(dataset)) - 1
    pull._opened.clear()
    assert gprep.dedup(url).num_edges == gprep.prepare(url).num_edges == 40
    assert invoke_json("validate", url)["path"] == str(gprep.pull(url).path) == invoke_json("pull", url)["path"]
    assert invoke_json("info", url, "--stats")["stats"]
    assert gprep.FeatureStore.load(url, device="cpu") and gprep.export(url, "npz").is_dir()
    assert arrays(bucket.asked("GET")) == []
    assert contents(gprep.pull(url, out=tmp_path / "here")) == contents(tmp_path / "here") == contents(dataset)


def test_pipes(bucket, tmp_path, root):
    url, dataset = f"{bucket.url}/x", gprep.csr(ring(tmp_path))
    script = f"echo {dataset.path} | gprep push {url} | gprep pull --root {tmp_path}/node | gprep info --json"
    assert contents(json.loads(shell(script).stdout)["path"]) == contents(dataset)
    bucket.asked("GET")
    assert invoke("pull", url).stdout == f"{dataset.path}\n"  # The root that made it needs nothing.
    assert invoke("push", f"{bucket.url}/last").stdout == f"{bucket.url}/last\n"
    assert arrays(bucket.asked("GET")) == [] and bucket.files("last") == contents(dataset)


def test_info_reads_the_manifest_alone(bucket, pushed, root):
    dataset, url = pushed
    facts, local = invoke_json("info", url), invoke_json("info", dataset.path)
    assert facts == local | {"path": url, "edges": [local["edges"][0] | {"in_degrees": []}]}
    assert url in invoke("info", url).stdout
    assert {request.key for request in bucket.server.requests} == {"x/manifest.json"} and not root.exists()


@pytest.mark.parametrize("damage", ["data", "header", "short", "gone"])
def test_damage_in_the_bucket_is_found_and_the_rest_is_kept(bucket, pushed, root, damage):
    dataset, url = pushed
    good = contents(dataset)[FEAT]
    bucket.put(f"x/{FEAT}", {"data": good[:-1] + b"?", "header": b"?" + good[1:]}.get(damage, good[:-1]))
    if damage == "gone":
        bucket.remove(f"x/{FEAT}")
    assert f"{url}/{FEAT}" in invoke("pull", url, code=1).stderr
    assert not list(root.rglob("manifest.json"))
    bucket.remove(f"x/{FEAT}")
    gprep.push(dataset, url)
    bucket.asked("GET")
    assert contents(gprep.pull(url)) == contents(dataset)
    assert damage in ("short", "gone") or arrays(bucket.asked("GET")) == [f"x/{FEAT}"]


def test_force_repairs_the_copy(bucket, pushed):
    dataset, url = pushed
    change_array(gprep.pull(url).path / FEAT, 0, 7)
    bucket.asked("GET")
    assert contents(gprep.pull(url, force=True)) == contents(dataset)
    assert arrays(bucket.asked("GET")) == [f"x/{FEAT}"]


@pytest.mark.parametrize("crashed", [False, True])
def test_a_killed_pull_continues_within_a_file(bucket, tmp_path, root, crashed):
    dataset, piece = ring(tmp_path, width=Bucket.chunk_bytes // 150), Bucket.chunk_bytes
    url = gprep.push(dataset, f"{bucket.url}/x")

    def first_piece_is_written(request):
        while request.range.startswith(f"bytes={piece}-"):
            notes = [json.loads(path.read_text()) for path in root.rglob("feat.values.npy.gprep-progress")]
            if notes and notes[0]["missing"][0][0] == piece:
                return True
            time.sleep(0.01)
        return False

    killed(bucket, ["pull", url], first_piece_is_written)
    assert not list(root.rglob("manifest.json"))
    if crashed:
        with next(root.rglob("feat.values.npy.gprep-part")).open("r+b") as file:
            file.write(bytes(1000))
    bucket.server.requests.clear()
    assert contents(gprep.pull(url)) == contents(dataset)
    ranges = [request.range for request in bucket.server.requests if request.key.endswith(FEAT)]
    assert ranges[0].startswith(f"bytes={piece}-") and len(ranges) == (3 if crashed else 1)
    assert not list(root.rglob("*.gprep-tmp"))


@pytest.mark.parametrize("fault", ["drop", "cut"])
def test_dropped_connections(bucket, pushed, fault):
    dataset, url = pushed
    bucket.server.fault = once_each(fault, lambda request: request.method == "GET")
    assert contents(gprep.pull(url)) == contents(dataset)


def test_many_ranks_pull_once(bucket, pushed):
    dataset, url = pushed
    jobs = [subprocess.Popen([*COMMAND, "pull", url, "-q"], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    (path,) = {job.communicate()[0].strip() for job in jobs}
    assert contents(path) == contents(dataset)
    assert arrays(bucket.asked("GET")) == arrays(f"x/{name}" for name in contents(dataset))


def test_a_rank_gets_its_shards_and_is_told_of_the_others(bucket, tmp_path):
    dataset = gprep.shard(ring(tmp_path), count=4, root=tmp_path / "maker")
    url, feat = gprep.push(dataset, f"{bucket.url}/x"), np.asarray(dataset[0].node["feat"])
    path = invoke("pull", url, "--rank", 1, "--world-size", 2).stdout.strip()
    assert sorted(folder.name for folder in Path(path).glob("shard-*")) == ["shard-00002", "shard-00003"]
    copy = gprep.open(path)
    assert np.array_equal(copy.shards[3].node["feat"], feat[30:])
    with pytest.raises(gprep.DataError, match=f"was not pulled.*gprep pull {url}"):
        copy[0].node["feat"][0]
    assert "was not pulled" in invoke("dedup", path, code=1).stderr
    assert "not all pulled" in invoke("info", path).stdout
    assert invoke_json("load", path, "--rank", 1, "--world-size", 2, "--device", "cpu")["attributes"][0]["rows"] == [
        20,
        40,
    ]
    bucket.asked("GET")
    assert contents(gprep.open(url)) == contents(dataset)
    assert {key.split("/")[1] for key in arrays(bucket.asked("GET"))} == {"indexes", "shard-00000", "shard-00001"}
    assert np.array_equal(copy[0].node["feat"], feat)


@pytest.mark.parametrize("count", [1, 6])
def test_a_slice_that_ends_with_a_shard_needs_nothing_of_the_next(bucket, tmp_path, count):
    edges = np.stack([np.arange(4), np.arange(4)])
    graph = gprep.Graph(4, edges, node={"name": list("abcd"), "bag": scipy.sparse.eye(4).tocsr()})
    dataset = gprep.shard(stored(tmp_path, [graph] * count), count=2, root=tmp_path / "maker")
    copy = gprep.pull(gprep.push(dataset, f"{bucket.url}/x"), rank=0, world_size=2)
    assert not (copy.path / "shard-00001").exists()
    assert len(invoke_json("load", copy.path, "--rank", 0, "--world-size", 2, "--device", "cpu")["attributes"]) == 2
    assert np.array_equal(copy.shards[0].edge_index, dataset.shards[0].edge_index)
    if count > 1:
        assert copy[2].node["name"].tolist() == list("abcd") == copy.batch([1, 2]).node["name"].tolist()[4:]


@pytest.mark.parametrize("seed", [0, 3])
def test_a_ranks_copy_serves_its_slice_of_every_type(bucket, tmp_path, seed):
    rng, graphs = np.random.default_rng(seed), []
    for nodes in rng.integers(1, 12, 14) if seed % 2 else [60]:
        edges = rng.integers(0, nodes, (2, 3 * nodes)) ** 2 // nodes
        node = {"feat": rng.random((nodes, 2)), "name": ["n" * size for size in rng.integers(0, 30, nodes)]}
        graphs.append(gprep.Graph(nodes, edges, node=node, edge={"weight": rng.random(3 * nodes)}))
    dataset = gprep.shard(stored(tmp_path, graphs), count=5, root=tmp_path / "maker")
    url, whole = gprep.push(dataset, f"{bucket.url}/x"), Snapshot(dataset)
    for rank in range(3):
        copy = gprep.pull(url, rank=rank, world_size=3, root=tmp_path / f"node-{rank}")
        assert len(contents(copy)) < len(contents(dataset))
        for group, columns in Snapshot(copy).columns.items():
            ids = np.array(rank_rows(whole, group, rank, 3))
            for name, column in columns.items():
                assert np.array_equal(column.rows_at(ids), whole.columns[group][name].rows_at(ids))
        assert gprep.FeatureStore.load(copy, device="cpu", rank=rank, world_size=3)
        if len(graphs) > 1:
            own = list(rank_rows(whole, None, rank, 3))
            assert np.array_equal(next(iter(copy.batches(99, own))).edge_index, dataset.batch(own).edge_index)


def test_forked_workers_need_no_client(bucket, pushed):
    dataset, url = pushed
    copy, context = gprep.open(url), multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def work():
        sys.modules["s3fs"] = None
        results.put([np.asarray(each[0].node["feat"]) for each in (copy, gprep.open(url))])

    bucket.server.requests.clear()
    (worker := context.Process(target=work)).start()
    worker.join(30)
    assert worker.exitcode == 0 and not bucket.server.requests
    assert all(np.array_equal(feat, dataset[0].node["feat"]) for feat in results.get())


def test_an_earlier_copy_is_named_but_not_taken_when_the_server_fails(bucket, pushed):
    _, url = pushed
    path = gprep.pull(url).path
    bucket.server.fault = lambda request: "refuse"
    with mock.patch.dict(pull._opened, clear=True), pytest.raises(gprep.GprepError, match="pulled earlier") as caught:
        gprep.open(url)
    assert str(caught.value).endswith(str(path))


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


def test_a_web_server_can_be_pulled_from(tmp_path):
    dataset = ring(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=dataset.path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        result = invoke("pull", f"http://127.0.0.1:{server.server_port}?token=hunter2")
        server.shutdown()
    assert contents(result.stdout.strip()) == contents(dataset) and "hunter2" not in result.output


def test_out_leaves_a_users_folder_alone(pushed, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").write_text("mine")
    assert "in the way" in invoke("pull", pushed[1], "--out", tmp_path / "mine", code=2).stderr
    assert contents(tmp_path / "mine") == {"notes": b"mine"}
