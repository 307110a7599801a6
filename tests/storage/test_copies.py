"""Users' files and OGB's archives, read from URLs."""

import hashlib
import io
import shutil
from unittest import mock

import numpy as np
import pytest

import gprep
from tests.support import archives
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import edge_list, file_bytes
from tests.support.remote import contents

TABLES = {
    "log/day=1/part-2.csv": b"src,dst\n0,1\n",
    "log/day=1/part-10.csv": b"src,dst\n1,2\n",
    "log/day=2/part-0.csv": b"src,dst\n2,0\n",
    "log/_SUCCESS": b"",
    "users.csv": b"id,age\n0,31\n1,45\n2,27\n",
    "spec/shop.toml": b'[nodes.u]\npath = "../users.csv"\n[[edges]]\ntype = ["u", "to", "u"]\npath = "../log"\n',
}


@pytest.fixture
def both(bucket, tmp_path):
    """The same files in a bucket and in a folder."""
    for name, content in TABLES.items():
        bucket.put(f"data/{name}", content)
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_bytes(content)
    bucket.put("data/log/", b"")
    bucket.put("data/log/day=1", b"")
    return f"{bucket.url}/data", tmp_path / "data"


@pytest.mark.parametrize(
    "path", ["log", "log/", "log/day=1/part-2.csv", "log/*/part-?.csv", "log/day=[1]", "log/**/*.csv", "spec/shop.toml"]
)
def test_a_url_reads_as_the_same_path_does(both, path):
    remote, local = (gprep.import_(f"{top}/{path}") for top in both)
    assert file_bytes(remote) == file_bytes(local) and remote.name == local.name


def test_only_what_changed_is_downloaded_again(bucket, both):
    url = f"{both[0]}/log/*/*.csv"
    first = gprep.import_(url)
    bucket.asked("GET")
    assert gprep.import_(url).path == first.path and bucket.asked("GET") == []
    bucket.put("data/log/day=2/part-0.csv", b"src,dst\n2,1\n")
    bucket.remove("data/log/day=1/part-2.csv")
    assert edge_list(gprep.import_(url)[0]) == [(1, 2), (2, 1)]
    assert bucket.asked("GET") == ["data/log/day=2/part-0.csv"]


def test_a_job_that_is_retried_on_an_empty_disk_makes_the_same_dataset(bucket, both, root):
    for sent in (True, False):
        invoke("prepare", f"{both[0]}/log", "--out", f"{bucket.url}/out")
        assert bool(bucket.asked("PUT")) == sent
        shutil.rmtree(root)


def test_every_option_that_names_a_file_takes_a_url(bucket, both, root):
    np.save(array := io.BytesIO(), np.arange(3.0))
    bucket.put("emb.npy", array.getvalue())
    edges = f"{both[0]}/log/day=1/*.csv"
    dataset = gprep.attach(
        gprep.import_(edges, nodes=f"{both[0]}/users.csv"), node_attr={"emb": f"{bucket.url}/emb.npy"}
    )
    assert np.asarray(dataset[0].node["emb"]).tolist() == [0, 1, 2] and len(dataset[0].node) > 1
    assert edge_list(gprep.append(dataset, f"{both[0]}/log/day=2/part-0.csv")[0]) == [(0, 1), (1, 2), (2, 0)]
    assert invoke_json("validate", edges)["num_edges"] == 2
    gprep.clean()
    assert contents(root / "downloads")
    gprep.clean(downloads=True)
    assert not contents(root / "downloads")


def test_a_signed_url_leaves_no_trace(bucket, both, root):
    url, nodes = bucket.signed("data/log/day=1/part-2.csv"), bucket.signed("data/users.csv")
    bucket.server.requests.clear()
    result = invoke("import", url, "--nodes", nodes)
    assert edge_list(gprep.open(result.stdout.strip())[0]) == [(0, 1)]
    assert {request.query for request in bucket.server.requests} == {each.partition("?")[2] for each in (url, nodes)}
    assert "Signature" not in result.output + repr(contents(root))


def test_what_cannot_be_imported(bucket, both):
    assert "does not exist" in invoke("import", f"{both[0]}/lo", code=1).stderr
    assert "No file matches" in invoke("import", f"{both[0]}/*.parquet", code=1).stderr
    gprep.write(gprep.Graph(1), f"{bucket.url}/ready")
    assert "dataset already" in invoke("import", f"{bucket.url}/ready", code=2).stderr


def test_an_object_that_changes_midway_is_not_used(bucket, both):
    def change(request):
        if request.range.startswith("bytes=0-"):
            bucket.server.fault = None
            bucket.put("data/log/day=1/part-2.csv", b"src,dst\n1,0\n")

    bucket.server.fault = change
    url = f"{both[0]}/log/day=1/part-2.csv"
    assert "changed while" in invoke("import", url, code=1).stderr
    assert edge_list(gprep.import_(url)[0]) == [(1, 0)]


def test_a_mirror_in_a_bucket(bucket, tmp_path):
    archives.write_entry("ogbn-arxiv", tmp_path)
    content, mirror = (tmp_path / "mirror" / "arxiv.zip").read_bytes(), f"{bucket.url}/ogb"
    assert "The mirror has no" in invoke("fetch", "ogbn-arxiv", "--mirror", mirror, code=1).stderr
    bucket.put("ogb/arxiv.zip", content)
    assert invoke_json("fetch", "ogbn-arxiv", "--mirror", mirror, "--dry-run")["bytes"] == len(content)
    with mock.patch("gprep.storage.bucket.Bucket.chunk_bytes", 1000):
        bucket.server.fault = lambda request: "refuse" if request.range.startswith("bytes=1000-") else None
        invoke("fetch", "ogbn-arxiv", "--mirror", mirror, code=1)
        bucket.server.fault, bucket.server.requests = None, []
        dataset = gprep.fetch("ogbn-arxiv", mirror=mirror, sha256=hashlib.sha256(content).hexdigest())
    assert "bytes=0-999" not in [request.range for request in bucket.server.requests]
    local = gprep.fetch("ogbn-arxiv", mirror=tmp_path / "mirror", root=tmp_path / "other")
    assert file_bytes(dataset) == file_bytes(local)
