"""Lines of a source and its destinations."""

import networkx as nx
import pytest

import gprep

LISTS = "0 1 2 3\n1 2\n\n2 0 1\n3 0 1 2 4 5\n7\n"
EDGES = [[0, 0, 0, 1, 2, 2, 3, 3, 3, 3, 3], [1, 2, 3, 2, 0, 1, 0, 1, 2, 4, 5]]


@pytest.mark.parametrize(
    "text",
    [
        LISTS,
        LISTS.replace(" ", "\t"),
        LISTS.replace(" ", ","),
        LISTS.replace("\n", " \r\n"),
        "\ufeff# From a survey\n" + LISTS.rstrip(),
        "0: 1, 2, 3\n1: 2\n2: 0, 1\n3: 0, 1, 2, 4, 5\n7:\n",
        '"0",1,2,3,,\n1,2,,,,\n2,0,1,,,\n3,0,1,2,4,5\n7,,,,,\n',
    ],
)
def test_as_people_write_them(read, small_blocks, text):
    graph = read(text, adjacency=True)
    assert (graph.edge_index.tolist(), graph.num_nodes) == (EDGES, 8)


def test_a_header_is_skipped(read):
    with pytest.warns(gprep.GprepWarning, match="line 1 for a title"):
        assert read("user items\n" + LISTS, adjacency=True).edge_index.tolist() == EDGES


@pytest.mark.parametrize("names", [str, "né{}".format, "{:03}".format])
def test_against_networkx(tmp_path, small_blocks, names):
    source = nx.relabel_nodes(nx.gnp_random_graph(60, 0.03, seed=1, directed=True), names)
    nx.write_adjlist(source, tmp_path / "graph.adjlist")
    graph = gprep.import_(tmp_path / "graph.adjlist", adjacency=True, relabel=True)[0]
    ids = list(map(str, graph.node["orig_id"][:]))
    assert sorted(ids) == sorted(source)
    assert [(ids[src], ids[dst]) for src, dst in graph.edge_index.T] == list(source.edges)


def test_names_with_spaces(read):
    graph = read("New York,Oslo,Rome\nOslo,Rome\n", adjacency=True)
    assert graph.node["orig_id"][:].tolist() == ["New York", "Oslo", "Rome"]
    assert graph.edge_index.tolist() == [[0, 0, 1], [1, 2, 2]]


def test_a_folder_of_lightgcn(tmp_path):
    (folder := tmp_path / "gowalla").mkdir()
    (folder / "train.txt").write_text("0 0 1\n1 1 2 3\n")
    (folder / "test.txt").write_text("0 2\n1 \n2\n")
    (folder / "user_list.txt").write_text("org_id remap_id\n17 0\n23 1\n42 2\n")
    with pytest.warns(gprep.GprepWarning, match="left out .*user_list"):
        dataset = gprep.import_(folder, adjacency=True, src_type="user", dst_type="item")
    assert (dataset[0]["user"].num_nodes, dataset[0]["item"].num_nodes, dataset.num_edges) == (3, 4, 5)
    assert [dataset.splits["test"][end].tolist() for end in ("head", "tail")] == [[0], [2]]


@pytest.mark.parametrize(
    "text", [LISTS, "".join(f"{n} {' '.join('1' * (n + 1))}\n" for n in range(30)), "0 1 2 3 4 5\n1 2 3 4 5 6\n"]
)
def test_the_refusal_names_the_option(read, text):
    with pytest.raises(gprep.DataError, match="adjacency"):
        read(text)


@pytest.mark.parametrize("line", ["4 5 x", "4 -1", "4 5.5"])
def test_a_bad_id_is_named_with_its_line(read, small_blocks, line):
    with pytest.raises(gprep.DataError, match="line 61: "):
        read(LISTS * 10 + line + "\n" + LISTS, adjacency=True)
