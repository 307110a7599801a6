"""The main job as a shell runs it, and the choice of dataset."""

import json
import os
import pty
import shutil
from pathlib import Path

import pytest

import gprep
from tests.support import archives
from tests.support.cli import invoke, invoke_json, shell
from tests.support.datasets import file_bytes
from tests.support.server import serve

STEPS = "gprep validate | gprep dedup | gprep csr | gprep shard | gprep load --json"


def test_the_main_job(tmp_path):
    archives.write_entry("ogbn-products", tmp_path)
    with serve(tmp_path / "mirror") as server:
        result = json.loads(shell(f"gprep fetch ogbn-products --mirror {server.url} | {STEPS}").stdout)
        assert file_bytes(result["path"]) == file_bytes(gprep.prepare("ogbn-products", mirror=server.url))


def test_the_main_job_on_real_molecules(real_data, tmp_path):
    shutil.copytree(real_data / "ogb/ogbg_molhiv", tmp_path / "hiv", copy_function=shutil.copyfile)
    with serve(archives.zip_tree(tmp_path / "hiv", tmp_path / "mirror/hiv.zip").parent) as server:
        result = json.loads(shell(f"gprep fetch ogbg-molhiv --mirror {server.url} | {STEPS}").stdout)
    assert (result["num_graphs"], result["num_nodes"], result["num_edges"]) == (41_127, 1_049_163, 2_259_376)


def test_line_by_line():
    output = shell("gprep fetch demo; gprep dedup; gprep bench-spmm --dim 4 --reduce sum --json").stdout
    assert json.loads(output.splitlines()[-1])["num_edges"] == 100_000


@pytest.mark.parametrize("flag", ["", "--json"])
def test_a_failure_fails_the_rest_of_the_pipe_and_touches_nothing(flag, root):
    invoke("fetch", "demo")
    before = list((root / "demo").iterdir())
    result = shell(f"gprep fetch ogbn-arxiv {flag} | gprep dedup {flag} | gprep csr; echo ${{PIPESTATUS[@]}}")
    assert result.stdout == "1 1 1\n"
    assert "the command before this one" in result.stderr
    assert "has no last result" in shell("gprep dedup", code=2).stderr
    assert list((root / "demo").iterdir()) == before


def test_only_a_pipe_or_a_file_is_read(tmp_path):
    other = gprep.prepare("demo").path
    last = invoke("fetch", "demo").stdout.strip()
    (tmp_path / "file").write_text(f"{other}\n")

    def chosen(script, **options):
        return json.loads(shell(script, cwd=tmp_path, **options).stdout)["path"]

    controller, terminal = pty.openpty()
    assert chosen("gprep info --json", stdin=terminal) == last
    os.close(controller), os.close(terminal)
    for redirect in ("</dev/null", "<&-"):
        assert chosen(f"gprep info --json {redirect}") == last
    assert chosen("gprep info --json <file") == str(other)
    assert chosen("gprep info --json - <file") == chosen("cat file | gprep info --json") == str(other)
    assert chosen(f"gprep info --json {other} | gprep info --json") == str(other)
    assert (
        chosen("cat file | gprep info --json demo") == chosen("cat file | GPREP_DATASET=demo gprep info --json") == last
    )
    assert "add </dev/null" in shell("true | gprep info", code=1).stderr


def test_a_name_means_the_dataset_as_fetched():
    fetched = invoke("fetch", "demo").stdout
    assert "(the last result)" in invoke("dedup").stderr
    assert invoke("validate", "demo").stdout == fetched
    assert "Fetch or import it first" in invoke("csr", "ogbn-arxiv", code=1).stderr


