"""A category's names are an array of their own, which every copy of the attribute shares."""

import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import gprep
from gprep.dataset.dataset import snapshot_of
from gprep.errors import DamagedError, DataError
from gprep.export import parquet
from gprep.storage.pull import rank_files

V2 = Path(__file__).parents[1] / "compatibility" / "v2"
NAMES = ["Malmö", "Oslo", "Rome"]


@pytest.fixture
def dataset(tmp_path):
    rows = "".join(f"{i},{(i + 1) % 30},{NAMES[i % 3]}\n" for i in range(30))
    (tmp_path / "edges.csv").write_text(f"src,dst,city\n{rows}")
    return gprep.import_(tmp_path / "edges.csv", categories="city")


def name_files(dataset):
    return sorted((Path(dataset.path) / "categories").iterdir())


def cities(dataset):
    city = dataset[0].edge["city"]
    return dict(zip(dataset[0].edge_index[0].tolist(), np.array(city.categories)[city[:]].tolist(), strict=True))


def test_steps_and_link_splits_share_one_copy(dataset):
    result = gprep.validate(gprep.shard(gprep.split(gprep.dedup(dataset), on="edges"), count=3))
    snapshot = snapshot_of(result)
    assert result[0].edge["city"].categories == NAMES
    assert sum(list(column.categories) == NAMES for column in snapshot.manifest.columns()) > 1
    assert "Oslo" not in (snapshot.path / "manifest.json").read_text()
    assert [path.stat().st_ino for path in name_files(result)] == [path.stat().st_ino for path in name_files(dataset)]
    for files in (snapshot.manifest.all_files(), rank_files(snapshot, 2, 3)):
        assert sorted(snapshot.path / f.path for f in files if f.path.startswith("categories/")) == name_files(result)


def test_stored_names_are_a_sequence_that_pickles_without_them(dataset):
    (names,) = (columns["city"].encoding.categories for columns in snapshot_of(dataset).columns.values() if columns)
    assert (names[-1], names[:2], names.index("Oslo"), "Bern" in names) == ("Rome", NAMES[:2], 1, False)
    assert b"Oslo" not in pickle.dumps(names)
    assert list(pickle.loads(pickle.dumps(names))) == NAMES


def test_names_in_an_old_manifest_become_files():
    result = gprep.csr(V2 / "tables")
    assert result[0].edge["reltype"].categories == ["buys", "views"]
    assert len(name_files(result)) == 2
    assert (
        "categories"
        not in json.loads((Path(result.path) / "manifest.json").read_text())["edges"][0]["attributes"]["reltype"]
    )


def test_write_copies_the_names(dataset, tmp_path):
    copy = gprep.write(dataset, tmp_path / "copy")
    for path in name_files(dataset):
        path.unlink()
    assert gprep.validate(copy)[0].edge["city"].categories == NAMES


def test_damaged_names_are_found(dataset):
    text = name_files(dataset)[0]
    text.chmod(0o644)
    text.write_bytes(text.read_bytes().replace(b"Oslo", b"\xffslo"))
    with pytest.raises(DataError, match=text.name):
        gprep.validate(dataset)
    with pytest.raises(DamagedError, match=text.name):
        _ = dataset[0].edge["city"].categories


@pytest.mark.parametrize("limit", [4, 1 << 20])
def test_codes_survive_an_export_however_many_names_there_are(dataset, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(parquet, "_MAX_DICTIONARY_BYTES", limit)
    (tmp_path / "more.csv").write_text("src,dst,city\n30,0,Bern\n")
    grown = gprep.subgraph(gprep.append(dataset, tmp_path / "more.csv"), where="edge.city != 'Oslo'")
    grown = gprep.split(grown, on="edges")
    folder = Path(gprep.export(grown, "parquet"))
    again = gprep.import_(folder)
    assert again[0].edge["city"].categories == [*NAMES, "Bern"]
    assert cities(again) == cities(grown)
    assert pq.read_table(folder / "edges.parquet")["city"].to_pylist() == list(cities(grown).values())
