"""Every dataset of the catalogue, and the real files, against OGB's own loaders."""

import shutil

import numpy as np
import pytest

import gprep
from gprep.ingest.catalogue import lookup
from tests.support import archives
from tests.support.datasets import tiny_blocks
from tests.support.ogb_reference import assert_same_as_ogb, assert_same_splits
from tests.support.server import serve

CATALOGUE = archives.catalogue()


@pytest.fixture
def compare(ogb, monkeypatch, tmp_path):
    """Check a dataset against what OGB makes of the unpacked folder."""

    def check(dataset, name, folder):
        monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
        level, copy = CATALOGUE[name]["level"], tmp_path / "ogb" / name.replace("-", "_")
        shutil.copytree(folder, copy, copy_function=shutil.copyfile)
        for path in (copy, *copy.rglob("*")):
            path.chmod(0o755)
        (copy / "processed").mkdir(exist_ok=True)
        (copy / f"RELEASE_v{CATALOGUE[name]['version']}.txt").touch()
        monkeypatch.setattr("torch.save", lambda *_, **__: None)  # OGB's cache is of no use here.
        reference = getattr(getattr(ogb, f"{level}proppred"), f"{level.title()}PropPredDataset")(name, copy.parent)
        graphs = reference.graphs if level == "graph" else [reference.graph]
        for graph, expected in zip(dataset, graphs, strict=True):
            assert_same_as_ogb(graph, expected)
        if level == "graph":
            labels = dataset.batch(slice(None)).graph["label"]
            assert_same_splits(labels.tolist() if labels.dtype == object else labels, reference.labels)
        elif level == "node":
            labels = reference.labels if reference.is_hetero else {"node": reference.labels}
            assert_same_splits({kind: np.asarray(dataset[0][kind].node["label"]) for kind in labels}, labels)
        get_split = reference.get_edge_split if level == "link" else reference.get_idx_split
        assert_same_splits(dataset.splits, get_split())
        assert set(dataset.split_schemes) == {path.name for path in (copy / "split").iterdir()}
        for scheme, splits in dataset.split_schemes.items():
            assert_same_splits(splits, get_split(scheme))
        mapping = {f"mapping/{path.name}": path.read_bytes() for path in copy.glob("mapping/*")}
        assert {key: path.read_bytes() for key, path in dataset.files.items()} == mapping

    return check


def test_the_catalogue_is_whole():
    assert len(CATALOGUE) == 27


@pytest.mark.filterwarnings("ignore:Environment variable TORCH_FORCE")
@pytest.mark.parametrize("name", CATALOGUE)
def test_every_entry_equals_ogb_and_passes_every_step(name, tmp_path, compare):
    folder = archives.write_entry(name, tmp_path)
    with serve(tmp_path / "mirror") as server, tiny_blocks(512):
        dataset = gprep.fetch(name, mirror=server.url)
    compare(dataset, name, folder)
    duplicates = gprep.validate(dataset).report["duplicates"]
    shards = gprep.validate(gprep.shard(gprep.csr(gprep.dedup(dataset)), count=2))
    assert (shards.num_edges, shards.report["duplicates"]) == (dataset.num_edges - duplicates, 0)
    assert_same_splits(shards.splits, dataset.splits)
    assert shards.evaluator().name == name
    store = gprep.FeatureStore.load(shards, device="cpu")
    for kind in dataset.node_types:
        if "feat" in dataset[0][kind].node:
            expected = dataset.batch(slice(None))[kind].node["feat"]
            np.testing.assert_array_equal(store[kind, "feat"].numpy(), expected, strict=True)


@pytest.mark.filterwarnings("ignore:Environment variable TORCH_FORCE")
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("ogbg-molhiv", (41_127, 1_049_163, 2_259_376)),
        ("ogbg-molesol", (1_128, 14_991, 30_856)),
        ("ogbg-molfreesolv", (642, 5_600, 10_770)),
        ("ogbl-ddi", (1, 4_267, 2_135_822)),
    ],
)
def test_real_datasets_equal_ogb(name, counts, real_data, tmp_path, compare):
    facts = CATALOGUE[name]
    folder = tmp_path / facts["download_name"]
    shutil.copytree(real_data / "ogb" / name.replace("-", "_"), folder, copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    if name == "ogbl-ddi":
        edges = np.loadtxt(folder / "raw/edge.csv.gz", np.int64, delimiter=",")
        archives.write_tree(folder, {"split/target/train.pt": {"edge": edges}})
    archives.zip_tree(folder, tmp_path / "mirror" / facts["url"].rsplit("/", 1)[1])
    with serve(tmp_path / "mirror") as server:
        dataset = gprep.fetch(name, mirror=server.url)
    assert (len(dataset), dataset.num_nodes, dataset.num_edges) == counts
    compare(dataset, name, folder)
    assert gprep.prepare(dataset).report["removed"] == 0


def test_a_real_binary_layout_equals_ogb(real_data, ogb):
    dataset = gprep.import_(real_data / "ogb/ran1")
    (expected,) = ogb.io.read_graph_raw.read_binary_graph_raw(real_data / "ogb/ran1/raw")
    assert_same_as_ogb(dataset[0], expected)
    assert dataset.num_edges == 7_497
    assert list(dataset.splits) == ["train", "valid", "test"]


@pytest.mark.parametrize(("name", "key"), [("ogbl-collab", "year"), ("ogbl-wikikg2", "reltype")])
def test_parallel_edges_that_are_separate_facts_survive(name, key, tmp_path):
    files = archives.plain("0,1\n0,1\n0,1\n", node_feat=[1.5] * 3)
    files |= {f"raw/edge_{key}.csv.gz": [7, 8, 7], "raw/edge_weight.csv.gz": [1, 1, 1], "split/time/train.csv.gz": [0]}
    dataset = gprep.import_(archives.write_tree(tmp_path / "raw files", files), name=name)
    copies = dataset.num_edges // 3
    assert np.asarray(gprep.dedup(dataset)[0].edge[key]).ravel().tolist() == [7, 8] * copies
    with pytest.warns(gprep.GprepWarning, match=f"disagreed in '{key}'"):
        assert gprep.dedup(dataset, keys=()).num_edges == copies


@pytest.mark.parametrize(("typed", "meant"), [("ogbn-prodcts", "ogbn-products"), ("molhiv", "ogbg-molhiv")])
def test_a_mistyped_name_gets_the_nearest(typed, meant):
    with pytest.raises(gprep.UsageError, match=f"Did you mean {meant}"):
        gprep.fetch(typed)


def test_vessel_is_not_expected_to_have_edge_features():
    entry = lookup("ogbl-vessel")
    assert (entry.node_attributes, entry.edge_attributes) == (("feat",), ())
