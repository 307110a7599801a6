"""What is declared of an edge type is set by its source, and kept by whatever stores the edges again."""

from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

import gprep
from gprep.dataset.dataset import snapshot_of
from gprep.format.graph_writer import Declarations
from gprep.format.manifest_io import write_manifest
from tests.support import archives

V2 = Path(__file__).parents[1] / "compatibility" / "v2"
EDGE, BUYS, BOUGHT = ("node", "to", "node"), ("user", "buys", "item"), ("item", "rev_buys", "user")
KNOWS = ("user", "knows", "user")
ALL = {
    BUYS: Declarations(keys=("day",), reverse="rev_buys"),
    BOUGHT: Declarations(reverse="buys"),
    KNOWS: Declarations(undirected=True, static=True),
}


def declared(dataset):
    return {edges.type: Declarations.of(edges) for edges in snapshot_of(dataset).manifest.edges}


def shop(bought=((2, 0), (0, 1))):
    edges = {BUYS: [[0, 1], [2, 0]], BOUGHT: np.array(bought), KNOWS: [[0, 1], [1, 0]]}
    return gprep.Graph({"user": 2, "item": 3}, edges, edge={BUYS: {"day": [1, 2]}})


def with_all_declared(folder, graphs):
    manifest = snapshot_of(gprep.write(graphs, folder)).manifest
    edges = tuple(structs.replace(edges, **structs.asdict(ALL[edges.type])) for edges in manifest.edges)
    (folder / "manifest.json").unlink()
    write_manifest(folder, structs.replace(manifest, edges=edges))
    return gprep.open(folder)


@pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")
@pytest.mark.parametrize(("name", "undirected"), [("ogbn-products", True), ("ogbn-arxiv", False)])
def test_ogb_edges_are_undirected_if_their_inverses_are_added(tmp_path, name, undirected):
    files = {"raw/edge.csv.gz": "0,1\n", "raw/num-node-list.csv.gz": "2\n", "raw/num-edge-list.csv.gz": "1\n"}
    archives.write_tree(tmp_path / "mirror" / name.replace("-", "_"), files)
    assert declared(gprep.fetch(name, mirror=tmp_path / "mirror")) == {EDGE: Declarations(undirected=undirected)}


def test_bonds_are_undirected(file):
    assert declared(gprep.import_(file("smiles\nCCO\nC\n"), smiles="smiles")) == {EDGE: Declarations(undirected=True)}


@pytest.mark.parametrize(("name", "undirected"), [("inverse", True), ("molecules", True), ("parts", False)])
def test_stored_data_of_version_2_is_declared_likewise(name, undirected):
    assert declared(gprep.open(V2 / name))[EDGE].undirected == undirected


def test_an_imported_type_and_its_reverse_name_each_other_after_append_too(file):
    types = {"src_type": "user", "dst_type": "item", "edge_type": "buys"}
    dataset = gprep.import_(file("src,dst\na,x\nb,y\n"), reverse="rev_buys", **types)
    expected = {BUYS: Declarations(reverse="rev_buys"), BOUGHT: Declarations(reverse="buys")}
    assert declared(dataset) == declared(gprep.append(dataset, file("src,dst\nc,x\n"))) == expected


def test_a_reverse_that_append_adds_lacks_the_old_edges_and_is_not_declared(file):
    dataset = gprep.import_(file("src,dst\na,x\n"), src_type="user", dst_type="item", edge_type="buys")
    appended = gprep.append(dataset, file("src,dst\nc,x\n"), reverse="rev_buys")
    assert declared(appended) == {BUYS: Declarations(), BOUGHT: Declarations()}


def test_write_declares_a_rev_type_only_if_it_mirrors_the_other_in_every_graph(tmp_path):
    mirrored = declared(gprep.write([shop(), shop()], tmp_path / "mirrored"))
    assert [mirrored[name].reverse for name in (BUYS, BOUGHT, KNOWS)] == ["rev_buys", "buys", None]
    other = declared(gprep.write([shop(), shop(((2, 1), (0, 1)))], tmp_path / "other"))
    assert not any(declarations.reverse for declarations in other.values())


@pytest.mark.parametrize("count", [1, 2])
def test_write_and_export_keep_every_declaration(tmp_path, count):
    dataset = with_all_declared(tmp_path / "graph", [shop(((2, 1), (0, 1)))] * count)
    assert declared(gprep.write(dataset, tmp_path / "copy")) == ALL
    assert declared(gprep.import_(gprep.export(dataset, "parquet"))) == ALL


def test_append_keeps_every_declaration(tmp_path, file):
    dataset, purchases = with_all_declared(tmp_path / "graph", shop()), file("src,dst,day\n1,1,3\n")
    assert declared(gprep.append(dataset, file("src,dst\n0,2\n2,0\n"), edge_type="knows")) == ALL
    both = gprep.append(dataset, purchases, edge_type="buys")
    assert (declared(both), both[0][BOUGHT].edge_index[:, -1].tolist()) == (ALL, [1, 1])
