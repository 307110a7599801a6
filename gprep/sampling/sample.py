"""Sampling one subgraph."""

from typing import Any

import numpy as np

from gprep.dataset.dataset import Dataset
from gprep.format.snapshot import PathLike
from gprep.model.indexing import whole_number
from gprep.model.subgraph import Subgraph
from gprep.sampling.cpu.backend import NumbaSampling
from gprep.sampling.rules import check_rules, open_graph
from gprep.sampling.sampler import Sampler
from gprep.sampling.seeds import Seeds
from gprep.spelling import public


@public
def sample(
    dataset: Dataset | PathLike,
    seeds: Any,
    fanout: Any,
    *,
    seed: int = 0,
    replace: bool = False,
    weight: str | None = None,
    before: Any = None,
    time: str = "time",
    newest: bool = False,
    inclusive: bool = False,
    window: Any = None,
    static: Any = (),
) -> Subgraph:
    """The seeds and their sampled incoming edges, as a graph without attributes. Edges point from neighbour to node.

    `seeds` is ids, a mask or a split's name; in a typed graph, `(type, ids)` or ids by type. `fanout` has the most
    edges that a node gets at each hop, the seeds' first, or -1 for all; it may be a mapping by edge type.

    `weight` names an edge attribute to sample in proportion to. `before` has a time for each seed, or names the node
    attribute that does. Each seed then gets its own subgraph, of edges whose attribute `time`, and their source's,
    is earlier or with `inclusive` the same: chosen at random, or the `newest`. `window` limits how far back they lie,
    as a duration such as "30d" for dates or a number for bare times. `static` names the edge types that hold at all
    times; one that has no time, and none at either end, must be among them.
    """
    snapshot = open_graph(dataset)
    rules = check_rules(
        snapshot,
        fanout,
        replace=replace,
        weight=weight,
        time=time,
        newest=newest,
        timed=before is not None,
        inclusive=inclusive,
        window=window,
        static=static,
    )
    chosen = Seeds(dataset if isinstance(dataset, Dataset) else Dataset(snapshot), seeds)
    chosen.set_times(before, rules)
    request = chosen.request(chosen.by_type(np.arange(len(chosen))))
    random = np.random.default_rng(whole_number("seed", seed, 0))
    return Sampler(snapshot, rules, NumbaSampling()).sample(request, random)
