import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import change_array
from tests.support.remote import contents, killed, once_each, ring

FEAT = "nodes/node/feat.values.npy"


def test_the_bucket_gets_the_folder_with_its_manifest_last(bucket, tmp_path):
    dataset = ring(tmp_path)
    assert gprep.push(dataset, f"{bucket.url}/a/b/") == f"{bucket.url}/a/b"
    written = bucket.asked("PUT")
    assert (written[0], written[-1]) == ("a/b/.gprep/claim-0", "a/b/manifest.json")
    assert bucket.files("a/b") == contents(dataset)
    assert invoke_json("push", dataset.path, f"{bucket.url}/a/b")["sent_files"] == 0
    assert bucket.asked("PUT") == []


def test_a_killed_push_never_looks_finished_and_a_rerun_sends_the_rest(bucket, tmp_path):
    dataset, url = ring(tmp_path), f"{bucket.url}/x"
    killed(bucket, ["push", dataset.path, url], lambda r: (r.method, r.key) == ("PUT", "x/manifest.json"))
    bucket.remove(f"x/{FEAT}")
    assert "may not have finished" in invoke("pull", url, code=1).stderr
    with pytest.raises(gprep.UsageError, match="was cut short"):
        gprep.push(ring(tmp_path, 1), url, force=True)
    bucket.asked("PUT")
    gprep.push(dataset, url)
    assert bucket.asked("PUT") == [f"x/{FEAT}", "x/manifest.json"]
    assert bucket.files("x") == contents(dataset)


def test_a_large_file_goes_in_parts_and_appears_whole_or_not_at_all(bucket, tmp_path):
    dataset, url = ring(tmp_path, width=220_000), f"{bucket.url}/x"
    killed(bucket, ["push", dataset.path, url], lambda request: "partNumber=3" in request.query)
    assert not {f"x/{FEAT}", "x/manifest.json"} & set(bucket.keys())
    bucket.server.fault = once_each("drop", lambda request: "partNumber=2" in request.query)
    gprep.push(dataset, url)
    assert bucket.server.client.head_object(Bucket=bucket.name, Key=f"x/{FEAT}")["ETag"].endswith('-3"')
    assert bucket.files("x") == contents(dataset) == contents(gprep.pull(url))


def test_ctrl_c_does_not_wait_for_a_large_file(bucket, tmp_path):
    args = ["push", ring(tmp_path, width=220_000).path, f"{bucket.url}/x", "--memory", "384MiB"]
    assert "Interrupted" in killed(bucket, args, lambda request: "partNumber=1" in request.query, signal.SIGINT)
    assert not [request for request in bucket.server.requests if "partNumber=3" in request.query]
    assert "Uploads" not in bucket.server.client.list_multipart_uploads(Bucket=bucket.name)


@pytest.mark.parametrize("fault", ["drop", "lose"])
def test_dropped_connections_and_lost_replies(bucket, tmp_path, fault):
    dataset = ring(tmp_path)
    bucket.server.fault = once_each(fault, lambda request: request.method == "PUT")
    gprep.push(dataset, f"{bucket.url}/x")
    assert bucket.files("x") == contents(dataset)


@pytest.mark.parametrize("replacing", [False, True])
@pytest.mark.parametrize("seeds", [(1, 2), (1, 1)], ids=["rivals", "twins"])
def test_two_jobs_never_leave_a_mixture(bucket, tmp_path, seeds, replacing):
    url, both_have_looked = f"{bucket.url}/x", threading.Barrier(2, timeout=30)
    if replacing:
        gprep.push(ring(tmp_path), url)
    made = {seed: ring(tmp_path, seed) for seed in seeds}

    def race(request):
        if (request.method, request.key) == ("PUT", f"x/.gprep/claim-{int(replacing)}"):
            both_have_looked.wait()

    bucket.server.fault = race
    with ThreadPoolExecutor(2) as pool:
        jobs = {pool.submit(gprep.push, made[seed], url, force=True): seed for seed in seeds}
    winners = [seed for job, seed in jobs.items() if job.exception() is None]
    assert len(winners) == (2 if len(made) == 1 else 1), [job.exception() for job in jobs]
    assert all("Another dataset is being pushed" in str(job.exception()) for job in jobs if job.exception())
    assert bucket.files("x") == contents(made[winners[0]])


