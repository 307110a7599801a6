"""Folders, globs and several files as one table."""

import gzip

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import gprep
from gprep import DataError, GprepWarning, UsageError
from tests.support.cli import invoke_json
from tests.support.files import lists, named_pairs, pairs


@pytest.fixture
def folder(tmp_path):
    def save(files):
        for name, content in files.items():
            (path := tmp_path / "events" / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):
                pq.write_table(pa.table(content), path)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "events"

    return save


def test_a_folder_as_spark_writes_it(folder):
    none = pa.array([], pa.int64())
    path = folder(
        {
            "part-10.parquet": {"dst": [0], "src": pa.array([2], pa.int32()), "w": [0.5]},
            "part-2.parquet": {"src": [0, 1], "dst": [1, 2], "w": [1, 2]},
            "part-1.parquet": {"src": none, "dst": none, "w": none},
            "part-0.parquet": b"",
            "_SUCCESS": b"",
            ".part-2.parquet.crc": b"crc\0",
            "_temporary/0/part-3.parquet": {"src": [9], "dst": [9], "w": [9]},
            "README.md": "About",
        }
    )
    for given in (path, f"{path}/*.parquet", f"{path}/*", [path / "part-2.parquet", path / "part-10.parquet"]):
        dataset = gprep.import_(given)
        assert (dataset.name, pairs(dataset[0])) == ("events", [(0, 1), (1, 2), (2, 0)])
        assert lists(dataset[0].edge) == {"w": [1, 2, 0.5]}
    for command in ("import", "prepare", "validate"):
        assert invoke_json(command, path)["num_edges"] == invoke_json(command, f"{path}/part-*")["num_edges"] == 3
    assert invoke_json("prepare", *path.glob("part-*"))["num_edges"] == 3


def test_partitions_are_columns(tmp_path):
    rows = {
        "src": ["a", "b"],
        "dst": ["b", "a"],
        "day": ["1970-01-02", "1970-01-03"],
        "shop": ["a/b", None],
        "n": [7, 8],
    }
    pyarrow.dataset.write_dataset(
        pa.table(rows), tmp_path / "e", format="parquet", partitioning=["day", "shop", "n"], partitioning_flavor="hive"
    )
    graph = gprep.import_(tmp_path / "e", time="day")[0]
    assert named_pairs(graph) == [("a", "b"), ("b", "a")]
    assert lists(graph.edge) == {"shop": ["a/b", ""], "n": [7, 8], "time": [86_400_000_000, 172_800_000_000]}


def test_text_parts_may_differ_in_dialect_and_in_what_their_ids_look_like(folder):
    files = {"a.csv": "giver,taker,w\n1,2,0.5\n", "b.csv.gz": gzip.compress(b"taker;giver;w\nann;07;1,5\n")}
    graph = gprep.import_(folder(files | {"c.csv": "giver,taker,w\n", "d.csv.gz": gzip.compress(b"")}), src=0, dst=1)[0]
    assert (named_pairs(graph), lists(graph.edge)) == ([("1", "2"), ("07", "ann")], {"w": [0.5, 1.5]})


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"src": [0], "dst": [1]}, r"b.parquet lacks the column 'w', which .*a.parquet has"),
        ({"src": [0], "dst": [1], "w": [1], "x": [1]}, "b.parquet has a column 'x' more than"),
        (
            {"src": [0], "dst": [1], "w": ["1"]},
            r"b.parquet: column 'w' holds text, but in .*a.parquet it holds integers",
        ),
        ({"src": [0, None], "dst": [1, 1], "w": [1, 1]}, "b.parquet, row 1: the id in column 'src' is missing"),
    ],
)
def test_a_part_that_disagrees_is_named(folder, second, message):
    with pytest.raises(DataError, match=message):
        gprep.import_(folder({"a.parquet": {"src": [0], "dst": [1], "w": [1]}, "b.parquet": second}))


def test_a_folder_is_reused_until_a_part_comes(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = folder({"a.csv": "0,1\n"})
    assert gprep.import_(path).path == gprep.import_(path).path
    folder({"b.csv": "1,2\n"})
    assert gprep.prepare("events").num_edges == gprep.import_(path).num_edges == 2
    with pytest.raises(DataError, match="No file matches"):
        gprep.import_(f"{path}/*.tsv")


def test_repeated_node_tables_are_parts_of_one(folder):
    path = folder(
        {"e.csv": "src,dst\na,b\n", "a.csv": "id,x\nb,1\n", "b.csv": "id,x\na,2\n", "c.csv": "id,x\nc,1\nb,3\n"}
    )
    result = invoke_json("import", path / "e.csv", "--nodes", path / "a.csv", "--nodes", path / "b.csv")
    assert lists(gprep.open(result["path"])[0].node) == {"orig_id": ["b", "a"], "feat": [[1], [2]]}
    with pytest.raises(DataError, match=r"c.csv, line 3: node 'b' is already in line 2 of .*a.csv"):
        gprep.import_(path / "e.csv", nodes=f"{path}/[abc].csv")


def test_a_large_row_group_is_read_in_pieces(folder):
    path = folder({"e.parquet": {"src": range(500_000), "dst": [0] * 500_000}})
    assert gprep.import_(path, memory="384MiB", threads=2)[0].edge_index[0].tolist() == list(range(500_000))


def test_an_encoding_is_named(read):
    text = "src,dst\ncafé,Zoë\n"
    with pytest.raises(DataError, match='`encoding="cp1252"`'):
        read(text.encode("cp1252"))
    assert named_pairs(read(gzip.compress(text.encode("cp1252")), encoding="cp1252")) == [("café", "Zoë")]
    with pytest.raises(DataError, match="cannot be read"):
        read(text.encode(), encoding="ascii")
    with pytest.raises(UsageError, match="name a codec"):
        read(text, encoding="base64")


def test_the_manifest_has_no_absolute_path(folder, tmp_path):
    path = folder({"e/a.csv": "Title\nsrc,dst,x\n0,1,\n", "e/b.csv": "src,dst,x\n1,0,\n", "n.csv": "id,x\n0,\n1,2\n"})
    with pytest.warns(GprepWarning):
        dataset = gprep.attach(gprep.import_(path / "e", nodes=path / "n.csv"), nodes=path / "n.csv")
        dataset = gprep.append(dataset, f"{path}/e/*.csv")
    manifest = (dataset.path / "manifest.json").read_text()
    assert "e/a.csv: took line 1 for a title" in manifest and tmp_path.name not in manifest
