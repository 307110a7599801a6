"""Original ids and categories, which give the user's own words back."""

import numpy as np
import pandas as pd
import pytest

import gprep
from tests.support.datasets import stored, with_categories

BUYS = ("user", "buys", "item")
READERS = {"parquet": pd.read_parquet, "csv": pd.read_csv}


@pytest.mark.parametrize("format", READERS)
def test_original_ids_of_each_type(format, tmp_path):
    node = {"user": {"orig_id": ["ann", "bo"], "age": [30, 40]}, "item": {"orig_id": [70, 80, 90]}}
    graph = gprep.Graph({"user": 2, "item": 3, "shop": 1}, {BUYS: [[1, 0], [2, 0]]}, node)
    links = {"head": [1, 2], "head_type": ["user", "item"], "tail": [0, 0], "tail_type": ["item", "shop"]}
    dataset = gprep.write(graph, tmp_path / "shop", splits={"train": {"user": [1]}, "test": links})
    folder = gprep.export(dataset, format, original_ids=True)

    def table(stem):
        return READERS[format](folder / f"{stem}.{format}").to_dict("list")

    assert table("nodes.user") == {"id": ["ann", "bo"], "age": [30, 40]}
    assert table("nodes.shop") == {"id": [0]}
    assert table("edges.user.buys.item") == {"src": ["bo", "ann"], "dst": [90, 70]}
    assert table("splits/default/train.user") == {"user": ["bo"]}
    assert table("splits/default/test.head") == {"head": ["bo", "90"]}
    assert folder != gprep.export(dataset, format)


@pytest.mark.parametrize("ids", [[5, 6, 7], ["a", "b", "c"]])
def test_original_ids_follow_a_reorder(ids, tmp_path):
    graph = gprep.Graph(3, [[0, 1, 2], [2, 2, 1]], {"orig_id": ids})
    dataset = gprep.write(graph, tmp_path / "links", splits={"test": {"edge": [[0, 1], [2, 0]]}})
    folder = gprep.export(gprep.reorder(dataset, by="degree"), "csv", original_ids=True)
    a, b, c = ids
    assert sorted(pd.read_csv(folder / "edges.csv").values.tolist()) == [[a, c], [b, c], [c, b]]
    assert pd.read_csv(folder / "splits/default/test.edge.csv").to_dict("list") == {"edge_0": [a, c], "edge_1": [b, a]}


def test_formats_that_need_numbers_refuse_original_ids():
    with pytest.raises(gprep.UsageError, match='needs `format="parquet"` or csv'):
        gprep.export(gprep.fetch("demo"), "npz", original_ids=True)


def test_categories_are_written_by_name(tmp_path):
    dataset = with_categories(stored(tmp_path, num_nodes=3, node={"region": [2, -1, 2]}), region=("AS", "EU", "US"))
    column = pd.read_parquet(gprep.export(dataset, "parquet") / "nodes.parquet")["region"]
    assert (column.cat.codes.tolist(), column.cat.categories.tolist()) == ([2, -1, 2], ["AS", "EU", "US"])
    assert (gprep.export(dataset, "csv") / "nodes.csv").read_text() == 'id,region\n0,"US"\n1,\n2,"US"\n'
    assert np.load(gprep.export(dataset, "npz") / "nodes/region.categories.npy").tolist() == ["AS", "EU", "US"]
