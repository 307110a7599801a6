"""The resident memory of whole commands, on inputs that are larger than their budget allows at once."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import gprep

BUDGET = 384 << 20
# A child's `ru_maxrss` starts from its parent's, but VmHWM starts anew with each program.
COMMAND = """
import atexit, re, runpy
atexit.register(lambda: print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]))
runpy.run_module("gprep", run_name="__main__")
"""
SIZES = np.where(np.arange(100_000) < 2000, 60_000, 1)
RING = [np.arange(len(SIZES)), np.roll(np.arange(len(SIZES)), 1)]


def within_budget(step, path, budget=("--memory", str(BUDGET), "-q")):
    """Run a command, and give the path that it prints."""
    command = [sys.executable, "-c", COMMAND, *step.split(), path, *budget]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    *_, result, peak = done.stdout.splitlines()
    assert int(peak) << 10 <= BUDGET, step
    assert "may need up to" not in done.stderr
    return result


def skewed_text():
    return gprep.Graph(len(SIZES), RING, edge={"note": ["x" * size for size in SIZES]})


def skewed_sparse():
    lengths = SIZES // 12 + 1
    columns = np.concatenate([np.arange(length) for length in lengths])
    rows = scipy.sparse.csr_array((np.ones(len(columns), np.float32), columns, np.append(0, lengths.cumsum())))
    return gprep.Graph(len(SIZES), RING, node={"feat": rows})


def timed_hub():
    e = np.arange(3_000_000)
    edge = {"time": e * 7919 % 1_000_003, "weight": e % 3}
    return gprep.Graph(len(e), [e, e * (e % 8 == 0)], {"time": e % 1000}, edge)


def one_pair():
    return gprep.Graph(2, np.zeros((2, 3_000_000), np.int32), edge={"amount": np.arange(3_000_000) % 1000})


@pytest.mark.parametrize(
    ("make", "steps"),
    [
        (skewed_text, ["dedup --undirected", "shard --count 4", "export --format parquet"]),
        (skewed_sparse, ["reorder", "normalize --method l2"]),
        (one_pair, ["dedup", "validate"]),
        (timed_hub, ["csr"]),
    ],
)
def test_skewed_inputs_keep_to_the_budget(make, steps, tmp_path):
    path = gprep.write(make(), tmp_path / "data").path
    for step in steps:
        within_budget(step, path)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_wide_table_keeps_to_the_budget(suffix, tmp_path):
    values = np.random.default_rng(0).integers(0, 1000, (20_000, 200)) / 8
    table = pa.table([np.arange(200), *values], ["id", *(f"g{column}" for column in range(len(values)))])
    (pq.write_table if suffix == "parquet" else pyarrow.csv.write_csv)(table, tmp_path / f"nodes.{suffix}")
    (tmp_path / "edges.csv").write_text("0,1\n")
    path = within_budget(f"import --nodes {tmp_path}/nodes.{suffix}", tmp_path / "edges.csv")
    np.testing.assert_array_equal(gprep.open(path)[0].node["feat"], values.T)


def test_the_names_of_a_large_category_keep_to_the_budget(tmp_path):
    rows = np.arange(2_000_000)
    names = pc.utf8_lpad(pa.array(rows * 7919 % 835_000).cast(pa.string()), 50, "x")
    pyarrow.csv.write_csv(pa.table({"src": rows % 100_003, "dst": rows % 99_991, "tag": names}), tmp_path / "edges.csv")
    path = within_budget("import --categories tag", tmp_path / "edges.csv")
    for step in ("dedup", "split --on edges", "split --on edges --seed 1"):
        path = within_budget(step, path)
    within_budget("info", path, budget=())
    again = within_budget("import", within_budget("export --format parquet", path))
    assert (Path(path) / "manifest.json").stat().st_size < 100_000
    stored = [sorted(file.name for file in (Path(folder) / "categories").iterdir()) for folder in (path, again)]
    assert len(stored[0]) == 2 and stored[0] == stored[1]
