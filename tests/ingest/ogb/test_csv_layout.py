import gzip
import zipfile

import numpy as np
import pytest

import gprep
from tests.support.archives import plain, write_tree, zip_tree
from tests.support.cli import invoke
from tests.support.datasets import edge_list, tiny_blocks

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
CUT = gzip.compress(b"0,1\n" * 5000, mtime=0)[:-20]


def read(tmp_path, files, **options):
    return gprep.import_(write_tree(tmp_path / "graph", files), force=True, **options)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (plain("0,1\n-1,2\n"), "raw/edge.csv.gz, line 2: node -1 does not exist"),
        (plain("0,1\n1,2\n1.7,2\n"), "raw/edge.csv.gz, line 3: 1.7 is not an id"),
        (plain("0,3\n"), "raw/edge.csv.gz, line 1: node 3 does not exist; the graph has 3 nodes (ids 0 to 2)."),
        (plain("0,1\n0,2\n", [3, 2], [1, 1]), "line 2: node 2 does not exist; graph 1 has 2 nodes"),
        (plain("0,1\n4294967297,1\n"), "line 2: node 4294967297 does not exist"),
        (plain("0,1\n99999999999999999999,1\n"), "raw/edge.csv.gz, line 2"),
        (plain("0,1\n0x1,1\n"), "raw/edge.csv.gz, line 2: '0x1,1' holds something that is not a number"),
        (plain("0,1\n\n\n1,\n", count=2), "raw/edge.csv.gz, line 4: an empty cell"),
        (plain("0,1\n1,2,0\n"), "raw/edge.csv.gz, line 2: '1,2,0' has 3 values; expected 2"),
        (plain("0,1\n1\n"), "raw/edge.csv.gz, line 2: '1' has 1 value; expected 2"),
        (plain("src,dst\n1,2\n"), "raw/edge.csv.gz, line 1: 'src,dst' holds something"),
        (plain(count=3), "raw/edge.csv.gz, line 3: it ends after 2 rows, but raw/num-edge-list.csv.gz has 3"),
        (plain(count=1), "raw/edge.csv.gz, line 2: there are more rows than the 1 in"),
        (plain(nodes=-3), "raw/num-node-list.csv.gz, line 1: the count is -3"),
        (plain(nodes=2**40), "raw/num-node-list.csv.gz, line 1: the count is"),
        (plain(nodes=[3, 3]), "raw/num-edge-list.csv.gz, line 2: it ends after 1 rows"),
        (plain(node_feat="1,2\n3\n5,6\n"), "raw/node-feat.csv.gz, line 2: '3' has 1 value; expected 2"),
        (plain(node_feat="1,2\n3,4\n"), "raw/node-feat.csv.gz, line 3: it ends after 2 rows"),
        (plain(CUT, count=5000), "the file is truncated"),
        (plain(LFS, count=2), "raw/edge.csv.gz, line 1: the file is a Git LFS pointer"),
        (plain(b"0,1\n", count=1), "raw/edge.csv.gz, line 1: the file is not compressed"),
        (plain() | {"split/a/train.csv.gz": [0, 3]}, "split/a/train.csv.gz, line 2: node 3 does not exist"),
        ({"raw/edge.csv.gz": "0,1\n"}, "has no raw/num-node-list.csv.gz"),
    ],
)
def test_bad_files_are_named_and_nothing_is_published(files, message, tmp_path, root):
    result = invoke("import", write_tree(tmp_path / "graph", files), code=1)
    assert message in result.stderr
    assert (result.stdout, [path for path in root.glob("[!.]*/**/*") if path.is_file()]) == ("", [])


def test_line_numbers_count_through_blocks(tmp_path):
    with tiny_blocks(), pytest.raises(gprep.DataError, match="line 701: '0;1'"):
        read(tmp_path, plain("0,1\n" * 700 + "0;1\n" + "0,1\n" * 50))


@pytest.mark.parametrize("empty", ["", b""])
def test_an_empty_edge_file_is_a_graph(empty, tmp_path):
    graph = gprep.prepare(read(tmp_path, plain(empty, count=0)))[0]
    assert (graph.num_nodes, graph.edge_index.shape, graph.edge_index.dtype.kind) == (3, (2, 0), "i")


def test_a_late_float_makes_the_whole_file_float(tmp_path):
    feat = read(tmp_path, plain(nodes=300_001, node_feat="1,16777217\n" * 300_000 + "2,0.5\n"))[0].node["feat"]
    assert feat.dtype == np.float32
    assert feat[[0, 300_000]].tolist() == [[1, 16777216], [2, 0.5]]


def test_large_integers_never_pass_through_floats(tmp_path):
    values = [2**63 - 1, -(2**63), 2**53 + 1]
    assert read(tmp_path, plain(node_feat=values))[0].node["feat"][:, 0].tolist() == values


