"""Held-out data cannot reach training.

Two graphs differ only in what is held out. Both go through the same steps, and must give the same training batches.
"""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, reject
from hypothesis import strategies as st

import gprep
from gprep.ops.hashing import pair_keys
from gprep.ops.links.stored import known_links
from tests.support.sampling import contents

pytestmark = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")

NODES, KEPT, HELD, CUT = 24, 90, 30, 100
KNOWS, BUYS, BOUGHT = ("user", "knows", "user"), ("user", "buys", "item"), ("item", "bought_by", "user")
SHAPES = ("plain", "undirected", "triples", "typed")
SECRETS = ("future", "random links", "given links", "labels")

ANY_TIME = {
    "dedup": lambda ds: gprep.dedup(ds),
    "loops": lambda ds: gprep.dedup(ds, self_loops="drop"),
    "csr": lambda ds: gprep.csr(ds, rows="src"),
    "shard": lambda ds: gprep.shard(ds, count=3),
    "cast": lambda ds: gprep.cast(ds, "int8"),
    "rows": lambda ds: gprep.normalize(ds, method="l2"),
    "propagate": lambda ds: gprep.propagate(ds, hops=1, weight="weight"),
    "scaled hops": lambda ds: gprep.normalize(gprep.propagate(ds, hops=1), attribute="feat_hop1"),
    "export": lambda ds: gprep.import_(gprep.export(ds, "parquet")),
    # These two may be refused, then or by the split.
    "normalize": lambda ds: gprep.normalize(ds),
    "spread labels": lambda ds: gprep.propagate(ds, hops=1, attribute="label"),
}
# Before the split, these choose or number nodes by edges that are yet to be held out. The manual says so.
AFTERWARDS = {
    "merge": lambda ds: gprep.dedup(ds, reduce={"weight": "sum", "*": "last"}),
    "reorder": lambda ds: gprep.reorder(ds),
    "partition": lambda ds: gprep.partition(ds, 2),
    "component": lambda ds: gprep.subgraph(ds, largest_component=True),
    "some nodes": lambda ds: gprep.subgraph(ds, where="number > 2"),
    "some edges": lambda ds: gprep.subgraph(ds, where="weight > 0.1"),
}
STEPS = ANY_TIME | AFTERWARDS
SAMPLING = [
    {},
    {"weight": "weight"},
    {"before": "time"},
    {"before": "time", "newest": True},
    {"before": "time", "window": 40, "inclusive": True},
    {"before": "time", "weight": "weight", "replace": True},
]


def pairs_of(shape, secret, same, other):
    """Training links and held-out ones, all between different pairs of nodes unless they are events."""
    if secret == "future":
        return same.integers(NODES, size=(2, KEPT)), other.integers(NODES, size=(2, other.integers(1, 2 * HELD)))
    every = np.stack(np.divmod(np.arange(NODES**2), NODES) if shape == "typed" else np.triu_indices(NODES, 1))
    # A random split holds out the pairs whose hashes are the largest.
    early, late = np.array_split(every[:, pair_keys(*every, shape != "typed", np.uint64(0)).argsort()], 2, axis=1)
    kept, held = same.permutation(early, axis=1)[:, :KEPT], other.permutation(late, axis=1)[:, :HELD]
    return tuple(
        ends if shape == "typed" else rng.permuted(ends, axis=0) for ends, rng in ((kept, same), (held, other))
    )


def edge_rows(shape, count, first_time, rng):
    rows = {
        "time": rng.integers(CUT, size=count) + first_time,
        "weight": rng.random(count),
        "feat": rng.random((count, 2)),
    }
    return rows | ({"reltype": rng.integers(2, size=count)} if shape == "triples" else {})


