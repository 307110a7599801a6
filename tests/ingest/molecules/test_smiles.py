import csv
import gzip
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem

import gprep
from gprep.ingest.molecules.smiles import SmilesParser
from tests.support.cli import invoke, invoke_json, shell
from tests.support.datasets import file_bytes, tiny_blocks
from tests.support.molecules import AWKWARD, assert_same_as_smiles2graph, random_smiles

TABLE = "name,SMILES,a,b,split\nwater,O,1,0.5,train\nbad,C1CC,0,1,train\nsalt,[Na+].[Cl-],,2,test\nnone,,1,1,test\n"
TABLE += "benzene,c1ccccc1,0,,val\n"


def of(smiles, **options):
    return gprep.import_(pa.table({"smiles": smiles}), smiles="smiles", **options)


def graphs_of(dataset):
    return {name: np.asarray(values).tolist() for name, values in dataset.batch(slice(None)).graph.items()}


def test_features_equal_ogbs():
    smiles = AWKWARD + random_smiles(300)
    dataset = gprep.validate(of(smiles))
    assert_same_as_smiles2graph(dataset, smiles)
    assert graphs_of(dataset) == {"smiles": smiles}


def test_another_binary_form_gives_the_same(monkeypatch):
    expected = file_bytes(of(AWKWARD, threads=1))
    monkeypatch.setattr("gprep.ingest.molecules.features._KNOWN_FORMS", set())
    assert file_bytes(of(AWKWARD, threads=1)) == expected


@given(st.lists(st.text("CCCCNOcn1(=)#.[]+H@/", min_size=1, max_size=8), min_size=150, max_size=150))
def test_fuzz_text_is_read_as_rdkit_reads_it(texts):
    parser = SmilesParser()
    for text in texts:
        ours, theirs = parser.parse(text), Chem.MolFromSmiles(text)
        assert (ours and Chem.MolToSmiles(ours)) == (theirs and Chem.MolToSmiles(theirs))


def test_processes_a_cluster_and_any_budget_give_the_same_bytes(scheduler):
    smiles = random_smiles(200)
    expected = file_bytes(of(smiles, threads=1, memory="384MiB"))
    with tiny_blocks(512):
        assert file_bytes(of(smiles, threads=2, memory="1GiB")) == expected
        assert file_bytes(of(smiles, scheduler=scheduler)) == expected


def test_a_script_needs_no_main_guard(file, tmp_path):
    path = file("smiles\n" + "C" * 40 + "O\n" + "CCCCCCCCCCCCCCCCCCCCCCCCCCCCCC\n" * 2000)
    script = f"import gprep\nprint(len(gprep.import_({str(path)!r}, smiles='smiles', threads=2, memory='1GiB')))\n"
    done = shell(f"python {file(script, 'script.py')}")
    assert (done.stdout, done.stderr) == ("2001\n", "")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("C1CC", "its syntax is wrong"),
        ("", "it is empty"),
        ("N/A", "its syntax is wrong"),
        ("CCO\N{DEGREE SIGN}", "is not ASCII"),
        ("C(C)(C)(C)(C)C", "Explicit valence for atom # 0 C, 5"),
        ("c1cccc1", "kekulize"),
    ],
)
def test_an_invalid_smiles_names_its_line(text, reason, file, root, capfd):
    path = file(f"# A comment\nsmiles,y\nCCO,1\n\nCC,0\n{text},1\nC(,0\n")
    with pytest.raises(gprep.DataError, match=f"line 6: .* is not a molecule: .*{reason}.* `skip_invalid=True`"):
        gprep.import_(path, smiles="smiles")
    assert not list(root.glob("*/*/manifest.json"))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("block", [16, 1 << 20])
