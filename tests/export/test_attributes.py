"""Exporting some attributes alone, as for predictions."""

import numpy as np
import pandas as pd
import pytest

import gprep
from tests.support.cli import invoke

BUYS = ("user", "buys", "item")


@pytest.fixture
def shop(tmp_path):
    users = {"orig_id": ["ann", "bob"], "feat": np.ones((2, 3)), "pred": [0.25, 0.5]}
    node = {"user": users, "item": {"orig_id": [70], "pred": [0.75]}}
    graph = gprep.Graph({"user": 2, "item": 1}, {BUYS: [[1], [0]]}, node, {BUYS: {"price": [9]}})
    return gprep.write(graph, tmp_path / "shop", splits={"train": {"user": [0]}})


def files(folder):
    return sorted(
        str(path.relative_to(folder)) for path in folder.rglob("*.*") if path.is_file() and path.stem != "export"
    )


@pytest.mark.parametrize(("format", "read"), [("parquet", pd.read_parquet), ("csv", pd.read_csv)])
def test_tables_have_the_ids_and_the_chosen_attributes_alone(shop, format, read):
    folder = gprep.export(shop, format, original_ids=True, attributes=["pred"])
    assert files(folder) == [f"nodes.item.{format}", f"nodes.user.{format}"]
    assert read(folder / f"nodes.user.{format}").to_dict("list") == {"id": ["ann", "bob"], "pred": [0.25, 0.5]}

    folder = gprep.export(shop, format, attributes="user.pred")
    assert files(folder) == [f"nodes.user.{format}"]
    assert read(folder / f"nodes.user.{format}").to_dict("list") == {"id": [0, 1], "pred": [0.25, 0.5]}

    printed = invoke("export", str(shop.path), "--format", format, "--original-ids", "--attribute", "price").stdout
    edges = read(f"{printed.strip()}/edges.user.buys.item.{format}")
    assert edges.to_dict("list") == {"src": ["bob"], "dst": [70], "price": [9]}


def test_a_collection_keeps_its_column_of_graphs(tmp_path):
    graphs = [gprep.Graph(1, None, {"feat": [[1.0]], "pred": [number]}) for number in (5, 6)]
    folder = gprep.export(gprep.write(graphs, tmp_path / "graphs"), "csv", attributes=["pred"])
    assert pd.read_csv(folder / "nodes.csv").to_dict("list") == {"id": [0, 1], "graph": [0, 1], "pred": [5, 6]}


def test_other_formats_keep_the_edges_and_the_splits(shop):
    found = files(gprep.export(shop, "npz", attributes=["feat"]))
    assert [name for name in found if not name.startswith("splits/")] == [
        "adjacency.user.buys.item.npz",
        "nodes.user/feat.npy",
    ]
    assert len(found) == 3


def test_mistakes(shop):
    with pytest.raises(gprep.UsageError, match="Did you mean pred"):
        gprep.export(shop, "csv", attributes=["perd"])
    with pytest.raises(gprep.UsageError, match="attributes is empty"):
        gprep.export(shop, "csv", attributes=[])
    with pytest.raises(gprep.UsageError, match="has some attributes alone"):
        gprep.import_(gprep.export(shop, "parquet", attributes=["pred"]))
