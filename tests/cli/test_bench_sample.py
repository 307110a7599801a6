import pytest

import gprep
from gprep.sampling.attributes import AttributeSource
from gprep.sampling.choice import Choice
from tests.support.cli import invoke, invoke_json
from tests.support.sampling import plain_graph, prepared, typed_graph
from tests.support.stores import DEVICES

SMALL = ("--fanout", "3,-1", "--batch-size", 8, "--batches", 2, "--repeat", 1)


@pytest.fixture(autouse=True)
def no_copy_test(monkeypatch):
    monkeypatch.setattr("gprep.bench.hardware._COPY_BYTES", 1 << 16)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("graph", [plain_graph, typed_graph])
def test_it_reports_structure_and_features(tmp_path, graph, device):
    report = invoke_json("bench-sample", prepared(graph(), tmp_path).path, "--device", device, *SMALL)
    ours = [(r["work"], r["setting"]) for r in report["results"] if r["method"] == "gprep"]
    assert {("structure", "mapped files"), ("with features", "store on the CPU")} < set(ours)
    assert (("with features", "GPU, topology pinned") in ours) == (device == "cuda")
    assert report["results"][0]["ratio"] == 1 and report["edges"] > 8 and report["first_batch_seconds"] > 0


def test_a_graph_without_features_as_a_table(tmp_path):
    done = invoke("bench-sample", prepared(gprep.Graph(3, [[0], [1]]), tmp_path).path, *SMALL)
    assert "structure" in done.stdout and "with features" not in done.stdout


@pytest.mark.parametrize(
    ("owner", "method", "spoil", "message"),
    [
        (Choice, "choose", lambda chosen: (chosen[0][1:], chosen[1][1:]), "did not give each node 3 distinct edges"),
        (Choice, "choose", lambda chosen: (chosen[0][::-1].copy(), chosen[1]), "not where its id says"),
        (AttributeSource, "_rows", lambda rows: rows + 1, "features in a batch of gprep differ"),
    ],
)
def test_a_wrong_batch_is_not_timed(tmp_path, monkeypatch, owner, method, spoil, message):
    right = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: spoil(right(*arguments)))
    assert message in invoke("bench-sample", prepared(plain_graph(), tmp_path).path, *SMALL, code=1).stderr


def test_bad_input(tmp_path):
    path = gprep.write(plain_graph(), tmp_path / "unsorted").path
    assert "gprep csr" in invoke("bench-sample", path, code=2).stderr
    assert "such as 15,10,5" in invoke("bench-sample", path, "--fanout", "15 10", code=2).stderr
