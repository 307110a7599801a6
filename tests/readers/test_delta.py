"""Tables with a log, whose files hold more than their current rows."""

import sys

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gprep
from gprep import DataError, GprepError
from tests.support.files import lists, pairs

EDGES = pa.table({"src": [0, 1], "dst": [1, 2], "day": ["a", "b"]})


@pytest.mark.parametrize(
    "options", [{}, {"partition_by": ["day"]}, {"configuration": {"delta.enableDeletionVectors": "true"}}]
)
def test_deleted_rows_stay_deleted(tmp_path, options):
    deltalake.write_deltalake(path := tmp_path / "lake" / "edges", EDGES, **options)
    before = gprep.import_(path)
    assert (before.num_edges, gprep.import_(path).path) == (2, before.path)
    deltalake.DeltaTable(path).delete("src = 1")
    for given in (path, path.parent, f"{path.parent}/*"):
        graph = gprep.import_(given)[0]
        assert (pairs(graph), lists(graph.edge)) == ([(0, 1)], {"day": ["a"]})


def test_overwritten_nodes_and_a_new_column(tmp_path, file):
    deltalake.write_deltalake(path := tmp_path / "nodes", pa.table({"id": [0, 1], "x": [9, 9]}))
    deltalake.write_deltalake(path, pa.table({"id": [0], "x": [1]}), mode="overwrite")
    deltalake.write_deltalake(path, pa.table({"id": [1], "x": [2], "name": ["bo"]}), mode="append", schema_mode="merge")
    assert lists(gprep.import_(file("0,1\n"), nodes=path)[0].node) == {"feat": [[1], [2]], "name": ["", "bo"]}


def test_the_rows_come_in_the_same_order_every_time(tmp_path):
    for node in range(6):
        rows = pa.table({"src": [node] * 2, "dst": [0, 1], "day": ["a", "b"]})
        deltalake.write_deltalake(tmp_path / "t", rows, mode="append", partition_by=["day"])
    assert len({tuple(pairs(gprep.import_(tmp_path / "t", force=True)[0])) for _ in range(4)}) == 1


def test_the_files_of_a_delta_table_are_not_read_by_themselves(tmp_path):
    deltalake.write_deltalake(path := tmp_path / "t", EDGES, partition_by=["day"])
    for given in (f"{path}/*/*.parquet", path / "day=a", list(path.glob("*/*.parquet"))):
        with pytest.raises(DataError, match=r"is a Delta table.*Give that folder itself"):
            gprep.import_(given)


def test_a_damaged_log_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    deltalake.write_deltalake(path := tmp_path / "t", EDGES)
    next(path.glob("*.parquet")).unlink()
    with pytest.raises(DataError, match=r"The Delta table .* cannot be read"):
        gprep.import_(path)
    next(path.glob("_delta_log/*.json")).write_text("{")
    with pytest.raises(DataError, match=r"The Delta table .* cannot be read"):
        gprep.import_(path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(GprepError, match=r"gprep\[delta\]"):
        gprep.import_(path)


@pytest.mark.parametrize(
    ("name", "log"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_iceberg_and_hudi_are_refused_by_name(tmp_path, name, log):
    for file in (tmp_path / "t" / log, data := tmp_path / "t" / "data" / "0.parquet"):
        file.parent.mkdir(parents=True)
        file.write_text("{}")
    pq.write_table(EDGES, data)
    for given in (tmp_path / "t", data.parent, f"{tmp_path}/t/**/*.parquet"):
        with pytest.raises(DataError, match=f"is an? {name} table"):
            gprep.import_(given)
