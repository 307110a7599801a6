"""gprep's own Parquet export imports again to an equal graph."""

from pathlib import Path

import numpy as np
import pytest

import gprep
from gprep import UsageError
from gprep.dataset.dataset import snapshot_of

TESTS = Path(__file__).parents[2]
STORED = TESTS / "compatibility" / "v1"


def contents(dataset):
    snapshot = snapshot_of(dataset)

    def values(reader):
        rows = np.asarray(reader.rows(0, len(reader)))
        return rows.dtype.name, rows.tolist(), reader.encoding.categories

    return {
        "graphs": [{name: graph[name].num_nodes for name in graph.node_types} for graph in dataset],
        "edges": [{name: graph[name].edge_index.tolist() for name in graph.edge_types} for graph in dataset],
        "keys": {edges.type: edges.keys for edges in snapshot.manifest.edges if "reltype" not in edges.attributes},
        "attributes": {g: {name: values(c) for name, c in columns.items()} for g, columns in snapshot.columns.items()},
        "splits": {s.label: (s.ids, values(snapshot.column(s.column))) for s in snapshot.manifest.splits},
    }


@pytest.mark.filterwarnings("ignore:Wrote")
@pytest.mark.parametrize("name", ["plain", "sharded", "typed", "collection", "sparse", "cast", "ogb"])
def test_every_kind_of_dataset(name):
    dataset = gprep.open(STORED / name)
    assert contents(gprep.validate(gprep.import_(gprep.export(dataset, "parquet")))) == contents(dataset)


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


def test_links_that_split_made_come_back_beside_the_node_splits():
    shop = gprep.prepare(TESTS.parent / "configs" / "shop.toml")
    dataset = gprep.split(shop, on="edges", type=("user", "buys", "item"), ratios=(0.6, 0.2, 0.2), negatives=1)
    with pytest.warns(gprep.GprepWarning, match="does not say which split scheme is the default"):
        assert contents(gprep.import_(gprep.export(dataset, "parquet", original_ids=True))) == contents(dataset)


def test_another_export_is_refused():
    with pytest.raises(UsageError, match="not as Parquet"):
        gprep.import_(gprep.export(STORED / "plain", "csv"))
