"""Time the feature store against its targets, on features the size of ogbn-products'.

    python -m benchmarks.gather [DATASET] [--device cuda] [--scale 0.1]

Without a dataset it generates one: 100 float32 features a node, heavy-tailed degrees, shuffled ids, 8 shards.
Files are read from the page cache, by gprep and by `np.load` alike.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import torch

import gprep
from gprep.bench.gather import bench_gather
from gprep.bench.hardware import summarise_hardware
from gprep.bench.timing import Timing
from gprep.engine.device import resolve_device, timed

NODES, WIDTH = 2_449_029, 100
SMALL_GATHERS = (1_000, 50_000)


def generate(folder: Path, scale: float = 1.0) -> gprep.Dataset:
    """Degrees have the shape of the synthetic products graph's, with a sixth of its edges."""
    rng, nodes = np.random.default_rng(0), int(NODES * scale)
    degrees = np.ceil(4 * np.minimum(rng.lognormal(0.0, 1.2, nodes), 700.0)).astype(np.int64)
    ends = np.repeat(np.arange(nodes, dtype=np.int32), degrees)
    graph = gprep.Graph(
        nodes, np.stack([rng.permutation(ends), ends]), {"feat": rng.random((nodes, WIDTH), np.float32)}
    )
    return gprep.shard(gprep.write(graph, folder / "whole"), count=8, root=folder)


def time_loading(dataset: gprep.Dataset, device: torch.device, folder: Path, repeat: int) -> tuple[float, float]:
    """Median seconds for the store, and for `np.load` of one file and a copy to the device."""
    np.save(folder / "feat.npy", dataset[0].node["feat"])

    def median(work) -> float:
        return Timing(tuple([timed(work, device)[1] for _ in range(repeat + 1)][1:])).median

    return (
        median(lambda: gprep.FeatureStore.load(dataset, device, attributes="feat")),
        median(lambda: torch.from_numpy(np.load(folder / "feat.npy")).to(device)),
    )


@click.command(help=__doc__)
@click.argument("path", required=False, type=click.Path(exists=True))
@click.option("--device", default="auto")
@click.option("--scale", default=1.0, help="Size of the generated dataset, relative to ogbn-products.")
@click.option("--rows", default=500_000, help="Rows in a gather.")
@click.option("--repeat", default=9)
def main(path: str | None, device: str, scale: float, rows: int, repeat: int) -> None:
    target = resolve_device(device)
    with tempfile.TemporaryDirectory() as name:
        dataset = gprep.open(path) if path else generate(Path(name), scale)
        options = {"attribute": "feat", "rows": rows, "repeat": repeat}
        report = bench_gather(dataset, device, **options)
        mapped = bench_gather(dataset, device, caches=[0], memory=0, **options)
        small = {n: bench_gather(dataset, device, caches=["100%"], **options | {"rows": n}) for n in SMALL_GATHERS}
        ours, theirs = time_loading(dataset, target, Path(name), repeat)

    results = report["results"] + [r | {"cache": "mapped"} for r in mapped["results"] if r["method"] == "gprep"]
    click.echo(summarise_hardware(report["hardware"]))
    click.echo(f"{dataset.num_nodes:,} nodes in {len(dataset.shards)} shards; {rows:,} rows of {report['dtype']}\n")
    for r in results:
        method = f"gprep, {r['cache']} ({r['hit_rates']['device']:.0%} hits)" if "cache" in r else r["method"]
        click.echo(
            f"{r['ids']:8} {method:28} {r['seconds'] * 1e3:9.3f} ms ±{r['spread']:4.0%} {r['gb_per_s']:8.1f} GB/s"
        )
    click.echo()
    slowdowns = {}
    for count, each in small.items():
        store, peer = (
            r["seconds"] * 1e6 for r in each["results"] if r["ids"] == "uniform" and "CPU" not in r["method"]
        )
        click.echo(f"{count:,} rows, all on the device: gprep {store:.0f} µs; index_select {peer:.0f} µs")
        slowdowns[count] = store / peer
    click.echo(f"Loading: gprep {ours:.3f} s; np.load and a copy to {target} {theirs:.3f} s")

    speed = {(r["ids"], r.get("cache", r["method"])): r["gb_per_s"] for r in results}
    targets = [("All on the device / index_select", speed["uniform", "100%"] / speed["uniform", "index_select"], 1)]
    if target.type == "cuda":
        upload = report["hardware"]["upload_gb_per_s"]
        copy = speed["skewed", "CPU gather, then copy"]
        targets += [
            (f"Pinned tier / upload bandwidth ({upload:.1f} GB/s)", speed["uniform", "0%"] / upload, 0.8),
            ("A fifth cached, skewed / CPU gather and copy", speed["skewed", "20%"] / copy, 5),
            ("Loading / np.load and .cuda()", theirs / ours, 2),
        ]
    else:
        targets += [("Mapped shards / index_select", speed["uniform", "mapped"] / speed["uniform", "index_select"], 1)]
    for label, ratio, goal in targets:
        click.echo(f"{label:48} {ratio:6.2f}x (target {goal}x)")
    label, most = f"Time for {SMALL_GATHERS[0]:,} rows / index_select's", 3 if target.type == "cuda" else 1.5
    click.echo(f"{label:48} {slowdowns[SMALL_GATHERS[0]]:6.2f}x (target at most {most}x)")


if __name__ == "__main__":
    main()
