"""The large-scale challenge, against ogb.lsc's own classes. They get only complete folders, so they never download."""

import dataclasses
import hashlib
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import gprep
from gprep.ingest import catalogue
from gprep.optional import import_ogb
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import file_bytes, tiny_blocks
from tests.support.lsc import FOLDERS, RELATIONS, write_lsc
from tests.support.ogb_reference import assert_same_splits
from tests.support.server import serve

pytestmark = pytest.mark.filterwarnings("ignore:Environment variable TORCH_FORCE")
CONFIGS = Path(__file__).parents[3] / "configs"
CLASSES = {"mag240m": "MAG240MDataset", "wikikg90mv2": "WikiKG90Mv2Dataset", "pcqm4mv2": "PCQM4Mv2Dataset"}
each_dataset = pytest.mark.parametrize("name", FOLDERS)


def same(ours, theirs):
    np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


@pytest.fixture
def fetch(tmp_path):
    def run(name, change=None, order="C"):
        write_lsc(name, tmp_path, change, order)
        with serve(tmp_path / "mirror") as server, tiny_blocks(256):
            return gprep.fetch(name, mirror=server.url)

    return run


@pytest.fixture
def reference(tmp_path, monkeypatch):
    def load(name):
        assert (tmp_path / "unpacked" / FOLDERS[name] / "RELEASE_v1.txt").exists()
        monkeypatch.setattr("torch.save", lambda *_, **__: None)  # OGB's cache is of no use here.
        monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
        return getattr(import_ogb(f"ogb.lsc.{name}"), CLASSES[name])(str(tmp_path / "unpacked"))

    return load


def already_split(files):
    test = files["split_dict.pt"].pop("test")
    files["split_dict.pt"] |= {"test-whole": test, "test-dev": test[:5], "test-challenge": test[5:]}


def as_tensors(files):
    files["split_dict.pt"] = {name: torch.from_numpy(ids.copy()) for name, ids in files["split_dict.pt"].items()}
    files["meta.pt"] = {name: np.int64(count) for name, count in files["meta.pt"].items()}


@pytest.mark.parametrize(("change", "order"), [(None, "C"), (already_split, "F"), (as_tensors, "C")])
def test_mag240m(change, order, fetch, reference):
    dataset, theirs = fetch("mag240m", change, order), reference("mag240m")
    graph = dataset[0]
    counts = {"author": theirs.num_authors, "institution": theirs.num_institutions, "paper": theirs.num_papers}
    assert {name: graph[name].num_nodes for name in graph.node_types} == counts
    assert list(graph["paper"].node) == ["feat", "label", "year"]
    for name in graph["paper"].node:
        same(graph["paper"].node[name], getattr(theirs, f"all_paper_{name}"))
    assert graph.edge_types == RELATIONS
    for relation in RELATIONS:
        same(graph[relation].edge_index.astype(np.int64), theirs.edge_index(*relation))
    assert_same_splits(dataset.splits, {name: {"paper": ids} for name, ids in theirs.get_idx_split().items()})
    assert dataset._snapshot.manifest.task.num_classes == theirs.num_classes


def test_hidden_and_missing_labels_join_no_new_split(fetch):
    dataset = fetch("mag240m")
    labelled = [ids for name in ("train", "valid") for ids in dataset.splits[name]["paper"]]
    assert sorted(ids for split in gprep.split(dataset).splits.values() for ids in split["paper"]) == sorted(labelled)


@pytest.mark.parametrize("order", "CF")
def test_wikikg90mv2(order, fetch, reference):
    dataset, theirs = fetch("wikikg90mv2", order=order), reference("wikikg90mv2")
    graph = dataset[0]
    assert graph.num_nodes == theirs.num_entities
    same(graph.node["feat"], theirs.all_entity_feat)
    same(graph.graph["relation_feat"], theirs.relation_feat)
    same(np.stack([graph.edge_index[0], graph.edge["reltype"], graph.edge_index[1]], axis=1), theirs.train_hrt)
    valid = theirs.valid_dict["h,r->t"]
    columns = {"train": theirs.train_hrt.T, "valid": [*valid["hr"].T, valid["t"]]}
    columns |= {name: theirs.test_dict(name)["h,r->t"]["hr"].T for name in ("test-dev", "test-challenge")}
    fields = ("head", "relation", "tail")
    assert_same_splits(dataset.splits, {name: dict(zip(fields, c, strict=False)) for name, c in columns.items()})
    assert gprep.dedup(dataset).num_edges == len(np.unique(theirs.train_hrt, axis=0))


def test_queries_without_tails_follow_their_entities(fetch):
    dataset = fetch("wikikg90mv2")
    moved = gprep.reorder(dataset, by="degree")
    old_ids = np.asarray(moved[0].node["orig_id"]).astype(np.int64)
    assert (old_ids != np.arange(30)).any()
    for name in ("train", "valid", "test-dev"):
        same(old_ids[moved.splits[name]["head"]], dataset.splits[name]["head"])
        same(moved.splits[name]["relation"], dataset.splits[name]["relation"])
    batch = next(iter(gprep.LinkLoader(gprep.csr(moved), [2], split="train", batch_size=8)))
    assert batch.edge_label_index.shape[0] == 2


