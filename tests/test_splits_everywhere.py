"""Every maker of splits, crossed with everything that reads them. Members are compared by original id."""

import numpy as np
import pandas as pd
import pytest
import yaml

import gprep
from tests.support import archives

PARTS = ("train", "valid", "test")
COUNT = 40
IDS = np.arange(COUNT)
LINKS = np.stack([np.tile(IDS, 3), (np.tile(IDS, 3) + np.repeat([1, 3, 7], COUNT)) % COUNT], axis=1)
GIVEN = {
    "nodes": dict(zip(PARTS, np.split(IDS * 11 % COUNT, [24, 32]), strict=True)),
    "links": dict(zip(PARTS, np.split(LINKS, [90, 105]), strict=True)),
}
FEAT = np.stack([IDS, IDS % 5], axis=1).astype(np.float32)


def graph_of(on):
    return GIVEN["links"]["train"] if on == "links" else LINKS


def from_ogb(on, folder):
    files = archives.plain(archives.as_text(graph_of(on)), COUNT, node_feat=FEAT)
    for name, members in GIVEN[on].items():
        if on == "links":
            files[f"split/given/{name}.pt"] = {"edge": members}
        else:
            files[f"split/given/{name}.csv.gz"] = members
    return gprep.import_(archives.write_tree(folder / "ogb", files))


def from_tables(on, folder):
    edges = pd.DataFrame(LINKS, columns=["src", "dst"])
    nodes = pd.DataFrame({"id": IDS, "a": FEAT[:, 0], "b": FEAT[:, 1]})
    if on == "links":
        edges["split"] = np.repeat(PARTS, list(map(len, GIVEN[on].values())))
    else:
        nodes["split"] = pd.Series({node: name for name, members in GIVEN[on].items() for node in members})
    return gprep.import_(edges, nodes=nodes[::-1], relabel=True)


def from_write(on, folder):
    splits = {name: {"edge": members} if on == "links" else members for name, members in GIVEN[on].items()}
    return gprep.write(gprep.Graph(COUNT, graph_of(on).T, {"feat": FEAT}), folder / "written", splits=splits)


def from_split(on, folder):
    whole = gprep.write(gprep.Graph(COUNT, LINKS.T, {"feat": FEAT}), folder / "written")
    return gprep.split(whole, on="edges" if on == "links" else "nodes")


def original(ds, positions):
    """Nodes, or pairs of them, as a sorted list."""
    node = ds[0].node
    ids = np.asarray(node["orig_id"]) if "orig_id" in node else np.arange(ds.num_nodes)
    return sorted(ids[np.asarray(positions)].tolist())


def members(ds):
    splits = ds.splits.items()
    return {name: original(ds, split if isinstance(split, np.ndarray) else split["edge"]) for name, split in splits}


@pytest.fixture(
    scope="module",
    params=[(make, on) for make in (from_ogb, from_tables, from_write, from_split) for on in GIVEN],
    ids=lambda param: f"{param[0].__name__}-{param[1]}",
)
def made(request, tmp_path_factory):
    """The dataset, what it splits, and the members that it must have."""
    make, on = request.param
    folder = tmp_path_factory.mktemp("splits")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPREP_ROOT", str(folder / "root"))
        ds = make(on, folder)
    if make is not from_split:
        return ds, on, {name: sorted(given.tolist()) for name, given in GIVEN[on].items()}
    expected = members(ds)
    everything = sorted(member for name in PARTS for member in expected[name])
    assert everything == sorted((LINKS if on == "links" else IDS).tolist()) and all(expected.values())
    return ds, on, expected


STEPS = {
    "validate": lambda ds: gprep.validate(ds, fail_on="leaks"),
    "append": lambda ds: gprep.append(ds, pd.DataFrame({"src": [0], "dst": [20]})),
    "attach": lambda ds: gprep.attach(ds, node_attr={"score": IDS}),
    "cast": gprep.cast,
    "csr": gprep.csr,
    "dedup": lambda ds: gprep.dedup(ds, undirected=True),
    "normalize": gprep.normalize,
    "partition": lambda ds: gprep.partition(ds, 2),
    "propagate": gprep.propagate,
    "reorder": gprep.reorder,
    "shard": lambda ds: gprep.shard(ds, count=3),
    "export and import": lambda ds: gprep.import_(gprep.export(gprep.reorder(ds), "parquet")),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_step_keeps_the_members(made, step):
    ds, _, expected = made
    assert members(gprep.validate(STEPS[step](ds), fail_on="leaks")) == expected


def test_a_subgraph_keeps_the_members_whose_nodes_stay(made):
    ds, _, expected = made
    result = gprep.subgraph(gprep.attach(ds, node_attr={"id": np.asarray(ds[0].node["feat"])[:, 0]}), where="id >= 3")
    assert members(result) == {name: [each for each in expected[name] if np.min(each) >= 3] for name in PARTS}


@pytest.mark.parametrize("name", PARTS)
def test_a_loader_gives_each_member_once(made, name):
    ds, on, expected = made
    ds = gprep.csr(gprep.reorder(ds))
    if on == "links":
        batches = gprep.LinkLoader(ds, [2], name, batch_size=7, to="pyg")
        found = [batch.n_id[batch.edge_label_index.T] for batch in batches]
    else:
        found = [
            batch.n_id[: batch.batch_size] for batch in gprep.NeighborLoader(ds, [2], name, batch_size=7, to="pyg")
        ]
    assert original(ds, np.concatenate(found)) == expected[name]


@pytest.mark.parametrize("format", ["csv", "parquet", "npz"])
def test_an_export_lists_the_members(made, format):
    ds, _, expected = made
    ds = gprep.reorder(ds)
    folder = gprep.export(ds, format, original_ids=format != "npz")
    for name in PARTS:
        (path,) = folder.glob(f"splits/*/{name}.*")
        if format == "npz":
            assert original(ds, np.load(path)) == expected[name]
        else:
            table = pd.read_csv(path) if format == "csv" else pd.read_parquet(path)
            rows = [np.hstack(row).squeeze().tolist() for row in table.itertuples(index=False)]
            assert sorted(rows) == expected[name]


def test_graphbolt_gets_the_members_as_seeds(made):
    ds, _, expected = made
    ds = gprep.reorder(ds)
    folder = gprep.export(ds, "graphbolt")
    (task,) = yaml.safe_load((folder / "metadata.yaml").read_text())["tasks"]
    for name, key in zip(PARTS, ("train_set", "validation_set", "test_set"), strict=True):
        (seeds,) = (array for array in task[key][0]["data"] if array["name"] == "seeds")
        assert original(ds, np.load(folder / seeds["path"])) == expected[name]
