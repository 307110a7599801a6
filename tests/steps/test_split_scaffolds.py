from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

import gprep
from tests.support import archives
from tests.support.cli import invoke
from tests.support.datasets import file_bytes, stored, tiny_blocks
from tests.support.molecules import random_smiles


def molecules(smiles, **columns):
    return gprep.import_(pa.table({"smiles": smiles, **columns}), smiles="smiles")


def parts_of(dataset):
    return [dataset.splits[name].tolist() for name in ("train", "valid", "test")]


def in_plain_python(smiles, train_room, valid_room):
    groups, parts = defaultdict(list), [[], [], []]
    for row, text in enumerate(smiles):
        groups[MurckoScaffoldSmiles(text, includeChirality=True)].append(row)
    for rows in sorted(groups.values(), key=lambda rows: (len(rows), rows[0]), reverse=True):
        train, valid = len(parts[0]) + len(rows), len(parts[1])
        parts[0 if train <= train_room else 1 if train + valid <= train_room + valid_room else 2] += rows
    return list(map(sorted, parts))


@pytest.mark.parametrize("seed", range(3))
def test_scaffolds_are_dealt_largest_first(seed):
    smiles = random_smiles(200, seed)
    result = gprep.split(molecules(smiles), on="graphs", by="scaffold", ratios=(0.6, 0.25, 0.15))
    assert parts_of(result) == in_plain_python(smiles, 120, 50)
    assert list(result.split_schemes) == ["scaffold"]


def test_unlabelled_molecules_are_in_no_split():
    smiles = ["Cc1ccccc1", "C1CC1", "Oc1ccccc1", "c1ccccc1", "CCO", "C1CC1O"]
    dataset = molecules(smiles, y=[1, 0, 1, None, 0, None])
    result = invoke("split", dataset.path, "--on", "graphs", "--by", "scaffold", "--ratios", "0.5,0.25,0.25")
    assert "Split graphs (scaffold): 2 train, 1 valid, 1 test, 2 unlabelled" in result.stderr
    assert parts_of(gprep.open(result.stdout.strip())) == [[0, 2], [4], [1]]


@pytest.mark.parametrize("ratios", [(0.7, 0.3, 0), (0.7, 0, 0.3), (1, 0, 0)])
def test_a_share_of_nothing_gets_nothing(ratios):
    parts = parts_of(gprep.split(molecules(random_smiles(50)), by="scaffold", ratios=ratios))
    assert ([bool(ids) for ids in parts], sum(map(len, parts))) == (list(map(bool, ratios)), 50)


def test_processes_a_cluster_and_shards_give_the_same(scheduler, tmp_path):
    dataset = molecules(random_smiles(100))
    expected = gprep.split(dataset, by="scaffold", threads=1)
    with tiny_blocks(512):
        for name, options in {"a": {"threads": 2, "memory": "1GiB"}, "b": {"scheduler": scheduler}}.items():
            result = gprep.split(dataset, by="scaffold", out=tmp_path / name, **options)
            assert file_bytes(result) == file_bytes(expected)
    assert parts_of(gprep.split(gprep.shard(dataset, count=3), by="scaffold")) == parts_of(expected)


def test_ogbs_molecules_are_split_by_the_smiles_that_come_with_them(tmp_path):
    folder = archives.write_entry("ogbg-molesol", tmp_path)
    smiles = ["c1ccccc1", "C1CC1", "FC(F)(F)(F)c1ccccc1", "unreadable", "c1ccccc1O", "CC"]
    archives.write_tree(folder, {"mapping/mol.csv.gz": "\n".join(["smiles", *smiles])})
    archives.write_tree(folder, {"raw/graph-label.csv.gz": np.arange(6) / 2})
    with pytest.warns(gprep.GprepWarning, match="no scaffold for 1 molecule"):
        result = gprep.split(gprep.import_(folder), by="scaffold", ratios=(3 / 6, 2 / 6, 1 / 6))
    assert (parts_of(result), next(iter(result.split_schemes))) == ([[0, 2, 4], [3, 5], [1]], "scaffold-2")
    archives.write_tree(folder, {"mapping/mol.csv.gz": "smiles\nC\n"})
    with pytest.raises(gprep.DataError, match="has 1 SMILES, but there are 6 graphs"):
        gprep.split(gprep.import_(folder), by="scaffold")


def test_refusals(tmp_path):
    with pytest.raises(gprep.UsageError, match="needs the graph attribute 'smiles'"):
        gprep.split(stored(tmp_path, [gprep.Graph(2), gprep.Graph(3)]), by="scaffold")
    with pytest.raises(gprep.UsageError, match="by scaffold cannot be stratified"):
        gprep.split(molecules(["C", "CC"]), by="scaffold", stratify="label")


@pytest.mark.parametrize("name", ["molesol", "molfreesolv"])
def test_real_molecules_get_ogbs_own_split(name, real_data):
    dataset = gprep.import_(real_data / f"ogb/ogbg_{name}")
    assert parts_of(gprep.split(dataset, by="scaffold")) == list(map(sorted, parts_of(dataset)))