def test_pcqm4mv2(fetch, reference):
    dataset, theirs = fetch("pcqm4mv2"), reference("pcqm4mv2")
    for graph, expected in zip(dataset, theirs.graphs, strict=True):
        same(graph.edge_index.astype(np.int64), expected["edge_index"])
        same(graph.node["feat"], expected["node_feat"])
        same(graph.edge["feat"], expected["edge_feat"])
    graphs = dataset.batch(slice(None)).graph
    assert list(graphs) == ["label", "smiles"]
    same(graphs["label"], theirs.labels)
    assert_same_splits(dataset.splits, theirs.get_idx_split())


def replacing_methane(smiles, files):
    files["raw/data.csv.gz"] = files["raw/data.csv.gz"].replace("\n0,C,", f"\n0,{smiles},")


def test_pcqm4mv2_keeps_a_valence_that_rdkit_no_longer_allows(fetch):
    with pytest.warns(gprep.GprepWarning, match=r"Kept 1 molecule with a valence .* raw/data.csv.gz, line 2"):
        dataset = fetch("pcqm4mv2", partial(replacing_methane, "[H]C(F)(F)(F)F"))
    assert (len(dataset), dataset[0].num_nodes, dataset[0].num_edges) == (30, 5, 8)
    assert np.asarray(dataset[0].node["feat"])[0, :5].tolist() == [5, 0, 5, 5, 1]


@each_dataset
def test_a_zip_and_a_folder_import_as_they_are_fetched(name, fetch, tmp_path, root):
    expected, folder = file_bytes(fetch(name)), tmp_path / "unpacked" / FOLDERS[name]
    renamed = shutil.copytree(folder, tmp_path / "renamed")
    for path in (renamed, folder.parent, tmp_path / "mirror" / f"{FOLDERS[name]}.zip"):
        dataset = gprep.import_(path, threads=1)
        assert (dataset.name, file_bytes(dataset)) == (name, expected)
    assert file_bytes(gprep.import_(folder, name="mine")) == expected
    assert file_bytes(gprep.fetch(name, mirror=folder.parent)) == expected
    assert gprep.prepare(renamed).name == name
    assert name in invoke("list").stdout


@each_dataset
def test_the_folder_that_ogb_unpacked_in_the_root_is_read_in_place(name, tmp_path):
    folder = write_lsc(name, tmp_path)
    with serve(tmp_path / "empty") as server:
        assert gprep.fetch(name, root=folder.parent, mirror=server.url).report["origin"] == FOLDERS[name]
        assert not server.requests


@each_dataset
def test_the_shipped_recipes(name, tmp_path):
    write_lsc(name, tmp_path)
    result = invoke_json("run", CONFIGS / f"{name}.toml", "--mirror", tmp_path / "mirror")
    dataset = gprep.validate(result["path"])
    assert (dataset.name, result["num_shards"]) == (name, 1)
    assert_same_splits(dataset.splits, gprep.fetch(name, mirror=tmp_path / "mirror").splits)


@pytest.mark.parametrize(
    ("name", "given", "score"),
    [
        ("mag240m", {"y_true": np.array([1, 2]), "y_pred": np.array([1, 3])}, {"acc": 0.5}),
        ("wikikg90mv2", {"h,r->t": {"t": np.array([3]), "t_pred_top10": np.arange(10)[None]}}, {"mrr": 0.25}),
        ("pcqm4mv2", {"y_true": np.array([1.0, 2.0]), "y_pred": np.array([1.0, 5.0])}, {"mae": 1.5}),
    ],
)
def test_evaluators(name, given, score, fetch):
    assert fetch(name).evaluator().eval(given) == score


@pytest.mark.parametrize("name", ["mag240m", "wikikg90mv2"])
def test_no_array_is_unpacked(name, fetch, monkeypatch):
    unpacked, on_disk = [], gprep.ingest.ogb.tree.ZipTree.on_disk

    def noting(tree, member, *rest):
        unpacked.append(member)
        return on_disk(tree, member, *rest)

    monkeypatch.setattr("gprep.ingest.ogb.tree.ZipTree.on_disk", noting)
    monkeypatch.setattr("gprep.readers.npy_stream.tempfile", None)
    fetch(name)
    assert set(unpacked) <= {"meta.pt", "split_dict.pt"}


@each_dataset
def test_disk_space_is_checked_before_the_download(name, tmp_path, monkeypatch, root):
    write_lsc(name, tmp_path)
    size = (tmp_path / "mirror" / f"{FOLDERS[name]}.zip").stat().st_size
    monkeypatch.setattr("gprep.engine.space.free_space", lambda path: 2 * size)
    with serve(tmp_path / "mirror") as server:
        assert invoke_json("fetch", name, "--mirror", server.url, "--dry-run")["converted_bytes"] > size
        error = invoke("fetch", name, "--mirror", server.url, code=1).stderr
    assert f"Downloading and converting {name} needs at least" in error
    assert not list(root.glob("downloads/*"))


