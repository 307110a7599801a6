"""Neighbour sampling, checked and then timed beside the samplers that are installed."""

import gc
import json
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np
import torch

from gprep.bench.hardware import describe_hardware
from gprep.bench.sample_check import check_draws, check_features, hops_of
from gprep.bench.sample_peers import FEATURES, STRUCTURE, Entrant, Peers
from gprep.bench.timing import Timing
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.device import resolve_device, timed
from gprep.engine.limits import available_threads
from gprep.errors import DataError
from gprep.features.store import FeatureStore
from gprep.progress import log
from gprep.sampling.neighbor import NeighborLoader
from gprep.sampling.rules import open_graph
from gprep.sampling.seeds import Seeds

CPU = torch.device("cpu")
_GATHERED = ("feat", "label")
_BASELINE = "mapped files"
_FIRST_BATCH = """
import json, sys, time, gprep
options, start = json.load(sys.stdin), time.perf_counter()
next(iter(gprep.NeighborLoader(gprep.open(sys.argv[1]), **options)))
print(time.perf_counter() - start)
"""


def bench_sample(
    dataset: Dataset,
    device: str = "auto",
    *,
    fanout: Sequence[int] = (15, 10, 5),
    batch_size: int = 1024,
    split: str | None = None,
    batches: int = 40,
    repeat: int = 3,
    threads: int | None = None,
) -> dict[str, Any]:
    """Time runs of `batches` batches of shuffled seeds, and report as JSON.

    `ratio` is a method's time over that of gprep's CPU loader for the same work, with no store.
    """
    target, threads = resolve_device(device), threads or available_threads()
    open_graph(dataset)
    torch.set_num_threads(threads)
    node_type, ids = _seeds(dataset, split)
    batch_size = min(batch_size, len(ids))
    random = np.random.default_rng(0)
    seeds = np.concatenate([random.choice(ids, batch_size, replace=False) for _ in range(batches)])
    ours = _Ours(dataset, node_type, fanout, batch_size, threads)
    first = ours.loader(seeds, attributes=())[0]
    contenders = ours.contenders(target)
    if not dataset[0].typed:
        contenders = chain(contenders, Peers(dataset, fanout, batch_size, threads).contenders(ours.has_features))
    results = [_result(contender, seeds, batches, repeat, target) for contender in contenders]
    baselines = {r["work"]: r["seconds"] for r in results if (r["method"], r["setting"]) == ("gprep", _BASELINE)}
    for result in results:
        result["ratio"] = result["seconds"] / baselines[result["work"]]
    results.sort(key=lambda result: result["work"] != STRUCTURE)
    facts = {"fanout": list(fanout), "batch_size": batch_size, "nodes": first.num_nodes, "edges": first.num_edges}
    figures = {"first_batch_seconds": ours.first_batch(seeds), "results": results}
    return facts | figures | {"hardware": describe_hardware(target)}


class _Ours:
    def __init__(self, dataset: Dataset, node_type: str, fanout: Sequence[int], batch_size: int, threads: int) -> None:
        self._dataset, self._snapshot, self._type, self._fanout = dataset, snapshot_of(dataset), node_type, fanout
        self._batch_size, self._threads = batch_size, threads
        stored = {name for group in dataset.node_types for name in self._snapshot.columns[group]}
        self._attributes = [name for name in _GATHERED if name in stored]
        self.has_features = "feat" in stored
        self._to = "pyg" if find_spec("torch_geometric") else "torch"

    def loader(self, seeds: np.ndarray, **options: Any) -> NeighborLoader:
        options = {"batch_size": self._batch_size, "threads": self._threads} | options
        return NeighborLoader(self._dataset, self._fanout, (self._type, seeds), **options)

    def contenders(self, device: torch.device) -> Iterator[Entrant]:
        yield self._contender(STRUCTURE, _BASELINE, to="torch", attributes=())
        if self.has_features:
            yield self._contender(FEATURES, _BASELINE, to=self._to, attributes=self._attributes)
        for place in dict.fromkeys([CPU, device]):
            store = FeatureStore.load(self._dataset, place, attributes=self._attributes)
            if place == CPU and self.has_features:
                yield self._contender(FEATURES, "store on the CPU", to=self._to, store=store)
            for topology in ("device", "pinned") if place != CPU else ():
                setting, options = f"GPU, topology {topology}", {"store": store, "topology": topology, "threads": None}
                yield self._contender(STRUCTURE, setting, to="torch", attributes=(), **options)
                if self.has_features:
                    yield self._contender(FEATURES, setting, to=self._to, **options)

    def first_batch(self, seeds: np.ndarray) -> float:
        """Seconds from opening the dataset to a batch of NumPy arrays, in a new process. Loading Numba is included."""
        options: dict[str, Any] = {
            "fanout": list(self._fanout),
            "batch_size": self._batch_size,
            "threads": self._threads,
        }
        options |= {"attributes": self._attributes, "split": {self._type: seeds.tolist()}}
        command = [sys.executable, "-c", _FIRST_BATCH, str(self._dataset.path)]
        return float(
            subprocess.run(command, input=json.dumps(options), capture_output=True, text=True, check=True).stdout
        )

    def _contender(self, work: str, setting: str, **options: Any) -> Entrant:
        return Entrant(work, "gprep", setting, partial(self.loader, **options), partial(self._check, work))

    def _check(self, work: str, batch: Any) -> None:
        typed = self._dataset[0].typed
        nodes = {name: batch[name] if typed else batch for name in self._dataset.node_types}
        edges = {name: batch[name] if typed else batch for name in self._dataset.edge_types}
        check_draws(self._snapshot, "gprep", hops_of(nodes, edges, self._fanout))
        for name, own in nodes.items():
            if work == FEATURES and "feat" in self._snapshot.columns[name]:
                check_features(
                    self._snapshot, "gprep", name, own.n_id, own.x if self._to == "pyg" else own.node["feat"]
                )


def _seeds(dataset: Dataset, split: str | None) -> tuple[str, np.ndarray]:
    """The distinct nodes of the split's largest type."""
    train = dataset.splits.get("train")
    if split is None and (train is None or (isinstance(train, Mapping) and not train.keys() <= {*dataset.node_types})):
        given: Any = dict.fromkeys(dataset.node_types)
    else:
        given = split or "train"
    seeds = Seeds(dataset, given)
    by_type = seeds.request(seeds.by_type(np.arange(len(seeds)))).seeds
    if not len(seeds):
        raise DataError(f"{dataset.name} has no nodes to start from, so there is nothing to sample.")
    name = max(by_type, key=lambda name: len(by_type[name]))
    return name, np.unique(by_type[name])


def _result(contender: Entrant, seeds: np.ndarray, batches: int, repeat: int, device: torch.device) -> dict[str, Any]:
    """A run is a whole pass. The first, which starts any workers, is checked and not timed."""
    log.info("Timing %s (%s, %s)", contender.method, contender.work, contender.setting)
    gc.collect()  # This ends the workers of the loader before it, which PyG keeps in a cycle.
    loader = contender.loader(seeds)

    def run(check: bool = False) -> None:
        for step, batch in enumerate(loader):
            if check and step in (0, batches - 1):
                contender.check(batch)

    run(check=True)
    timing = Timing(tuple(timed(run, device)[1] / batches for _ in range(repeat)))
    names = {"work": contender.work, "method": contender.method, "setting": contender.setting}
    return names | {"seconds": timing.median, "spread": timing.spread}