@pytest.mark.parametrize("text", ["1\n\n0\n", '1\n""\n0\n', "1\nnan\n0", "1\r\n\r\n0\r\n\r\n"])
def test_a_blank_line_among_labels_is_a_missing_label(text, tmp_path):
    dataset = read(tmp_path, plain(node_label=text))
    np.testing.assert_array_equal(dataset[0].node["label"][:, 0], [1, np.nan, 0], strict=True)
    assert gprep.validate(dataset).report["nan_labels"] == 1


@pytest.mark.parametrize(
    "text",
    ["0,1\r\n1,2\r\n", "0,1\n1,2", "\ufeff0,1\n1,2\n", "0, 1\n1, 2\n\n\n", '"0","1"\n"1","2"\n', "0.0,1.0\n1e0,2\n"],
)
def test_edges_as_people_save_them(text, tmp_path):
    assert edge_list(read(tmp_path, plain(text, count=2))[0]) == [(0, 1), (1, 2)]


def test_a_comma_at_the_end_of_every_line_is_mentioned(tmp_path):
    with pytest.warns(gprep.GprepWarning, match="node-feat.csv.gz has no values"):
        assert read(tmp_path, plain(node_feat="1,2,\n3,4,\n5,6,\n"))[0].node["feat"].shape == (3, 3)


def test_an_early_ogbn_proteins_has_its_species(tmp_path):
    dataset = read(
        tmp_path,
        plain(edge_feat=[0.5, 0.25], species=[7, 7, 9]) | {"split/species/train.csv.gz": [0]},
        name="ogbn-proteins",
    )
    assert dataset[0].node["species"][:, 0].tolist() == [7, 7, 9]
    assert edge_list(dataset[0], "feat") == [(0, 1, 0.5), (1, 0, 0.5), (1, 2, 0.25), (2, 1, 0.25)]


def test_a_typed_graph_keeps_the_edge_features_that_ogb_drops(tmp_path):
    files = {"raw/num-node-dict.csv.gz": "a,b\n2,1\n", "raw/triplet-type-list.csv.gz": "a,r,b\n"}
    for name, rows in {"edge": "1,0\n0,0\n", "num-edge-list": "2\n", "edge-feat": "5\n6\n"}.items():
        files[f"raw/relations/a___r___b/{name}.csv.gz"] = rows
    assert edge_list(read(tmp_path, files)[0]["a", "r", "b"], "feat") == [(1, 0, 5), (0, 0, 6)]


@pytest.mark.parametrize("member", ["../outside", "/outside", "graph/mapping/../../../outside", "..\\outside"])
def test_a_member_cannot_leave_its_folder(member, tmp_path):
    archive = zip_tree(write_tree(tmp_path / "graph", plain()), tmp_path / "graph.zip")
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr(member, "text")
    with pytest.raises(gprep.DataError, match="outside its folder"):
        gprep.import_(archive)
    assert not list(tmp_path.rglob("outside"))


@pytest.mark.parametrize("files", [{"mapping/big": bytes(1 << 22)}, plain("\n" * (1 << 22), count=0)])
def test_a_file_that_expands_past_the_limit_is_refused(files, tmp_path, monkeypatch):
    monkeypatch.setattr("gprep.ingest.ogb.tree.ALWAYS_ALLOWED", 1 << 20)
    with pytest.raises(gprep.DataError, match=r"expands past 1\.0 MiB"):
        gprep.import_(zip_tree(write_tree(tmp_path / "graph", plain() | files), tmp_path / "graph.zip"))


def test_a_changed_file_is_read_again(tmp_path):
    folder = write_tree(tmp_path / "graph", plain())
    first = gprep.import_(folder)
    assert gprep.import_(folder).path == first.path
    write_tree(folder, plain("2,0\n"))
    assert edge_list(gprep.import_(folder)[0]) == [(2, 0)]


def test_linked_folders_are_read_and_a_broken_link_is_named(tmp_path):
    folder = write_tree(tmp_path / "graph", plain() | {"split/other/train.csv.gz": [0]})
    (folder / "split/linked").symlink_to(write_tree(tmp_path / "elsewhere", {"train.csv.gz": [2]}))
    assert gprep.import_(folder).split_schemes["linked"]["train"].tolist() == [2]
    (folder / "raw/node-feat.csv.gz").symlink_to("gone")
    with pytest.raises(gprep.DataError, match="is a link to gone"):
        gprep.import_(folder)


@pytest.mark.parametrize("name", ["raw/node-feat.csv", "raw/node-year.csv.gz", "split/train.csv.gz"])
def test_a_file_that_is_left_out_is_mentioned(name, tmp_path):
    with pytest.warns(gprep.GprepWarning, match=f"no place for {name},"):
        read(tmp_path, plain() | {name: "0\n"})


def test_a_missing_default_split_is_mentioned(tmp_path):
    with pytest.warns(gprep.GprepWarning, match="split/target/, but lacks it; its default is 'other'"):
        read(tmp_path, plain() | {"split/other/train.csv.gz": [0]}, name="ogbl-ddi")
