"""Each format, read back by pandas, Arrow, SciPy and NumPy. tests/interop/dgl has GraphBolt itself."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import scipy.sparse.csgraph
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import gprep
from gprep import GprepWarning, Graph
from tests.support.archives import write_entry
from tests.support.datasets import edge_list, stored
from tests.support.files import lists
from tests.support.graphs import collections, random_graph

FORMATS = ("graphbolt", "parquet", "npz", "csv")


def stems(dataset):
    """The name of each type's files."""
    plain = {"node": "nodes", ("node", "to", "node"): "edges"}
    names = {name: f"nodes.{name}" for name in dataset.node_types}
    names |= {name: ".".join(["edges", *name]) for name in dataset.edge_types}
    return {name: plain.get(name, stem) for name, stem in names.items()}


def expected_tables(dataset):
    """The columns of each file, from the dataset's graphs as one batch."""
    batch, tables = dataset.batch(slice(None)), {}
    for name, stem in stems(dataset).items():
        part = batch[name]
        if isinstance(name, str):
            columns = {"id": np.arange(part.num_nodes), **part.node}
        else:
            columns = {"src": part.edge_index[0], "dst": part.edge_index[1], **part.edge}
        graphs = {"graph": np.repeat(np.arange(len(dataset)), np.diff(part.ptr))} if len(dataset) > 1 else {}
        tables[stem] = columns | graphs
    if batch.graph or len(dataset) > 1:
        tables["graphs"] = {"id": np.arange(len(dataset)), **batch.graph}
    return tables


def is_dense(values):
    return isinstance(values, np.ndarray) and values.dtype != object


def check_parquet(folder, tables):
    for stem, columns in tables.items():
        table = pq.read_table(folder / f"{stem}.parquet")
        assert set(table.column_names) == set(columns)
        for name, values in columns.items():
            rows = table[name].to_pylist()
            if isinstance(values, gprep.Sparse):
                shape = json.loads(table.field(name).metadata[b"shape"])
                size = int(np.prod(shape))
                rows = [np.bincount(np.int64(r["indices"]), r["values"], size).reshape(shape).tolist() for r in rows]
            assert rows == np.asarray(values).tolist()


def check_csv(folder, tables):
    for stem, columns in tables.items():
        text = {name for name, values in columns.items() if values.dtype == object} - {"tokens"}
        frame = pd.read_csv(folder / f"{stem}.csv", dtype=dict.fromkeys(text, str), keep_default_na=False)
        for name, values in columns.items():
            if name in text:
                assert frame.pop(name).tolist() == values.tolist()
            elif is_dense(values):
                found = [frame.pop(column) for column in frame.filter(regex=rf"^{name}(_\d+)?$")]
                np.testing.assert_array_equal(np.stack(found, 1).astype(values.dtype).reshape(values.shape), values)
        assert frame.columns.empty


def check_npz(folder, tables):
    for stem, columns in tables.items():
        if "src" in columns:
            matrix = scipy.sparse.load_npz(folder / f"{stem.replace('edges', 'adjacency')}.npz").tocoo()
            np.testing.assert_array_equal(matrix.coords, [columns["src"], columns["dst"]])
            np.testing.assert_array_equal(matrix.data, columns.get("weight", np.ones(matrix.nnz)))
        for name, values in columns.items():
            if isinstance(values, gprep.Sparse):
                found = scipy.sparse.load_npz(folder / stem / f"{name}.npz").toarray()
                np.testing.assert_array_equal(found.reshape(values.shape), values.toarray(), strict=True)
            elif is_dense(values) and name not in ("id", "src", "dst"):
                np.testing.assert_array_equal(np.load(folder / stem / f"{name}.npy"), values)


def check_graphbolt(folder, tables):
    metadata = yaml.safe_load((folder / "metadata.yaml").read_text())
    nodes, edges = ([columns for columns in tables.values() if key in columns] for key in ("id", "src"))
    counts = [entry["num"] for entry in metadata["graph"]["nodes"]]
    assert counts == [len(columns["id"]) for columns in nodes[: len(nodes) - ("graphs" in tables)]]
    for entry, columns in zip(metadata["graph"]["edges"], edges, strict=True):
        np.testing.assert_array_equal(np.load(folder / entry["path"]), [columns["src"], columns["dst"]])
    for entry in metadata["feature_data"]:
        found, values = np.load(folder / entry["path"]), tables[entry["path"].split("/")[0]][entry["name"]]
        np.testing.assert_array_equal(found, values if values.ndim > 1 else values[:, None])


CHECKS = dict(zip(FORMATS, (check_graphbolt, check_parquet, check_npz, check_csv), strict=True))
STEPS = {
    "as written": lambda dataset: dataset,
    "by destination": lambda dataset: gprep.csr(dataset),
    "by source": lambda dataset: gprep.csr(dataset, rows="src"),
    "sharded": lambda dataset: gprep.shard(dataset, count=2),
}


@settings(max_examples=12)
@given(graphs=collections(1, 4), step=st.sampled_from(list(STEPS)[:3]))
def test_any_dataset_is_read_back_in_every_format(tmp_path, export, graphs, step):
    dataset = STEPS[step](stored(tmp_path, graphs))
    for format, check in CHECKS.items():
        check(export(dataset, format), expected_tables(dataset))