def node_rows(secret, same, other):
    """The last few nodes appear after the cut, and the last third are not in the training split of nodes."""
    ids = np.arange(NODES)
    node = {"number": ids, "feat": same.random((NODES, 3)), "label": same.integers(3, size=NODES)}
    node["time"] = np.where(ids < NODES - 3, same.integers(-CUT, CUT // 2, size=NODES), CUT)
    if secret == "future":
        node["feat"][-3:], node["time"][-3:] = other.random((3, 3)), CUT + other.integers(CUT, size=3)
    if secret == "labels":
        node["label"][2 * NODES // 3 :] = other.integers(3, size=NODES // 3)
    return node


def written(folder, shape, secret, seed, version):
    same, other = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, version])
    for_links = np.random.default_rng(seed) if secret == "labels" else other

    def edges(secret, most=NODES):
        kept, held = pairs_of(shape, secret, same, for_links)
        if secret == "future":
            kept %= most
        rows = edge_rows(shape, KEPT, 0, same), edge_rows(shape, held.shape[1], CUT * (secret == "future"), for_links)
        return (kept, held), rows

    (kept, held), (kept_rows, held_rows) = edges(secret, NODES - 3)
    ends, edge, splits = kept, kept_rows, {}
    if secret == "given links":
        types = {"head_type": ["user"], "tail_type": ["item"]} if shape == "typed" else {}
        for name, (head, tail), rows in (("train", kept, kept_rows), ("test", held, held_rows)):
            splits[name] = {"head": head, "tail": tail, "tail_neg": (tail[:, None] + [1, 2]) % NODES, **rows}
            splits[name] |= {field: text * len(head) for field, text in types.items()}
    else:
        ends, edge = (
            np.hstack([kept, held]),
            {name: np.concatenate([kept_rows[name], held_rows[name]]) for name in edge},
        )
    graph = gprep.Graph(NODES, ends, node_rows(secret, same, other), edge)
    if shape == "typed":
        pairs, rows = edges("future", NODES - 3)
        count = None if secret == "future" else KEPT
        others = {name: np.concatenate([each[name] for each in rows])[:count] for name in edge}
        graph = gprep.Graph(
            {"user": NODES, "item": NODES},
            {BUYS: ends, BOUGHT: ends[::-1], KNOWS: np.hstack(pairs)[:, :count]},
            {name: node_rows(secret, same, other) for name in ("user", "item")},
            {BUYS: edge, BOUGHT: edge, KNOWS: others},
        )
    return gprep.write(graph, Path(tempfile.mkdtemp(dir=folder), "graph"), splits=splits)


def split(ds, shape, secret):
    if secret == "given links":
        return ds
    if secret == "labels":
        return gprep.split(ds, by="number", at=2 * NODES // 3, type="user" if shape == "typed" else None)
    options = {"at": CUT} if secret == "future" else {"ratios": (0.75, 0.125, 0.125)}
    kind = {"type": BUYS} if shape == "typed" else {"undirected": shape == "undirected"}
    return gprep.split(ds, on="edges", negatives=1, **options, **kind)


def training_batches(folder, shape, secret, seed, version, before=(), after=(), sampling=SAMPLING[0], corrupt="dst"):
    ds = written(folder, shape, secret, seed, version)
    ds = gprep.dedup(ds, undirected=True) if shape == "undirected" else ds
    for step in before:
        ds = STEPS[step](ds)
    ds = split(ds, shape, secret)
    for step in after:
        ds = STEPS[step](ds)
    options = {
        "dataset": gprep.csr(ds),
        "fanout": [3, 2],
        "split": "train",
        "batch_size": 32,
        "shuffle": True,
    } | sampling
    if secret == "labels":
        loaders = [gprep.NeighborLoader(**options)]
    else:
        loaders = [
            gprep.LinkLoader(negatives=count, corrupt=end, **options) for count, end in ((2, corrupt), (None, "dst"))
        ]
    batches = [contents(batch) for loader in loaders for batch in loader]
    for rows in (rows for batch in batches for rows in batch.values() if "node" in rows):
        del rows["node"]["label"]  # Every sampled node brings its own, which a loss takes from the seeds alone.
    assert batches
    return batches


def assert_no_leak(folder, shape, secret, seed=0, **choices):
    first, second = (training_batches(folder, shape, secret, seed, version, **choices) for version in range(2))
    if repr(first) != repr(second):  # As text, so that NaN equals NaN.
        raise AssertionError("A training batch has changed")


@pytest.mark.parametrize("secret", SECRETS)
@example(shape="plain", seed=0, before=["scaled hops"], after=[], sampling={}, corrupt="dst")
@given(
    shape=st.sampled_from(SHAPES),
    seed=st.integers(0, 999),
    before=st.lists(st.sampled_from(list(ANY_TIME)), max_size=2),
    after=st.lists(st.sampled_from(list(STEPS)), max_size=3),
    sampling=st.sampled_from(SAMPLING),
    corrupt=st.sampled_from(["dst", "src", "both"]),
)
def test_training_batches_do_not_change_with_what_is_held_out(
    tmp_path, secret, shape, seed, before, after, sampling, corrupt
):
    choices = {"before": before, "after": after, "sampling": sampling, "corrupt": corrupt}
    try:
        assert_no_leak(tmp_path, shape, secret, seed, **choices)
    except gprep.UsageError as error:
        if not any(words in str(error) for words in ("before `gprep normalize`", "the held-out ones away")):
            raise
        reject()


def _knowing_all(snapshot, links, engine, training=False, graph=True):
    return known_links(snapshot, links, engine, False, graph)


PLANTED = {
    "negatives avoid held-out links": ("sampling.negatives.known_links", _knowing_all, "plain", "random links", {}),
    "so do those that are drawn again": (
        "ops.following.known_links",
        _knowing_all,
        "plain",
        "given links",
        {"after": ["some nodes"]},
    ),
    "the reverse type keeps its edges": ("ops.links.reverses.reverses_of", lambda *_: [], "typed", "random links", {}),
    "other timed types are not cut": ("steps.split.holdout.timed_types", lambda *_: [], "typed", "future", {}),
    "hops are not computed again": (
        "steps.split.with_fresh_hops",
        lambda _, manifest, *__: manifest,
        "plain",
        "random links",
        {"before": ["propagate"]},
    ),
    "statistics count later nodes": (
        "steps.normalize.fitted_rows",
        lambda *_: None,
        "plain",
        "future",
        {"after": ["normalize"]},
    ),
    "statistics from before the split pass": (
        "steps.split.checks.check_not_fitted",
        lambda *_: None,
        "triples",
        "future",
        {"before": ["normalize"]},
    ),
    "propagated labels pass": (
        "steps.split.checks.check_labels_unspread",
        lambda *_: None,
        "plain",
        "labels",
        {"before": ["spread labels"]},
    ),
}


@pytest.mark.parametrize("leak", PLANTED)
def test_a_planted_leak_is_found(tmp_path, leak):
    target, fault, shape, secret, choices = PLANTED[leak]
    with mock.patch(f"gprep.{target}", fault), pytest.raises(AssertionError, match="A training batch has changed"):
        assert_no_leak(tmp_path, shape, secret, **choices)


def _small(folder):
    node = {"feat": np.arange(8.0)[:, None], "label": np.arange(8.0)}
    graph = gprep.Graph(8, [range(8), [*range(1, 8), 0]], node=node, edge={"feat": np.arange(8.0)[:, None]})
    return gprep.write(graph, folder / "ring")


def test_node_features_may_be_scaled_before_a_random_split_of_edges(tmp_path):
    with pytest.raises(gprep.UsageError, match=r"before `gprep normalize`.*node\.feat"):
        gprep.split(gprep.normalize(_small(tmp_path)), on="edges")
    scaled = gprep.normalize(gprep.open(tmp_path / "ring"), attribute="node.feat")
    np.testing.assert_array_equal(gprep.split(scaled, on="edges")[0].node["feat"], scaled[0].node["feat"])


def test_labels_are_propagated_beside_an_attached_split_only_as_the_training_ones(tmp_path):
    ds, split = _small(tmp_path), {"train": np.arange(4), "test": np.arange(4, 8)}
    with pytest.raises(gprep.UsageError, match="the held-out ones away"):
        gprep.attach(gprep.propagate(ds, attribute="label"), split=split)
    known = gprep.attach(ds, split=split, node_attr={"known": np.array([0.0, 1, 2, 3, 0, 0, 0, 0])})
    spread = gprep.propagate(known, hops=1, norm="row", attribute="known")
    assert np.ravel(spread[0].node["known_hop1"]).tolist() == [0, 0, 1, 2, 3, 0, 0, 0]