def test_only_force_replaces_a_dataset_and_it_keeps_what_both_share(bucket, tmp_path):
    url, old, new = f"{bucket.url}/x", gprep.csr(ring(tmp_path)), gprep.csr(ring(tmp_path, 1))
    gprep.push(ring(tmp_path), url)
    gprep.push(old, url, force=True)
    bucket.put("x/README", b"mine")
    assert "Pass --force" in invoke("push", new.path, url, code=2).stderr
    assert gprep.open(url, root=tmp_path / "node")[0].node["feat"][0].tolist() == old[0].node["feat"][0].tolist()
    killed(bucket, ["push", new.path, url, "--force"], lambda r: (r.method, r.key) == ("DELETE", f"x/{FEAT}"))
    assert "x/manifest.json" not in bucket.keys("x/")
    bucket.asked("PUT")
    gprep.push(new, url)
    assert not [key for key in bucket.asked("PUT") if key.endswith("indices.npy")]
    assert bucket.files("x") == contents(new) | {"README": b"mine"}
    assert contents(gprep.open(url, root=tmp_path / "node")) == contents(new)


@pytest.mark.parametrize("name", [FEAT, "manifest.json"])
@pytest.mark.parametrize("late", [False, True], ids=["before", "meanwhile"])
def test_objects_that_gprep_did_not_write_stay(bucket, tmp_path, name, late):
    dataset = ring(tmp_path)
    theirs = b"x" * len(contents(dataset)[name])

    def slip_in(request):
        if (request.method, request.key) == ("PUT", "x/.gprep/claim-0"):
            bucket.put(f"x/{name}", theirs)

    if late:
        bucket.server.fault = slip_in
    else:
        bucket.put(f"x/{name}", theirs)
    for force in (False, False, True):
        with pytest.raises(gprep.UsageError, match=r"in the way|in use by something else"):
            gprep.push(dataset, f"{bucket.url}/x", force=force)
    assert bucket.get(f"x/{name}") == theirs
    assert late or bucket.keys() == [f"x/{name}"]


def test_a_dataset_copied_by_another_tool_is_read_and_never_replaced(bucket, tmp_path):
    dataset = ring(tmp_path)
    for name, content in contents(dataset).items():
        bucket.put(f"x/{name}", content)
    with pytest.raises(gprep.UsageError, match="gprep did not push"):
        gprep.push(ring(tmp_path, 1), f"{bucket.url}/x", force=True)
    assert contents(gprep.pull(f"{bucket.url}/x")) == contents(dataset)


def test_a_damaged_dataset_is_not_pushed(bucket, tmp_path):
    dataset = ring(tmp_path)
    change_array(dataset.path / FEAT, 0, 7)
    with pytest.raises(gprep.DamagedError, match="digest"):
        gprep.push(dataset, f"{bucket.url}/x")
    assert not {f"x/{FEAT}", "x/manifest.json"} & set(bucket.keys())


def test_a_rerun_sees_past_the_first_page_of_a_listing(bucket, tmp_path):
    from moto.s3.models import s3_backends

    dataset = ring(tmp_path)
    gprep.push(dataset, f"{bucket.url}/x")
    for number in range(1100):  # They sort before the dataset's files.
        s3_backends["123456789012"]["aws"].put_object(bucket.name, f"x/a-{number}", b"")
    bucket.remove("x/manifest.json")
    bucket.asked("PUT")
    gprep.push(dataset, f"{bucket.url}/x")
    assert any("continuation-token" in request.query for request in bucket.server.requests)
    assert bucket.asked("PUT") == ["x/manifest.json"]


def test_out_builds_in_the_root_and_pushes(bucket, tmp_path, root):
    result = invoke("csr", ring(tmp_path).path, "--out", f"{bucket.url}/x")
    assert result.stdout.startswith(str(root)) and f"to {bucket.url}/x" in result.stderr
    assert bucket.files("x") == contents(result.stdout.strip())
    assert bucket.files("y") == {} and contents(gprep.write(gprep.Graph(3), f"{bucket.url}/y")) == bucket.files("y")


def test_out_finds_a_missing_bucket_before_it_builds(bucket, tmp_path):
    dataset = ring(tmp_path)
    with mock.patch("gprep.steps.csr.Csr.apply") as apply, pytest.raises(gprep.DownloadError, match="no bucket"):
        gprep.csr(dataset, out=f"{bucket.url}-absent/x")
    apply.assert_not_called()


def test_a_recipes_out_may_be_a_url(bucket, tmp_path):
    recipe = f'[source]\npath = "{ring(tmp_path).path}"\n[[steps]]\nname = "csr"\n[options]\nout = "{bucket.url}/x"\n'
    (tmp_path / "recipe.toml").write_text(recipe)
    assert contents(gprep.run(tmp_path / "recipe.toml")) == bucket.files("x")