@pytest.mark.parametrize("step", [*STEPS, "float16", "bfloat16", "int8"])
def test_one_graph_in_any_stored_form(tmp_path, export, step):
    dataset = stored(tmp_path, [random_graph(num_nodes=30, num_edges=90)])
    dataset = STEPS[step](dataset) if step in STEPS else gprep.cast(dataset, step)
    for format, check in CHECKS.items():
        check(export(dataset, format), expected_tables(dataset))


@pytest.mark.parametrize(
    ("format", "left_out"),
    [
        ("parquet", ""),
        ("csv", "bag flag tags topics tokens"),
        ("npz", "name note title tokens"),
        ("graphbolt", "bag flag name tags note label topics title tokens"),
    ],
)
def test_a_format_says_what_it_leaves_out(tmp_path, recwarn, format, left_out):
    folder = gprep.export(stored(tmp_path, [random_graph(num_nodes=3, num_edges=4)]), format)
    titles = json.loads((folder / "export.json").read_text())["left_out"]
    assert {title.split("'")[1] for title in titles} == set(left_out.split())
    said = " ".join(str(warning.message) for warning in recwarn if warning.category is GprepWarning)
    assert all(title in said for title in titles) and bool(said) == bool(left_out)


@pytest.mark.parametrize("step", STEPS)
def test_scipy_follows_edges_from_source_to_destination(tmp_path, step):
    dataset = STEPS[step](stored(tmp_path, num_nodes=4, edge_index=[[1, 0], [2, 1]], edge={"weight": [[5], [2]]}))
    matrix = scipy.sparse.load_npz(gprep.export(dataset, "npz") / "adjacency.npz")
    assert scipy.sparse.csgraph.shortest_path(matrix, indices=0).tolist() == [0, 2, 7, np.inf]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_import_takes_the_tables_back(tmp_path, format):
    node = {"feat": np.float32([[0.1, 2], [3, 4e-9], [5, 6]]), "label": [1, 0, 1]}
    dataset = stored(tmp_path, num_nodes=3, edge_index=[[1, 0], [0, 1]], node=node, edge={"weight": [0.1, 1e300]})
    folder = gprep.export(dataset, format)
    graph = gprep.import_(folder / f"edges.{format}", nodes=folder / f"nodes.{format}")[0]
    assert (edge_list(graph, "weight"), lists(graph.node)) == (edge_list(dataset[0], "weight"), lists(node))


def test_csv_neither_runs_nor_changes_formulas_unless_asked(tmp_path):
    names = ["=1+1", "@ann", "-5", 'a,"b"\nc']
    dataset = stored(tmp_path, num_nodes=4, edge_index=[[0], [1]], node={"=name": names})
    with pytest.raises(gprep.UsageError, match=r"""'=name'.*`formulas="keep"`.*`formulas="escape"`"""):
        gprep.export(dataset, "csv")
    assert pd.read_csv(gprep.export(dataset, "csv", formulas="keep") / "nodes.csv")["=name"].tolist() == names
    frame = pd.read_csv(gprep.export(dataset, "csv", formulas="escape") / "nodes.csv")
    assert frame["'=name"].tolist() == ["'=1+1", "'@ann", *names[2:]]
    assert pd.read_parquet(gprep.export(dataset, "parquet") / "nodes.parquet")["=name"].tolist() == names


def test_no_name_hides_another_or_leaves_the_folder(tmp_path):
    node = {"id": [7], "x": [[1, 2]], "x_0": [3], "../up": [4], "none": np.empty((1, 0))}
    dataset = stored(tmp_path, num_nodes=1, edge_index=[[0], [0]], node=node)
    with pytest.warns(GprepWarning, match="is taken|no values"):
        frame = pd.read_csv(gprep.export(dataset, "csv") / "nodes.csv")
    assert frame.iloc[0].to_dict() == {"id": 0, "id_": 7, "x_0_": 1, "x_1": 2, "x_0": 3, "../up": 4}
    assert len(list((gprep.export(dataset, "npz") / "nodes").iterdir())) == len(node)


def test_an_export_that_graphbolt_cannot_load_says_so(tmp_path):
    with pytest.warns(GprepWarning, match="has no edges, and GraphBolt fails"):
        gprep.export(stored(tmp_path, [Graph(3, [[], []])]), "graphbolt")


@pytest.mark.parametrize("name", ["ogbn-mag", "ogbl-biokg", "ogbl-collab", "ogbg-code2"])
def test_every_array_of_a_split_is_written_or_named(tmp_path, export, name):
    dataset = gprep.import_(write_entry(name, tmp_path), name=name)
    folders = {format: export(dataset, format) for format in FORMATS}
    left_out = json.loads((folders["npz"] / "export.json").read_text())["left_out"]
    for scheme, splits in dataset.split_schemes.items():
        for split, value in splits.items():
            for field, values in value.items() if isinstance(value, dict) else [(None, value)]:
                stem = f"splits/{scheme}/{split}" + (f".{field}" if field else "")
                assert (
                    pq.read_table(folders["parquet"] / f"{stem}.parquet")[0].to_pylist() == np.asarray(values).tolist()
                )
                found = pd.read_csv(folders["csv"] / f"{stem}.csv").to_numpy()
                assert found.ravel().tolist() == np.ravel(values).tolist()
                if isinstance(values, list):
                    assert f"split '{scheme}/{split}/{field}'" in left_out
                else:
                    np.testing.assert_array_equal(np.load(folders["npz"] / f"{stem}.npy"), values, strict=True)
