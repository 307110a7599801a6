"""Time sampling by time and by weight on a graph with hubs, beside pyg-lib if that is installed.

    python -m benchmarks.temporal [--scale 1] [--threads 2]

At scale 1, 500,000 users have 10 million events with 50,000 items, whose popularity follows 1/rank. Events have
uniform times and weights, and are stored in both directions. A batch has 512 users with times in the later half, and
the fan-outs 32 and 16. Each sampler is timed alone and with `--threads` threads or workers, and its better time counts.
Run it in the environment for PyG that .ci/interop makes.
"""

import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import torch
from torch.utils.data import DataLoader

import gprep
from gprep.bench.timing import measure

FANOUT, BATCH_SIZE, END_OF_TIME = [32, 16], 512, 10**9
WORKS: dict[str, dict[str, Any]] = {
    "Uniform among earlier edges": {"timed": True},
    "The newest edges": {"timed": True, "newest": True},
    "By weight": {"timed": False},
}
DEGREES, DRAWS = (1000, 1_000_000), 4096
CPU = torch.device("cpu")


class Csc(NamedTuple):
    """The graph with each row in order of time, as pyg-lib needs it."""

    indptr: np.ndarray
    sources: np.ndarray
    times: np.ndarray
    weights: np.ndarray


class Drawn(NamedTuple):
    """A batch: each node's id and seed, and each edge's local ends and its time in the graph that was sampled."""

    n_id: np.ndarray
    seeds: np.ndarray | None
    expanded: list[int]
    destinations: np.ndarray
    e_id: np.ndarray
    times: np.ndarray


def events(scale: float, rng: np.random.Generator) -> tuple[gprep.Graph, int]:
    users, items, count = (max(round(size * scale), 1) for size in (500_000, 50_000, 10_000_000))
    popularity = np.cumsum(1 / np.arange(1, items + 1))
    ends = np.stack(
        [rng.integers(users, size=count), users + popularity.searchsorted(rng.random(count) * popularity[-1])]
    )
    edge = {"time": rng.integers(END_OF_TIME, size=count), "weight": 1 - rng.random(count, np.float32)}
    both_ways = {name: np.tile(values, 2) for name, values in edge.items()}
    return gprep.Graph(users + items, np.hstack([ends, ends[::-1]]), edge=both_ways), users


def by_time(dataset: gprep.Dataset) -> Csc:
    graph = dataset[0]
    (sources, destinations), times = graph.edge_index, np.asarray(graph.edge["time"])
    order = np.lexsort((times, destinations))
    indptr = destinations.searchsorted(np.arange(graph.num_nodes + 1, dtype=destinations.dtype))
    return Csc(indptr, sources[order].astype(np.int64), times[order], np.asarray(graph.edge["weight"])[order])


def verify(who: str, csc: Csc, drawn: Drawn, before: np.ndarray, timed: bool, newest: bool = False) -> None:
    """Each node has as many distinct edges of its own row as it should, none is too late, and the newest are."""
    hops = np.arange(len(FANOUT)).repeat(drawn.expanded)
    order = drawn.destinations.argsort(kind="stable")
    bounds = drawn.destinations[order].searchsorted(np.arange(len(hops) + 1))
    for node, hop in enumerate(hops):
        start, stop = csc.indptr[drawn.n_id[node] : drawn.n_id[node] + 2]
        own, allowed = order[bounds[node] : bounds[node + 1]], csc.times[start:stop]
        if drawn.seeds is not None and timed:
            allowed = allowed[: allowed.searchsorted(before[drawn.seeds[node]])]
        edges, times, count = drawn.e_id[own], np.sort(drawn.times[own]), min(FANOUT[hop], len(allowed))
        right = len(set(edges)) == len(edges) == count and ((edges >= start) & (edges < stop)).all()
        if right and count:
            right = (times == allowed[-count:]).all() if newest else times[-1] <= allowed[-1]
        if not right:
            raise click.ClickException(f"{who} gave node {drawn.n_id[node]} the wrong edges.")


def seconds_for(batches: Iterable[Any], repeat: int) -> float:
    return measure(lambda: sum(1 for _ in batches), CPU, repeat).median


def our_loaders(
    dataset: gprep.Dataset, seeds: np.ndarray, before: np.ndarray, threads: int, timed: bool, newest: bool = False
) -> tuple[list[Any], Drawn]:
    options: dict[str, Any] = {"before": before, "newest": newest} if timed else {"weight": "weight"}
    loader = partial(gprep.NeighborLoader, dataset, FANOUT, seeds, batch_size=BATCH_SIZE, attributes=[], **options)
    batch = loader()[0]
    times = dataset[0].edge["time"][batch.e_id]
    drawn = Drawn(batch.n_id, batch.batch, batch.num_sampled_nodes[:-1], batch.edge_index[1], batch.e_id, times)
    return [loader(threads=count) for count in {1, threads}], drawn


