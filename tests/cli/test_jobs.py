"""Jobs that share a root, under real shells. Each imports its own file, and then names no dataset."""

import json
from pathlib import Path

import pytest

import gprep
from gprep.format.manifest_io import read_manifest
from tests.support.cli import invoke, shell

# `meet a b` returns once job b has come as far as job a.
FUNCTIONS = """
meet() { touch $1.here; until [ -e $2.here ]; do sleep 0.02; done; }
"""
SIZES = {"a": 1, "b": 2}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Both are called edges.csv, so that a name cannot tell them apart."""
    monkeypatch.chdir(tmp_path)
    for job, rows in (("a", "0,1\n"), ("b", "0,1\n1,2\n")):
        Path(job).mkdir()
        Path(job, "edges.csv").write_text(f"src,dst\n{rows}")
    Path("functions").write_text(FUNCTIONS)


def job(own, other, importing="gprep import {}/edges.csv"):
    return f". ./functions; {importing.format(own)}; meet {own} {other}; gprep dedup --json >{own}.json"


def like_make(*lines):
    """A program that is no shell, and that gives each line a shell of its own."""
    return f'python -c "import subprocess; exit([subprocess.call(line, shell=True) for line in {lines}][-1])"'


def steps_of_last(output):
    return [step.name for step in read_manifest(Path(output.split()[-1])).steps]


def size(name):
    return json.loads(Path(f"{name}.json").read_text()).get("num_edges")


def assert_lists_both(said, tmp_path):
    assert "cannot tell" in said
    assert f"(from {tmp_path}/a/edges.csv)" in said and f"(from {tmp_path}/b/edges.csv)" in said


@pytest.mark.parametrize(
    "script",
    [
        "bash a.sh & sh b.sh & wait",
        f"({job('a', 'b')}) & ({job('b', 'a')}) & wait",
        f"bash -c '{job('a', 'b', 'x=$(gprep import {}/edges.csv | cat)')}' & "
        f"bash -c '{job('b', 'a', 'timeout 200 gprep import {}/edges.csv')}' & wait",
        f"sh b.sh & {job('a', 'b')}; wait",
        "echo a.sh b.sh | xargs -n1 -P2 sh",
        "export SLURM_JOB_ID=7; SLURM_STEP_ID=0 setsid -w sh a.sh & SLURM_STEP_ID=1 setsid -w sh b.sh & wait",
    ],
    ids=["scripts", "subshells", "wrapped", "one in the parent", "xargs", "steps of one SLURM job"],
)
def test_each_job_gets_its_own(script):
    Path("a.sh").write_text(job("a", "b"))
    Path("b.sh").write_text(job("b", "a"))
    shell(script)
    assert {name: size(name) for name in SIZES} == SIZES


def test_a_shell_goes_on_from_its_newest_command_and_a_subshell_from_its_parents():
    shell(
        ". ./functions; gprep import a/edges.csv; (meet a b; gprep dedup --json >a.json; true) & "
        "gprep import b/edges.csv | gprep csr; meet b a; wait; gprep dedup --json >b.json; true"
    )
    assert {name: size(name) for name in SIZES} == SIZES


@pytest.mark.parametrize("program", ["bash", "sh"])
def test_a_command_whose_output_is_captured_is_part_of_the_job(program):
    loop = "for job in a b; do x=$(gprep import $job/edges.csv 2>/dev/null | cat); gprep dedup --json >$job.json; done"
    shell(f"{program} -c '{loop}'")
    assert {name: size(name) for name in SIZES} == SIZES


def test_another_jobs_failure_stops_nobody_else():
    shell("gprep import a/edges.csv; setsid -w gprep import absent.csv; gprep dedup --json >a.json")
    assert size("a") == 1


def test_a_job_whose_import_failed_does_not_take_anothers():
    script = "gprep import absent.csv; setsid -w gprep import b/edges.csv; gprep dedup"
    assert "has no last result" in shell(script, code=2).stderr


@pytest.mark.parametrize(
    "script",
    [
        "setsid -w gprep import a/edges.csv; setsid -w gprep import b/edges.csv; setsid -w gprep dedup",
        "gprep import a/edges.csv & gprep import b/edges.csv & wait; gprep dedup",
        "gprep import a/edges.csv; (gprep import b/edges.csv; true) & wait; gprep dedup",
        like_make("gprep import a/edges.csv", "gprep import b/edges.csv", "gprep dedup"),
    ],
    ids=["new sessions", "in the background", "after a job in the background", "a new shell for each line, as in make"],
)
def test_where_it_cannot_tell_it_lists_the_candidates(script, tmp_path):
    assert_lists_both(shell(script, code=2).stderr, tmp_path)


def test_a_new_shell_goes_on_while_the_root_has_one_dataset():
    gprep.prepare("demo")
    output = shell("setsid -w gprep fetch demo; setsid -w gprep dedup; setsid -w gprep csr").stdout
    assert steps_of_last(output) == ["fetch", "dedup", "csr"]


def test_a_run_of_make_goes_on_whatever_else_the_root_has():
    gprep.import_("b/edges.csv")
    shell(like_make("gprep import a/edges.csv; true", "gprep dedup --json >a.json"))
    assert size("a") == 1


def test_a_slurm_script_goes_on_from_what_srun_started():
    output = shell("export SLURM_JOB_ID=7; gprep fetch demo; setsid -w gprep dedup; gprep csr").stdout
    assert steps_of_last(output) == ["fetch", "dedup", "csr"]


def test_stdin_is_read_from_a_file_that_nobody_else_is_reading():
    Path("a.path").write_text(invoke("import", "a/edges.csv").stdout)
    Path("list").write_text("b\n")
    shell(
        "while read name; do gprep import $name/edges.csv; gprep dedup --json >b.json; done <list; "
        "gprep dedup --json <a.path >a.json"
    )
    assert {name: size(name) for name in SIZES} == SIZES
    assert "probably failed" in shell("gprep import absent.csv >a.path; gprep dedup <a.path", code=1).stderr
