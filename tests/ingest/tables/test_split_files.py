"""Files that are named after their split."""

import pytest

import gprep
from gprep import DataError, GprepWarning
from tests.support.files import lists, pairs

ROWS = {"train": "0,1\n1,2\n", "valid": "2,3\n", "test": "3,0\n"}
LINKS = {"train": [[0, 1], [1, 2]], "valid": [[2, 3]], "test": [[3, 0]]}


@pytest.fixture
def folder(tmp_path):
    def save(pattern, more=(), header="src,dst\n", rows=ROWS):
        files = {pattern.format(name, Name=name.title()): header + text for name, text in rows.items()} | dict(more)
        for name, text in files.items():
            (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return tmp_path / "data"

    return save


def links(dataset):
    return {name: lists(split)["edge"] for name, split in dataset.splits.items()}


@pytest.mark.parametrize(
    "pattern",
    [
        *("{}.csv", "{}_edges.csv", "edges_{}.csv", "x.{}.inter", "{}2id.txt", "edges{Name}.tsv", "ml-100k.{}"),
        *("{}-00000-of-00001.csv", "{}/part-0.csv", "edges_{}/2024/part-0.csv", "set={}/part-0.csv"),
        *("{}set.csv", "split={}/day=1/x.csv", "fold1/{}.csv"),
    ],
)
def test_held_out_links_stay_out_of_the_graph(folder, pattern):
    path = folder(pattern)
    for given in (path, f"{path}/*", sorted(file for file in path.rglob("*") if file.is_file())):
        dataset = gprep.import_(given)
        assert (pairs(dataset[0]), links(dataset)) == ([(0, 1), (1, 2)], LINKS)


def test_a_table_of_another_kind_is_left_out(folder):
    with pytest.warns(GprepWarning, match="left out .*entities.csv"):
        assert links(gprep.import_(folder("{}_edges.csv", {"entities.csv": "id,name\n0,ann\n"}))) == LINKS


@pytest.mark.parametrize("other", ["more.csv", "test_edges_neg.csv", "train_test_edges.csv"])
def test_more_edges_beside_the_splits_are_refused(folder, other):
    path = folder("{}_edges.csv", {other: "src,dst\n3,1\n"})
    with pytest.raises(DataError, match=f'not clear what .*{other} is.*`split={{"test": "FILE"}}`.*`drop="split"`'):
        gprep.import_(path)
    whole = gprep.import_(path, drop="split")
    assert (whole.num_edges, lists(whole[0].edge), dict(whole.splits)) == (5, {}, {})


@pytest.mark.parametrize(
    "names",
    [
        ("train/edges", "test/edges", "test/neg_edges"),
        ("train/pos", "train/neg", "test/pos", "test/neg"),
        ("train", "test_1_pos", "test_1_neg"),
        ("fold_1_train", "fold_1_test", "fold_2_train", "fold_2_test"),
    ],
)
def test_negatives_and_other_folds_are_not_taken_for_parts(folder, names):
    with pytest.raises(DataError, match="it is not clear what"):
        gprep.import_(folder("{}.csv", rows=dict.fromkeys(names, "0,1\n")))


def test_the_parts_that_spark_writes_for_each_split(folder):
    part = "{}/part-0000{}-1de46243-{}-4650-a981-e3e32447927e-c000.csv"
    rows = {part.format(*names): "0,1\n" for names in (("train", 0, "3f5b"), ("train", 1, "abcd"), ("test", 0, "0a1b"))}
    assert links(gprep.import_(folder("{}", rows=rows))) == {"train": [[0, 1]] * 2, "test": [[0, 1]]}


def test_files_that_begin_with_their_number_of_rows(folder):
    rows = {name: f"{len(text.split())}\n{text}" for name, text in ROWS.items()}
    assert links(gprep.import_(folder("{}2id.txt", header="", rows=rows))) == LINKS


def test_held_out_links_without_a_training_file_are_refused(folder):
    path = folder("{}.csv", {"edges.csv": "src,dst\n0,1\n"}, rows={"test": "1,2\n"})
    with pytest.raises(DataError, match=r"test.csv is named like held-out links, but .* what .*edges.csv is"):
        gprep.import_(path)
    assert pairs(gprep.import_(path / "edges.csv", split={"test": path / "test.csv"})[0]) == [(0, 1)]


@pytest.mark.parametrize(
    "names", [("test_data_1", "test_data_2"), ("train_routes", "bus_routes"), ("latest", "contest")]
)
def test_other_names_are_parts_of_one_table(folder, names):
    assert gprep.import_(folder("{}.csv", rows=dict.fromkeys(names, "0,1\n"))).num_edges == 2


def test_node_tables_named_after_splits(folder, file):
    path = folder("{}_nodes.csv", header="id,x\n", rows={"train": "1,5\n2,6\n", "test": "0,7\n"})
    assert lists(gprep.import_(file("0,1\n"), nodes=path).splits) == {"train": [1, 2], "test": [0]}


def test_a_column_of_splits_may_have_other_names_too(file):
    dataset = gprep.import_(file("src,dst,split\n0,1,train\n1,2,test\n2,0,ood\n"))
    assert (pairs(dataset[0]), list(dataset.splits)) == ([(0, 1)], ["train", "test", "ood"])