def peer_loaders(
    csc: Csc, seeds: np.ndarray, before: np.ndarray, threads: int, timed: bool, newest: bool = False
) -> tuple[list[Any], Drawn]:
    """Workers drop their batches, so that they are not charged for sending them."""
    neighbor_sample = import_module("pyg_lib").sampler.neighbor_sample
    indptr, sources, times, weights = map(torch.from_numpy, csc)

    def sample(start: int) -> Any:
        ids, until = (torch.from_numpy(array[start : start + BATCH_SIZE]) for array in (seeds, before))
        options: dict[str, Any] = {"edge_weight": weights}
        if timed:  # It also takes edges at exactly the seed's time.
            strategy = "last" if newest else "uniform"
            options = {"edge_time": times, "seed_time": until - 1, "disjoint": True, "temporal_strategy": strategy}
        return neighbor_sample(indptr, sources, ids, FANOUT, csc=True, **options)

    _, destinations, nodes, e_id, counts, _ = sample(0)
    owners, n_id = nodes.numpy().T if timed else (None, nodes.numpy())
    drawn = Drawn(n_id, owners, counts[:-1], destinations.numpy(), e_id.numpy(), csc.times[e_id.numpy()])
    starts: Any = range(0, len(seeds), BATCH_SIZE)
    loader: Callable[..., Any] = partial(DataLoader, starts, None, collate_fn=lambda start: len(sample(start)))
    return [loader(), *([loader(num_workers=threads, persistent_workers=True)] if threads > 1 else [])], drawn


def one_draw(folder: Path, degree: int, rng: np.random.Generator, repeat: int) -> dict[str, float]:
    """The seconds for one edge of a node with this degree, in a batch of copies of it that have different times."""
    edge = {"time": rng.integers(END_OF_TIME, size=degree), "weight": 1 - rng.random(degree, np.float32)}
    star = gprep.Graph(degree, [np.arange(degree), np.zeros(degree, np.int64)], edge=edge)
    dataset = gprep.csr(gprep.write(star, folder / f"star-{degree}"), root=folder)
    seeds, before, seconds = np.zeros(DRAWS, np.int64), rng.integers(END_OF_TIME // 2, END_OF_TIME, DRAWS), {}
    for work, options in zip(
        WORKS, ({"before": before}, {"before": before, "newest": True}, {"weight": "weight"}), strict=True
    ):
        draw = partial(gprep.sample, dataset, seeds, [1], **options)
        sub = draw()
        if sub.num_edges != DRAWS or ("before" in options and (dataset[0].edge["time"][sub.e_id] >= before).any()):
            raise click.ClickException(f"The draws at degree {degree:,} are wrong.")
        seconds[work] = measure(draw, CPU, repeat).median / DRAWS
    return seconds


@click.command(help=__doc__)
@click.option("--scale", default=1.0)
@click.option("--threads", default=2)
@click.option("--batches", default=20)
@click.option("--repeat", default=3)
def main(scale: float, threads: int, batches: int, repeat: int) -> None:
    rng, has_peer = np.random.default_rng(0), find_spec("pyg_lib") is not None
    with tempfile.TemporaryDirectory() as root:
        graph, users = events(scale, rng)
        dataset = gprep.shard(gprep.write(graph, Path(root, "events")), root=root)
        csc = by_time(dataset)
        seeds = np.concatenate([rng.choice(users, BATCH_SIZE, replace=False) for _ in range(batches)])
        before = rng.integers(END_OF_TIME // 2, END_OF_TIME, len(seeds))
        click.echo(f"{dataset.num_edges:,} edges; the largest degree is {np.diff(csc.indptr).max():,}\n")
        samplers = {"gprep": partial(our_loaders, dataset)} | (
            {"pyg-lib": partial(peer_loaders, csc)} if has_peer else {}
        )
        for work, options in WORKS.items():
            best = {}
            for who, make in samplers.items():
                loaders, drawn = make(seeds, before, threads, **options)
                verify(who, csc, drawn, before, **options)
                best[who] = min(seconds_for(loader, repeat) for loader in loaders) / batches
                click.echo(f"{work:28} {who:8} {best[who] * 1e3:9.2f} ms a batch of {len(drawn.e_id):,} edges")
            if has_peer:
                click.echo(f"{work:28} pyg-lib / gprep: {best['pyg-lib'] / best['gprep']:.2f}x")
        degrees = DEGREES[0], max(round(DEGREES[1] * scale), 2 * DEGREES[0])
        low, high = (one_draw(Path(root), degree, rng, repeat) for degree in degrees)
    click.echo(f"\nOne draw at degree {degrees[0]:,} and at degree {degrees[1]:,}")
    for work in WORKS:
        click.echo(f"{work:28} {low[work] * 1e9:7.0f} ns {high[work] * 1e9:7.0f} ns  {high[work] / low[work]:.2f}x")


if __name__ == "__main__":
    main()