def test_each_slurm_job_has_its_own_last_result(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    invoke("fetch", "demo")
    monkeypatch.setenv("SLURM_JOB_ID", "2")
    invoke("dedup", code=2)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    assert invoke_json("dedup")["removed"] == 1000


def test_a_root_that_cannot_be_found(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "cannot be found" in invoke("fetch", "demo", "--root", tmp_path / "loop", code=2).stderr


@pytest.mark.parametrize("mistake", ["dedup --no-such-flag", "dedpu"])
def test_bad_usage_clears_the_last_result_and_a_dry_run_does_not(mistake):
    invoke("fetch", "demo")
    invoke("fetch", "demo", "--dry-run")
    invoke("info")
    invoke(*mistake.split(), code=2)
    assert "has no last result" in invoke("csr", code=2).stderr


def test_quiet_says_nothing_and_odd_paths_survive_a_pipe(tmp_path):
    odd = tmp_path / "a [b] é{"
    result = shell(f"export GPREP_ROOT='{odd}'; gprep fetch demo -q | gprep dedup -q")
    assert result.stderr == ""
    assert gprep.open(result.stdout.rstrip("\n")).path.parent == odd / "demo"


def test_help_and_a_repeated_step_import_nothing_heavy():
    gprep.dedup(gprep.fetch("demo"))
    for command, more in (
        ("--help", ["numpy"]),
        ("import --help", ["numpy"]),
        ("prepare --help", []),
        ("dedup demo", []),
        ("fetch demo", []),
    ):
        imported = {
            line.split("|")[-1].strip()
            for line in shell(f"python -X importtime -m gprep {command}").stderr.splitlines()
        }
        assert "click" in imported
        assert not imported & {"torch", "numba", "pyarrow", "scipy", "ogb", "requests", *more}


def test_each_stage_says_what_it_did_in_one_line():
    lines = shell("gprep fetch demo | gprep validate | gprep dedup | gprep csr | gprep shard").stderr.splitlines()
    assert lines == [
        "demo: 1 graph, 10,000 nodes, 101,000 edges",
        "Valid: 1,000 duplicate edges, 56 self-loops, 0 isolated nodes, 0 NaN labels",
        "Removed 1,000 edges, leaving 100,000",
        "Stored as CSR, with a row for each dst node",
        "Cut into 1 shard",
    ]


def test_latest_is_the_result_that_was_last_made_or_reused():
    prepared = gprep.prepare("demo").path
    assert invoke_json("info", "demo")["path"] == str(prepared)
    assert "Its newest result is demo@latest" in invoke("cast", "demo", code=1).stderr
    cast = gprep.cast("demo@latest").path
    assert gprep.open("demo@latest").path == cast
    assert gprep.FeatureStore.load("demo@latest", device="cpu")["node", "feat", [0]].shape == (1, 16)
    gprep.prepare("demo")
    assert invoke("validate", "demo@latest").stdout == f"{prepared}\n"
    assert gprep.prepare("demo@latest", count=2).report["num_shards"] == 2
    assert "There is no dataset 'other'" in invoke("info", "other@latest", code=1).stderr


@pytest.mark.parametrize(
    "command", ["fetch demo --out", "fetch demo --root", "export demo --format csv --out", "dedup", "prepare", "import"]
)
def test_a_url_is_never_a_local_path(command, tmp_path, monkeypatch):
    gprep.fetch("demo")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    said = invoke(*command.split(), "s3://key:secret@bucket/x", code=2).stderr
    assert ("is a URL" in said or "given with credentials" in said) and "secret" not in said
    with pytest.raises(gprep.UsageError, match="not a URL that gprep can use"):
        gprep.write(gprep.Graph(1), Path("hdfs://bucket/x"))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("mistake", ["dedup --rdeuce w", "dedpu", "shard demo --count 0", "fetch demo --root s3://x"])
def test_bad_usage_is_json_too(mistake):
    result = invoke(*mistake.split(), "--json", code=2)
    assert json.loads(result.stdout)["error"] in result.stderr


@pytest.mark.parametrize("line", ['{"path":' + "[" * 200_000, "x" * 200_000], ids=["nested", "long"])
def test_an_absurd_line_on_stdin_gets_a_short_refusal(line):
    said = invoke("info", "-", stdin=line, code=1).stderr
    assert "limit" in said and len(said) < 200