def test_skipping_keeps_row_numbers_labels_and_splits(block, file):
    with tiny_blocks(block), pytest.warns(gprep.GprepWarning, match="Left out 2 rows .* line 3: 'C1CC'"):
        dataset = gprep.import_(file(TABLE), smiles="smiles", label="b,a", skip_invalid=True, threads=1)
    graphs = graphs_of(gprep.validate(dataset))
    np.testing.assert_array_equal(graphs.pop("label"), [[0.5, 1], [2, np.nan], [np.nan, 0]])
    smiles = ["O", "[Na+].[Cl-]", "c1ccccc1"]
    assert graphs == {"name": ["water", "salt", "benzene"], "smiles": smiles, "orig_id": [0, 2, 4]}
    assert {name: ids.tolist() for name, ids in dataset.splits.items()} == {"train": [0], "valid": [2], "test": [1]}
    assert (dataset.report["skipped"], dataset.report["label_columns"]) == (2, ["b", "a"])
    assert_same_as_smiles2graph(dataset, smiles)


@pytest.mark.parametrize(
    ("text", "flags", "label"),
    [
        ("y,smiles\n1,C\n0,[Na+]\n", "--smiles smiles", [1, 0]),
        ("smiles;a;b\nC;1;2\n[Na+];3;4\n", "--smiles smiles --label a --label b", [[1, 2], [3, 4]]),
        ('smiles,"a,b",c\nC,1,2\n[Na+],3,4\n', "--smiles smiles --label a,b", [1, 3]),
        ("smiles,kind\nC,gas\n[Na+],ion\n", "--smiles smiles --label kind", [0, 1]),
        ("C\t0.5\n[Na+]\t2\n", "--smiles 0 --label 1", [0.5, 2]),
        ("smiles\nC\n[Na+]\n", "--smiles smiles", None),
        ("C methane\n[Na+] sodium\n", "--smiles 0 --no-header", None),
    ],
)
def test_layouts(text, flags, label, file):
    graphs = graphs_of(gprep.open(invoke_json("import", file(text), *flags.split())["path"]))
    assert (graphs["smiles"], graphs.get("label")) == (["C", "[Na+]"], label)


def test_a_first_line_in_brackets_is_not_json(file):
    assert len(gprep.import_(file("[Na+].[Cl-]\nCCO\n"), smiles=0, header=False)) == 2


def test_parts_and_parquet(tmp_path):
    (tmp_path / "parts").mkdir()
    for number, smiles in enumerate([["C", "CC"], ["CCC", None]]):
        pq.write_table(pa.table({"smiles": smiles, "mass": [1.5, 2]}), tmp_path / f"parts/{number}.parquet")
    with pytest.warns(gprep.GprepWarning, match=r"1.parquet, row 1: '' is not a molecule"):
        dataset = gprep.import_(tmp_path / "parts", smiles="smiles", features="mass", skip_invalid=True)
    assert ([graph.num_nodes for graph in dataset], graphs_of(dataset)["feat"]) == ([1, 2, 3], [[1.5], [2], [1.5]])


def test_words_after_a_smiles_are_warned_of():
    with pytest.warns(gprep.GprepWarning, match="taken for a name in 1 row. First: .* row 1: 'CC O'"):
        assert [graph.num_nodes for graph in of(["CCO ", "CC O"])] == [3, 2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE, {"smiles": "smile"}, "Unknown column 'smile'"),
        (TABLE, {"smiles": "a"}, "column 'a' holds no text"),
        (TABLE, {"smiles": "smiles", "label": "a,name"}, "labels in column 'name' cannot be read"),
        (TABLE, {"smiles": "smiles", "label": "smiles"}, "`label` and `smiles` both choose"),
        (TABLE, {"smiles": "smiles", "src": "a"}, "`src` does not apply with `smiles`"),
        (TABLE, {"skip_invalid": True}, "Name their column with `smiles`"),
        ("smiles,y\n", {"smiles": "smiles"}, "has no molecules"),
        ("smiles,y\nxx,1\n", {"smiles": "smiles", "skip_invalid": True}, "has no molecules. .* line 2: 'xx'"),
        ("molecule\nc1ccccc1\n", {"smiles": 0}, "Pass `header=True` or `header=False`"),
    ],
)
def test_refusals(text, options, message, file):
    with pytest.raises(gprep.GprepError, match=message):
        gprep.import_(file(text), **options)