def test_rdkit_is_asked_for_before_the_download(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit", None)
    with serve(tmp_path) as server, pytest.raises(gprep.GprepError, match=r"gprep\[rdkit\]"):
        gprep.fetch("pcqm4mv2", mirror=server.url)
    assert not server.requests


def test_the_catalogues_own_server_is_held_to_the_published_md5(tmp_path, monkeypatch):
    write_lsc("mag240m", tmp_path)
    md5 = hashlib.md5((tmp_path / "mirror/mag240m_kddcup2021.zip").read_bytes()).hexdigest()
    with serve(tmp_path / "mirror") as server:
        entry = dataclasses.replace(catalogue.lookup("mag240m"), url=f"{server.url}/mag240m_kddcup2021.zip")
        monkeypatch.setitem(catalogue.catalogue(), "mag240m", entry)
        with pytest.warns(gprep.GprepWarning, match=f"MD5 {md5}, but the one that OGB published is bd61c944"):
            assert gprep.fetch("mag240m", mirror=server.url).report["md5"] == md5


@each_dataset
def test_the_catalogue_agrees_with_ogbs_source(name):
    entry, source = catalogue.lookup(name), Path(import_ogb(f"ogb.lsc.{name}").__file__).read_text()
    assert f"'{entry.url}'" in source
    assert f"md5sum: {entry.lsc.md5}" in source


def setting(file, index, value):
    return lambda files: files[file].__setitem__(index, value)


def cutting(file, index):
    return lambda files: files.update({file: files[file][index]})


CITES, TRIPLES = "processed/paper___cites___paper/edge_index.npy", "processed/train_hrt.npy"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("mag240m", lambda files: files.pop(CITES), f"has no {CITES}"),
        ("mag240m", setting(CITES, (1, 70), 40), "edge_index.npy, position 70: paper 40 does not exist"),
        ("mag240m", cutting("processed/paper/node_feat.npy", np.s_[:39]), "ends after 39 rows, but meta.pt has 40"),
        ("mag240m", setting("meta.pt", "author", "many"), "meta.pt should give 'author' as a whole number"),
        ("mag240m", setting("meta.pt", "author", -1), "meta.pt: the count is -1"),
        ("mag240m", setting("split_dict.pt", "valid", np.array([0, 40])), "valid: paper, row 1: paper 40 does not"),
        ("mag240m", setting("split_dict.pt", "test", 3), "split_dict.pt: test is not an array"),
        ("mag240m", lambda files: files["split_dict.pt"].pop("test"), "has no split 'test-whole'"),
        ("wikikg90mv2", setting(TRIPLES, (150, 1), 5), "train_hrt.npy, position 150: relation 5 does not exist"),
        ("wikikg90mv2", setting(TRIPLES, (150, 2), 30), "train_hrt.npy, position 150: node 30 does not exist"),
        ("wikikg90mv2", cutting(TRIPLES, np.s_[:, :2]), r"has shape \(200, 2\); expected 3 columns"),
        ("wikikg90mv2", cutting("processed/val_t.npy", np.s_[1:]), "val_t.npy has 11 rows"),
        ("wikikg90mv2", setting("processed/test-dev_hr.npy", (3, 0), -1), "test-dev_hr.npy, row 3: node -1"),
        ("wikikg90mv2", cutting("processed/relation_feat.npy", np.s_[1:]), r"relation_feat.npy has shape \(4, 768\)"),
        ("pcqm4mv2", partial(replacing_methane, "C("), r"raw/data.csv.gz, line 2: 'C\(' is not a molecule"),
        ("pcqm4mv2", setting("split_dict.pt", "valid", np.array([30])), "valid, row 0: graph 30 does not exist"),
        ("pcqm4mv2", lambda files: files.update({"raw/data.csv.gz": "idx,smiles\n0,C\n"}), "no column 'homolumogap'"),
    ],
)
def test_a_damaged_dataset_is_refused(name, change, message, fetch, root):
    with pytest.raises(gprep.DataError, match=message):
        fetch(name, change)
    assert not list(root.glob("*/*/manifest.json"))


@pytest.mark.parametrize("name", ["mag240m", "wikikg90mv2"])
@pytest.mark.parametrize("leftover", [None, "notes.txt"])
def test_a_raw_folder_beside_meta_changes_nothing(name, leftover, tmp_path):
    write_lsc(name, tmp_path)
    folder = tmp_path / "unpacked" / FOLDERS[name]
    expected = gprep.import_(folder)
    (folder / "raw").mkdir()
    if leftover:
        (folder / "raw" / leftover).write_text("mine")
    assert gprep.import_(folder).path == expected.path
    assert gprep.fetch(name, mirror=folder.parent).num_edges == expected.num_edges
