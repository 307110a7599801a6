"""What holds for every step. A new step fails here until it has a line in `RUNS`."""

import shutil

import numpy as np
import pandas as pd
import pytest

import gprep
from gprep.format.source import Source
from gprep.recipes.run import recipe_steps
from tests.support.datasets import change_manifest, file_bytes, stored, tiny_blocks, with_categories
from tests.support.graphs import random_graph

CITES = ("paper", "cites", "paper")
SHAPES = ("plain", "typed", "collection")


def of_type(ds, node_type):
    return {"type": node_type} if len(ds.node_types) > 1 else {}


def attach(ds, **options):
    count = ds[0]["paper"].num_nodes if of_type(ds, "paper") else ds.num_nodes
    return gprep.attach(ds, node_attr={"score": ds.path.parent / f"{count}.npy"}, **of_type(ds, "paper"), **options)


def append(ds, **options):
    types = {"edge_type": "cites"} if of_type(ds, "paper") else {}
    return gprep.append(ds, ds.path.parent / "more.csv", **types, **options)


def subgraph(ds, **options):
    return gprep.subgraph(ds, where="paper.year > 1995" if of_type(ds, "paper") else "year > 1995", **options)


RUNS = {
    "append": append,
    "attach": attach,
    "cast": lambda ds, **options: gprep.cast(ds, "bfloat16", attributes="feat", **options),
    "csr": lambda ds, **options: gprep.csr(ds, rows="src", **options),
    "dedup": gprep.dedup,
    "normalize": lambda ds, **options: gprep.normalize(ds, method="l2", **options),
    "partition": lambda ds, **options: gprep.partition(ds, 2, **options),
    "propagate": lambda ds, **options: gprep.propagate(ds, hops=1, **of_type(ds, CITES), **options),
    "reorder": gprep.reorder,
    "shard": lambda ds, **options: gprep.shard(ds, count=3, **options),
    "split": lambda ds, **options: gprep.split(ds, **of_type(ds, "paper"), **options),
    "subgraph": subgraph,
    "validate": gprep.validate,
}
CHANGED = {"cast": "feat", "normalize": "feat"}
FOR_ONE_GRAPH = ("partition", "reorder", "subgraph")
# What `append` adds to a collection is whole graphs, which test_append_graphs.py tries.
CASES = [
    (name, shape)
    for name in RUNS
    for shape in SHAPES
    if shape != "collection" or name not in (*FOR_ONE_GRAPH, "append")
]
pytestmark = pytest.mark.filterwarnings("ignore:The new edges have no")


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """Each has dense, sparse, text, category and int8 attributes. Nodes have an `orig_id`, and edges a `tag`."""
    made = {}
    for shape in SHAPES:
        graphs = [random_graph(seed, typed=shape == "typed", num_nodes=20, num_edges=60) for seed in range(12)]
        graphs = graphs if shape == "collection" else graphs[:1]
        for number, graph in enumerate(graphs):
            for name in graph.node_types:
                ids = 1000 * number + 7 * np.arange(20)[::-1]
                graph[name].node.update(orig_id=ids, kind=ids % 3, small=graph[name].node["feat"] * 2)
            for name in graph.edge_types:
                graph[name].edge.update(tag=1000 * number + np.arange(60), kind=np.arange(60) % 3)
        folder = tmp_path_factory.mktemp(shape)
        coded = with_categories(stored(folder, graphs), kind=("a", "b", "c"))
        made[shape] = gprep.cast(coded, "int8", attributes="small", out=folder / "data", root=folder / "root")
        np.save(folder / f"{20 * len(graphs)}.npy", np.arange(20 * len(graphs)))
        pd.DataFrame({"src": [0], "dst": [7], "tag": [-1]}).to_csv(folder / "more.csv", index=False)
    return made


def rows_of(attributes):
    """Each row as plain values, with a category's name in place of its code."""
    columns = {}
    for name, attribute in attributes.items():
        values = attribute.load() if hasattr(attribute, "load") else attribute  # A collection gives plain arrays.
        rows = (values.toarray() if isinstance(values, gprep.Sparse) else values).tolist()
        columns[name] = [names[code] for code in rows] if (names := getattr(attribute, "categories", None)) else rows
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def contents(ds):
    """Every node by its original id, and every edge by its tag, with the original ids of its ends."""
    found = {}
    for graph in ds:
        nodes = {name: rows_of(graph[name].node) for name in graph.node_types}
        found |= {(name, row["orig_id"]): row for name, rows in nodes.items() for row in rows}
        for name in graph.edge_types:
            for (src, dst), row in zip(graph[name].edge_index.T, rows_of(graph[name].edge), strict=True):
                if row["tag"] >= 0:
                    ends = (name[0], nodes[name[0]][src]["orig_id"]), (name[2], nodes[name[2]][dst]["orig_id"])
                    found[name, row["tag"]] = row | {"ends": ends}
    return found


def test_every_step_is_run():
    assert RUNS.keys() == recipe_steps().keys()


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_rows_keep_their_values_and_edges_their_ends(datasets, name, shape):
    before, after = contents(datasets[shape]), contents(gprep.validate(RUNS[name](datasets[shape])))
    if name == "subgraph":
        gone = {key for key, row in before.items() if key[0] in ("node", "paper") and row["year"] <= 1995}
        before = {key: row for key, row in before.items() if gone.isdisjoint((key, *row.get("ends", ())))}
        assert gone
    assert after.keys() == before.keys()
    for key, row in before.items():
        kept = [column for column in row if column != CHANGED.get(name)]
        assert [after[key][column] for column in kept] == [row[column] for column in kept], key


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_threads_blocks_and_dask_change_no_byte(datasets, name, shape, scheduler, tmp_path):
    expected = file_bytes(RUNS[name](datasets[shape], threads=1))
    with tiny_blocks(1024):
        assert file_bytes(RUNS[name](datasets[shape], threads=3, root=tmp_path / "threads")) == expected
    assert file_bytes(RUNS[name](datasets[shape], scheduler=scheduler, root=tmp_path / "dask")) == expected


@pytest.mark.parametrize("name", RUNS)
def test_the_record_of_the_source_is_carried(datasets, name, tmp_path):
    folder = shutil.copytree(datasets["plain"].path.parent, tmp_path / "copy") / "data"
    change_manifest(folder, source=Source(origin="papers.zip"))
    assert RUNS[name](gprep.open(folder))._snapshot.manifest.source.origin == "papers.zip"


@pytest.mark.parametrize("name", RUNS)
def test_a_repeat_is_reused(datasets, name):
    first = RUNS[name](datasets["plain"]).path / "manifest.json"
    inode = first.stat().st_ino
    assert (RUNS[name](datasets["plain"]).path / "manifest.json").stat().st_ino == inode


@pytest.mark.parametrize("name", FOR_ONE_GRAPH)
def test_a_step_for_one_graph_refuses_a_collection(datasets, name):
    with pytest.raises(gprep.UsageError, match=r"collection|graphs"):
        RUNS[name](datasets["collection"])
