"""A damaged dataset gets a named error from everything that reads the damage, and never a crash."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gprep
from tests.support.cli import invoke
from tests.support.datasets import change_array, edit_manifest, stored, writable
from tests.support.graphs import random_graphs

FORCE = {"force": True}
USES = [
    gprep.validate,
    lambda dataset: gprep.dedup(dataset, undirected=len(dataset.node_types) == 1, keep_ids=True, **FORCE),
    lambda dataset: gprep.csr(dataset, rows="src", **FORCE),
    lambda dataset: gprep.shard(dataset, count=3, **FORCE),
    lambda dataset: gprep.reorder(dataset, **FORCE),
    lambda dataset: gprep.cast(dataset, "int8", **FORCE),
    lambda dataset: dataset.batch(slice(None)),
    lambda dataset: [shard[name].edge_index for shard in dataset.shards for name in dataset.edge_types],
    lambda dataset: [gprep.spmm(a, np.ones(a.shape[1])) for a in (dataset[0][n].csr() for n in dataset.edge_types)],
    lambda dataset: gprep.FeatureStore.load(dataset, device="cpu", cache=0.5),
    lambda dataset: dataset.splits,
]
ODD_VALUES = [
    None,
    -1,
    0,
    1,
    2,
    2**31,
    2**48,
    2**70,
    0.5,
    True,
    "",
    "int8",
    "float32",
    "src",
    "../x",
    "node",
    [],
    [0],
    {},
]
pytestmark = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    made = [stored(folder, random_graphs(count, typed=count > 1, num_nodes=6, num_edges=9)) for count in (1, 4)]
    return [dataset.path for dataset in (*made, *(gprep.prepare(each, count=2, root=folder) for each in made))]


def copy_of(path, folder):
    return shutil.copytree(path, Path(tempfile.mkdtemp(dir=folder), "copy"), copy_function=shutil.copyfile)


def errors_of_uses(folder):
    """What each of USES raises, or None. Any error but gprep's own fails the test."""
    errors = []
    for use in USES:
        try:
            use(gprep.open(folder))
            errors.append(None)
        except gprep.GprepError as error:
            errors.append(error)
    return errors


def set_path(content):
    content["nodes"]["node"]["ptr"]["parts"][0]["path"] = "../../secret.npy"


@pytest.mark.parametrize(
    ("change", "sign", "message"),
    [
        (lambda content: content.update(version=4), True, "has format version 4; this gprep reads versions 1 to 3"),
        (lambda content: content.update(name="other"), False, "was edited"),
        (lambda content: content.update(num_graphs=2), True, "is damaged: ptr of node"),
        (lambda content: content.pop("edges"), True, "missing required field `edges`"),
        (set_path, True, "leaves the dataset's folder"),
    ],
)
def test_an_edited_manifest(change, sign, message, samples, tmp_path):
    edit_manifest(folder := copy_of(samples[0], tmp_path), change, sign)
    assert message in invoke("info", folder, code=1).stderr


@pytest.mark.parametrize("content", [b"", b"\xff", b"[" * 100_000, b"[]"], ids=len)
def test_a_manifest_that_is_not_one(content, tmp_path):
    (tmp_path / "manifest.json").write_bytes(content)
    with pytest.raises(gprep.DamagedError, match="cannot be read"):
        gprep.open(tmp_path)


def test_a_manifest_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "manifest.json").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(gprep.DamagedError, match="over 256 MiB"):
        gprep.open(tmp_path)


@pytest.mark.parametrize("command", ["validate", "dedup", "csr", "shard", "reorder", "load", "bench-spmm"])
@pytest.mark.parametrize("damage", ["missing", "truncated", "altered"])
def test_a_damaged_file_is_named(command, damage, samples, tmp_path):
    folder = copy_of(samples[0], tmp_path)
    file = next(folder.rglob("nodes/*/feat.values.npy" if command == "load" else "src.npy"))
    content = file.read_bytes()
    file.unlink()
    if damage != "missing":
        file.write_bytes(content[:-1] if damage == "truncated" else content[:-1] + b"\x7f")
    assert str(file) in invoke(command, folder, code=1).stderr


def test_a_step_does_not_give_damage_a_fresh_digest(samples, tmp_path):
    folder = copy_of(samples[2], tmp_path)
    change_array(next(folder.rglob("nodes/*/feat.values.npy")), 0, 1234)
    with pytest.raises(gprep.DamagedError, match="was altered"):
        gprep.shard(folder, count=1)


def places(value):
    """Every container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=2 * settings().max_examples)
@given(data=st.data())
def test_fuzzed_manifests(samples, tmp_path, data):
    def change(content):
        found = list(places(content))
        container, key = found[data.draw(st.randoms(use_true_random=False)).randrange(len(found))]
        other = found[data.draw(st.integers(0, len(found) - 1))]
        container[key] = json.loads(json.dumps(data.draw(st.sampled_from([*ODD_VALUES, other[0][other[1]]]))))

    edit_manifest(folder := copy_of(data.draw(st.sampled_from(samples)), tmp_path), change)
    verdict, *others = errors_of_uses(folder)
    if verdict is None:
        assert gprep.open(folder).batch(slice(None)).num_nodes == gprep.open(folder).num_nodes
        assert not any(isinstance(error, gprep.DamagedError) for error in others)
    else:
        assert isinstance(verdict, gprep.DataError) and str(folder) in str(verdict)


@given(data=st.data())
def test_fuzzed_indices_and_offsets(samples, tmp_path, data):
    folder = copy_of(data.draw(st.sampled_from(samples)), tmp_path)
    files = [path for path in sorted(folder.rglob("*.npy")) if "values" not in path.name and np.load(path).size]
    array = np.load(writable(file := data.draw(st.sampled_from(files))))
    index, step = (
        data.draw(st.integers(0, len(array) - 1)),
        data.draw(st.sampled_from([-1, 1, 7, 2**30 + 1, -(2**30) - 1])),
    )
    change_array(
        file, index, array[index] + np.array(step).astype(array.dtype) if array.itemsize > 1 else ~array[index]
    )
    verdict, *others = errors_of_uses(folder)
    assert isinstance(verdict, gprep.InvalidError) and str(file) in str(verdict)
    for error in filter(None, others):
        assert isinstance(error, gprep.DamagedError) or "reorder is for one big graph" in str(error)
