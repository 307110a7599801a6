"""Each stage's output is pinned beside its `version`, since a stored result is reused for as long as that stays."""

import sys

import numpy as np
import pytest
from torch_geometric.nn import SimpleConv

import gprep
from gprep.format.manifest_io import digest_of
from gprep.pipeline.stage import Stage
from tests.support import archives
from tests.support.reference import REPOSITORY

SHOP = REPOSITORY / "configs/shop.toml"
pytestmark = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")

# If a digest changes, raise the stage's `version` and change both here. Never change a digest alone.
PINS = {
    "tudataset": (3, "f2c3028dfb5f"),
    "export": (3, "f7a12d2df1f8"),
    "write": (1, "096faf606243"),
    "demo": (1, "cb6b59fa69cb"),
    "fetch": (1, "36b4a4098949"),
    "import": (4, "f7a12d2df1f8"),
    "attach": (3, "5f999a46bdde"),
    "conform": (1, "4ad4bea05784"),
    "derive": (1, "00c4a7224a0d"),
    "append": (4, "a440c6f85292"),
    "dedup": (5, "319bffaf31e0"),
    "csr": (2, "a1ae3a834c69"),
    "reorder": (2, "85f8b010cdb2"),
    "partition": (2, "66ab8fc32aef"),
    "smiles": (3, "9e867d0df57e"),
    "cast": (1, "473d6de35a05"),
    "shard": (2, "9f200f5ba541"),
    "split": (5, "cd2fe77984b9"),
    "subgraph": (4, "7a75a57af37e"),
    "normalize": (3, "927475140e8d"),
    "infer": (1, "e7197d5cd9a0"),
    "propagate": (1, "c02be7b1cabf"),
}


def graph(folder):
    """Made by arithmetic, so that no library's random numbers decide it. Its hubs have more edges than are sampled."""
    n, e = np.arange(600), np.arange(30_000)
    src = e * e // 7 % 600
    dst = src // 100 * 100 + e * e * e // 11 % (1 + e % 100)
    dst[::9] = e[::9] % 600
    node = {"feat": (n[:, None] * [1, 3, 7] % 17 / 8).astype(np.float32), "label": n % 3}
    splits = {"train": n[::2]}
    return gprep.write(gprep.Graph(600, [src, dst], node, {"w": e % 5}), folder / "graph", splits=splits)


def fetched(folder):
    files = {"raw/edge.csv.gz": "0,1\n2,1\n", "raw/num-node-list.csv.gz": "3\n", "raw/num-edge-list.csv.gz": "2\n"}
    archives.write_tree(folder / "mirror/ogbn_products", files | {"raw/node-feat.csv.gz": "0.5\n1\n2\n"})
    return gprep.fetch("ogbn-products", mirror=folder / "mirror")


def table(folder, text):
    (folder / "table.csv").write_text(text)
    return folder / "table.csv"


def coded(folder):
    return gprep.import_(table(folder, "src,dst,r\n0,1,a\n1,0,b\n"), relation="r")


def tudataset(folder):
    files = {"A": "1, 2\n2, 1\n3, 4\n", "graph_indicator": "1\n1\n2\n2\n", "graph_labels": "1\n-1\n"}
    for name, text in (files | {"node_attributes": "0.5\n1\n2\n3\n"}).items():
        (folder / f"T_{name}.txt").write_text(text)
    return gprep.import_(folder)


RUNS = {
    "write": graph,
    "tudataset": tudataset,
    "export": lambda folder: gprep.import_(gprep.export(gprep.import_(SHOP), "parquet")),
    "demo": lambda folder: gprep.fetch("demo"),
    "fetch": fetched,
    "import": lambda folder: gprep.import_(SHOP),
    "attach": lambda folder: gprep.attach(graph(folder), nodes=table(folder, "id,score\n5,0.5\n2,1\n")),
    "append": lambda folder: gprep.append(graph(folder), table(folder, "src,dst,w\n5,600,1\n")),
    "conform": lambda folder: gprep.prepare(
        gprep.import_(table(folder, "src,dst,r\n0,1,b\n"), relation="r"), like=coded(folder)
    ),
    "derive": lambda folder: gprep.prepare(graph(folder), like=gprep.cast(gprep.normalize(graph(folder), method="l1"))),
    "dedup": lambda folder: gprep.dedup(graph(folder), undirected=True, reduce={"w": "max"}, keep_ids=True),
    "csr": lambda folder: gprep.csr(graph(folder), rows="src"),
    "reorder": lambda folder: gprep.reorder(graph(folder)),
    "partition": lambda folder: gprep.partition(graph(folder), assignment=table(folder, "0\n1\n2\n" * 200)),
    "smiles": lambda folder: gprep.import_(table(folder, "smiles,y\nCCO,1\nc1ccccc1,0\n"), smiles="smiles", label="y"),
    "cast": lambda folder: gprep.cast(graph(folder), "int8"),
    "shard": lambda folder: gprep.shard(graph(folder), count=3),
    "split": lambda folder: gprep.split(gprep.split(graph(folder), stratify="label"), on="edges", negatives=1),
    "subgraph": lambda folder: gprep.subgraph(graph(folder), where="label > 0"),
    "normalize": lambda folder: gprep.normalize(graph(folder), method="l1"),
    "infer": lambda folder: gprep.infer(graph(folder), [SimpleConv(aggr="max")]),
    "propagate": lambda folder: gprep.propagate(graph(folder), hops=1, norm="row"),
}


def pin_of(dataset, name):
    """A run may end in a later stage, as `partition` ends in `shard`."""
    manifest = dataset._snapshot.manifest
    versions = {step.name: step.version for step in manifest.steps}
    contents = [[array.dtype, array.shape, [part.digest for part in array.parts]] for array in manifest.arrays()]
    return versions.get(name, manifest.steps[-1].version), digest_of(contents)[:12]


@pytest.mark.parametrize("name", RUNS)
def test_the_same_version_gives_the_same_bytes(name, tmp_path):
    assert pin_of(RUNS[name](tmp_path), name) == PINS[name]


def test_every_stage_that_writes_is_pinned():
    def names(kind):
        for child in kind.__subclasses__():
            if child.__module__ in sys.modules:  # Another test declares a step, and then unloads it.
                yield getattr(child, "name", None)
            yield from names(child)

    assert all(getattr(gprep, name) for name in gprep.__all__)
    assert set(names(Stage)) - {None, "validate"} <= PINS.keys()