def test_rdkit_is_an_extra(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit", None)
    assert "gprep[rdkit]" in invoke("import", file(TABLE), "--smiles", "smiles", code=1).stderr


def test_a_result_is_reused_until_the_file_or_an_option_changes(file):
    path = file("smiles,a,b\nC,1,2\n")
    first = gprep.import_(path, smiles="smiles", label="a").path
    assert gprep.import_(path, smiles="smiles", label="a").path == first
    assert gprep.import_(path, smiles="smiles", label="b").path != first
    path.write_text("smiles,a,b\nCC,1,2\n")
    assert gprep.import_(path, smiles="smiles", label="a").num_nodes == 2


def test_a_node_table_may_have_several_labels_too(file):
    dataset = gprep.import_(file("src,dst\n0,1\n"), nodes=file("id,a,b\n1,1,0\n0,0,\n", "nodes.csv"), label=["a", "b"])
    np.testing.assert_array_equal(dataset[0].node["label"], [[0, np.nan], [1, 0]])


def test_the_shipped_recipe_feeds_training():
    dataset = gprep.run(Path(__file__).parents[3] / "configs/molecules.toml")
    assert [len(ids) for ids in dataset.splits.values()] == [6, 2, 2]
    batch = gprep.convert(next(iter(dataset.batches(6, split="train"))), "pyg")
    assert (batch.y.shape, batch.x.shape[1], batch.edge_attr.shape[1]) == ((6, 2), 9, 3)


@pytest.mark.filterwarnings("ignore:Left out", "ignore:.*left out column 'mol_id'")
@pytest.mark.parametrize("name", ["molesol", "molhiv"])
def test_real_molecules_equal_smiles2graph(name, real_data):
    path = real_data / f"ogb/ogbg_{name}/mapping/mol.csv.gz"
    with gzip.open(path, "rt") as stream:
        smiles = [row["smiles"] for row in csv.DictReader(stream)]
    dataset = gprep.import_(path, smiles="smiles", label=0, skip_invalid=True)
    graphs = graphs_of(dataset)
    assert_same_as_smiles2graph(dataset, [smiles[row] for row in graphs["orig_id"]])
    assert not any(Chem.MolFromSmiles(smiles[row]) for row in set(range(len(smiles))) - set(graphs["orig_id"]))
    labels = np.loadtxt(path.parents[1] / "raw/graph-label.csv.gz")
    np.testing.assert_allclose(graphs["label"], labels[graphs["orig_id"]])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("CCO ethanol\nCC(=O)O acetic acid\n", ["ethanol", "acetic acid"]),
        ("CCO ethyl alcohol\nCC(=O)O\n", ["ethyl alcohol", ""]),
        ("CCO ethanol\nCC(=O)O 1,2-acid; glacial\n", ["ethanol", "1,2-acid; glacial"]),
        ("CCO\tethanol\nCC(=O)O\tacetic acid\n", ["ethanol", "acetic acid"]),
    ],
)
def test_a_name_in_a_smi_file_takes_the_rest_of_its_line(file, text, names):
    dataset = gprep.import_(file(text, "m.smi"))
    assert [(graph.num_nodes, graph.graph["column_1"]) for graph in dataset] == list(zip([3, 4], names, strict=True))
    dataset = gprep.import_(file(f"smiles{text[3]}name\n{text}", "m.smi"), smiles="smiles")
    assert [graph.graph["name"] for graph in dataset] == names


def test_another_release_of_rdkit_makes_another_result(file, monkeypatch):
    first = gprep.import_(path := file("smiles\nCCO\n"), smiles="smiles")
    monkeypatch.setattr("rdkit.__version__", "2020.03.1")
    assert gprep.import_(path, smiles="smiles").report["rdkit"] == "2020.03.1" != first.report["rdkit"]
