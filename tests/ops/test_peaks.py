"""The resident memory of whole commands, on inputs that are larger than their budget allows at once."""

import subprocess
import sys

import numpy as np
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


def skewed_text():
    return gprep.Graph(len(SIZES), RING, edge={"note": ["x" * size for size in SIZES]})


def skewed_sparse():
    lengths = SIZES // 12 + 1
    columns = np.concatenate([np.arange(length) for length in lengths])
    rows = scipy.sparse.csr_array((np.ones(len(columns), np.float32), columns, np.append(0, lengths.cumsum())))
    return gprep.Graph(len(SIZES), RING, node={"feat": rows})


def one_pair():
    return gprep.Graph(2, np.zeros((2, 3_000_000), np.int32), edge={"amount": np.arange(3_000_000) % 1000})


@pytest.mark.parametrize(
    ("make", "steps"),
    [
        (skewed_text, ["dedup --undirected", "shard --count 4", "export --format parquet"]),
        (skewed_sparse, ["reorder", "normalize --method l2"]),
        (one_pair, ["dedup", "validate"]),
    ],
)
def test_skewed_inputs_keep_to_the_budget(make, steps, tmp_path):
    path = gprep.write(make(), tmp_path / "data").path
    for step in steps:
        command = [sys.executable, "-c", COMMAND, *step.split(), path, "--memory", str(BUDGET), "-q"]
        done = subprocess.run(command, capture_output=True, text=True, check=True, stdin=subprocess.DEVNULL)
        assert int(done.stdout.split()[-1]) << 10 <= BUDGET, step
        assert "may need up to" not in done.stderr
