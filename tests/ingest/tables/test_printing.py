"""`--print-spec`."""

import tomllib
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import gprep
from gprep.dataset.dataset import snapshot_of
from tests.support.cli import invoke, invoke_json

SHOP = Path(__file__).parents[3] / "configs" / "shop.toml"
FILES = {
    "e.csv": "weight,to,from,time,rel,split\n1,a,b,2024-01-01,x,train\n2,b,c,2024-01-02,y,test\n",
    "odd.csv": 'src;dst;time;split;"a\\""\x9b"\n0;1;noon;left;1\n1;2;dusk;right;2\n',
    "bare.txt": "0 1 5\n1 2 6\n",
    "n.csv": "age,node,y,zip\n30,a,1,5\n40,b,0,6\n50,c,1,7\n",
    "neo.csv": ":START_ID(User),:END_ID(Item)\n1,1\n",
    "gephi.csv": "Id,Label\n0,Ada\n1,Bo\n2,Cy\n",
    "bonds.csv": "mol,src,dst\nm,0,1\nn,0,2\n",
    "mols.csv": "mol,size,label\nn,1,0\nm,2,1\n",
    "parts/train.csv": "src,dst\n0,1\n",
    "parts/test.csv": "src,dst\n1,2\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    Path("elsewhere").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    np.save("x.npy", np.arange(6.0).reshape(3, 2))
    np.savez("g.npz", edges=[[0, 1], [1, 2], [2, 0]], x=np.eye(3), other=np.arange(3))


def content(path):
    manifest = snapshot_of(gprep.open(path)).manifest
    return manifest.nodes, manifest.edges, manifest.graph, manifest.splits


@pytest.mark.parametrize(
    "words",
    [
        "e.csv --nodes n.csv --drop zip",
        "e.csv --src-type a --dst-type b --reverse back --categories weight",
        "odd.csv --drop 4",
        "odd.csv --relabel",
        "bare.txt --node-attr feat=x.npy",
        "bare.txt --time 2 --time-unit s --num-nodes 9",
        "g.npz --node-attr age=other",
        "neo.csv",
        "bare.txt --nodes gephi.csv",
        "bonds.csv --graph-id mol --graphs mols.csv",
        "parts",
        "parts/train.csv --split valid=parts/test.csv",
        str(SHOP),
    ],
)
def test_the_spec_imports_to_the_same_dataset(words, root):
    Path("elsewhere/spec.toml").write_text(invoke("import", *words.split(), "--print-spec").stdout)
    assert not list(root.glob("*/import-*"))
    direct, by_spec = (invoke_json("import", *given)["path"] for given in (words.split(), ["elsewhere/spec.toml"]))
    assert content(direct) == content(by_spec)


def test_it_says_what_was_inferred():
    text = invoke_json("import", "e.csv", "--nodes", "n.csv", "--print-spec")["spec"]
    spec, here = tomllib.loads(text), Path.cwd()
    assert spec["nodes"] == {"node": {"path": str(here / "n.csv"), "id": "node", "label": "y"}}
    roles = {"src": "from", "dst": "to", "time": "time", "relation": "rel", "split_column": "split"}
    assert spec["edges"] == [{"path": str(here / "e.csv"), **roles}]
    assert '# features = ["age", "zip"]' in text


def test_molecules_get_a_recipe():
    Path("m.csv").write_text("smiles,y\nCCO,1\n")
    Path("elsewhere/r.toml").write_text(invoke("import", "m.csv", "--smiles", "smiles", "--print-spec").stdout)
    assert gprep.run("elsewhere/r.toml").num_nodes == 3


def test_graphml_gets_a_recipe():
    nx.write_graphml(nx.path_graph(3), "g.graphml")
    Path("elsewhere/r.toml").write_text(invoke("import", "g.graphml", "--print-spec").stdout)
    assert content(gprep.run("elsewhere/r.toml")) == content(gprep.import_("g.graphml"))
