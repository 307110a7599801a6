"""gprep's own Parquet export imports again to an equal graph."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import gprep
from gprep import UsageError
from gprep.dataset.dataset import snapshot_of
from gprep.format.split_fields import fields_of

TESTS = Path(__file__).parents[2]
STORED = TESTS / "compatibility" / "v1"
NAMES = st.text(st.characters(codec="utf-8"), min_size=1, max_size=60)


def without_layout(folder):
    """The export as gprep 0.1.0 wrote it."""
    receipt = json.loads((folder / "export.json").read_text())
    del receipt["layout"], receipt["checks"]
    (folder / "export.json").write_text(json.dumps(receipt))
    return folder


def contents(dataset):
    snapshot = snapshot_of(dataset)

    fields = [field for split in snapshot.manifest.splits for field in fields_of(split, snapshot.manifest)]

    def values(reader):
        rows = np.asarray(reader.rows(0, len(reader)))
        return rows.dtype.name, rows.tolist(), list(reader.encoding.categories)

    return {
        "graphs": [{name: graph[name].num_nodes for name in graph.node_types} for graph in dataset],
        "edges": [{name: graph[name].edge_index.tolist() for name in graph.edge_types} for graph in dataset],
        "keys": {edges.type: edges.keys for edges in snapshot.manifest.edges if "reltype" not in edges.attributes},
        "attributes": {g: {name: values(c) for name, c in columns.items()} for g, columns in snapshot.columns.items()},
        "splits": {f.label: (f.ids, values(snapshot.column(f.column))) for f in fields},
    }


@pytest.mark.filterwarnings("ignore:Wrote")
@pytest.mark.parametrize("name", ["plain", "sharded", "typed", "collection", "sparse", "cast", "ogb"])
def test_every_kind_of_dataset(name):
    dataset = gprep.open(STORED / name)
    folder = gprep.export(dataset, "parquet")
    assert contents(gprep.validate(gprep.import_(folder))) == contents(dataset)
    assert contents(gprep.import_(without_layout(folder))) == contents(dataset)


@pytest.mark.filterwarnings("ignore:Wrote")
@pytest.mark.parametrize("original_ids", [False, True])
def test_imported_tables(file, original_ids):
    triples = file("head,relation,tail,src,split\nb,r,a,1,train\na,s,c,2,test\n")
    typed = {"src_type": "Big User", "dst_type": "item", "edge_type": "Buys"}
    for dataset in (
        gprep.prepare(TESTS.parent / "configs" / "shop.toml"),
        gprep.import_(triples, src="head", dst="tail"),
        gprep.import_(triples, src="head", dst="tail", **typed),
        gprep.import_(file("5,9\n"), nodes=file("id,label,split\n9,a,test\n5,,train\n"), relabel=True),
    ):
        folder = gprep.export(dataset, "parquet", original_ids=original_ids)
        assert contents(gprep.validate(gprep.import_(folder))) == contents(dataset)
        assert contents(gprep.import_(without_layout(folder))) == contents(dataset)


def test_links_that_split_made_come_back_beside_the_node_splits():
    shop = gprep.prepare(TESTS.parent / "configs" / "shop.toml")
    dataset = gprep.split(shop, on="edges", type=("user", "buys", "item"), ratios=(0.6, 0.2, 0.2), negatives=1)
    folder = gprep.export(dataset, "parquet", original_ids=True)
    with warnings.catch_warnings(action="error"):
        again = gprep.import_(folder)
    assert contents(again) == contents(dataset)
    assert list(again.split_schemes) == list(dataset.split_schemes) != sorted(dataset.split_schemes)
    with pytest.warns(gprep.GprepWarning, match="does not say which split scheme is the default"):
        assert contents(gprep.import_(without_layout(folder))) == contents(dataset)


@pytest.mark.filterwarnings("ignore:Wrote")
@given(st.lists(NAMES, min_size=6, max_size=6, unique=True), st.booleans())
@example(["Käufer", "node", "kauft", "id_", "Übung", "a.b"], True)
@example(["a", "b", "to", "id", "train", "default"], True)
def test_any_names(tmp_path, names, original_ids):
    src, dst, relation, attribute, split, scheme = names
    edge_type = (src, relation, dst)
    node = {src: {attribute: [5, 6], "orig_id": [0, 1]}}
    graph = gprep.Graph({src: 2, dst: 1}, {edge_type: [[1], [0]]}, node, {edge_type: {attribute: [7]}}, {attribute: 8})
    splits = {scheme: {"train": {src: [0]}, split: {dst: [0]}}, "a later one": {"train": {src: [1]}}}
    dataset = gprep.write(graph, tmp_path / "graph", splits=splits)
    again = gprep.import_(gprep.export(dataset, "parquet", original_ids=original_ids))
    assert contents(again) == contents(dataset)
    assert (again[0].node_types, list(again.split_schemes)) == (dataset[0].node_types, list(splits))


def test_another_export_is_refused():
    with pytest.raises(UsageError, match="not as Parquet"):
        gprep.import_(gprep.export(STORED / "plain", "csv"))
