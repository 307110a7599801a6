"""Time neighbour sampling against its targets.

    python -m benchmarks.sample SOURCE [--name ogbn-products] [--device cuda]

SOURCE is whatever `gprep prepare` takes. The targets are for products at its full size, on two cores; on other graphs
they are only a yardstick. A peer is timed if it is installed, so run this in each environment that .ci/interop makes.
With a GPU, the CPU loader that it is compared with still has two threads.
"""

import tempfile
from pathlib import Path

import click

import gprep
from gprep.bench.hardware import summarise_hardware
from gprep.bench.sample import bench_sample
from gprep.bench.sample_peers import FEATURES, STRUCTURE

PEERS = ((STRUCTURE, "pyg-lib", 7), (STRUCTURE, "GraphBolt", 5), (FEATURES, "PyG's NeighborLoader", 5))
GPU_TARGET, FIRST_BATCH_SECONDS = 20, 2


@click.command(help=__doc__)
@click.argument("source")
@click.option("--name", help="The catalogue's name for an archive.")
@click.option("--device", default="cpu")
@click.option("--threads", default=2)
@click.option("--batches", default=40)
@click.option("--repeat", default=3)
def main(source: str, name: str | None, device: str, **options) -> None:
    with tempfile.TemporaryDirectory() as root:
        prepared = Path(source, "manifest.json").exists()
        dataset = gprep.open(source) if prepared else gprep.prepare(source, name=name, root=root)
        report = bench_sample(dataset, device, **options)
    click.echo(summarise_hardware(report["hardware"]))
    click.echo(f"{report['nodes']:,} nodes and {report['edges']:,} edges in a batch\n")
    for r in report["results"]:
        click.echo(f"{r['work']:14} {r['method']:21} {r['setting']:27} {r['seconds'] * 1e3:8.2f} ms ±{r['spread']:.0%}")

    def fastest(work: str, method: str, on_gpu: bool = False) -> float | None:
        own = (r for r in report["results"] if (r["work"], r["method"]) == (work, method))
        return min((r["seconds"] for r in own if r["setting"].startswith("GPU") == on_gpu), default=None)

    click.echo()
    mapped = {r["work"]: r["seconds"] for r in report["results"] if r["setting"] == "mapped files"}
    for work, method, goal in PEERS:
        if theirs := fastest(work, method):
            click.echo(f"{method} / gprep from mapped files, {work}: {theirs / mapped[work]:.2f}x (target {goal}x)")
    if on_gpu := fastest(FEATURES, "gprep", on_gpu=True):
        click.echo(f"CPU / GPU, {FEATURES}: {fastest(FEATURES, 'gprep') / on_gpu:.2f}x (target {GPU_TARGET}x)")
    click.echo(f"First batch: {report['first_batch_seconds']:.2f} s (target {FIRST_BATCH_SECONDS} s)")


if __name__ == "__main__":
    main()
