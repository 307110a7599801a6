"""Time the main job on a products-like archive, beside OGB with PyG, Polars with SciPy, and the floor of reading.

    python -m benchmarks.prepare FOLDER [--small FOLDER] [--plot FILE]

Each folder holds a products.zip; the small one is a tenth of the size. Every contender is a whole process that starts
from the archive and ends with its result on disk. Edge counts are checked against PyG's and SciPy's.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.processes import Usage, measure, median
from tests.support.server import serve_apart

PEER, SCRIPT, OURS = "OGB + PyG", "Polars + SciPy", "gprep prepare"
PIPE = "gprep fetch ogbn-products {0} -q | gprep validate -q | gprep dedup -q | gprep csr -q | gprep shard -q --json"


class Bench:
    def __init__(self, work: Path, repeat: int) -> None:
        self.root, self.repeat = work / "root", repeat
        os.environ["GPREP_ROOT"] = str(self.root)

    def once(self, script: str, *args: object) -> Usage:
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir()
        return measure(script, *args)

    def in_turns(self, scripts: dict[str, tuple[object, ...]]) -> dict[str, Usage]:
        """Taking turns spreads any drift of the machine over all contenders."""
        rounds = [{name: self.once(*script) for name, script in scripts.items()} for _ in range(self.repeat)]
        return {name: median([results[name] for results in rounds]) for name in scripts}


def whole_job(bench: Bench, folder: Path, small: Path | None) -> dict[str, Usage]:
    prepare, archive = "gprep prepare ogbn-products -q --json --mirror {}", folder / "products.zip"
    bench.once(f"{prepare} --reorder", small or folder)  # Compiles the kernels, once for each installation.
    with serve_apart(folder, None) as url:
        results = bench.in_turns(
            {
                OURS: (prepare, folder),
                "  --memory 1GiB": (f"{prepare} --memory 1GiB", folder),
                "  with the download": (prepare, url),
                "five-command pipe": (PIPE.format("--mirror {}"), folder),
                SCRIPT: ("python -m benchmarks.peers polars_and_scipy {} {}", archive, bench.root),
                "floor": ("python -m benchmarks.peers floor {}", archive),
            }
            | ({"  a tenth of the size": (prepare, small)} if small else {})
        )
    results[PEER] = bench.once("python -m benchmarks.peers ogb_and_pyg {} {} 2>/dev/null", archive, bench.root)
    edges = int(results[PEER].output.split()[-1])
    if int(results[SCRIPT].output) != edges:
        sys.exit(f"{SCRIPT} gave {results[SCRIPT].output} edges, but PyG has {edges}.")
    for name, usage in results.items():
        if "num_edges" in usage.output and "tenth" not in name and json.loads(usage.output)["num_edges"] != edges:
            sys.exit(f"{name} gave {usage.output}, but PyG has {edges} edges.")
        print(f"{name:22} {usage} {usage.wall / results[OURS].wall:6.2f}x")
    cores = len(os.sched_getaffinity(0))
    print(f"{edges:,} edges. Wall time is {results[OURS].wall * cores / results[OURS].cpu:.2f} x CPU / {cores} cores.")
    return results


def single_steps(bench: Bench, folder: Path) -> None:
    fetched = bench.once("gprep fetch ogbn-products -q --mirror {}", folder).output.strip()
    rounds = [
        (
            measure("gprep dedup {} -q --force | gprep csr -q --force --json", fetched),
            measure("python -m benchmarks.peers scipy_csr {}", fetched),
            measure("gprep dedup {} -q | gprep reorder -q --force", fetched),
        )
        for _ in range(bench.repeat)
    ]
    ours, scipy, reorder = zip(*rounds, strict=True)
    if {json.loads(run.output)["num_edges"] for run in ours} != {int(run.output.split()[0]) for run in scipy}:
        sys.exit("gprep and SciPy disagree.")
    call = median([run._replace(wall=float(run.output.split()[1])) for run in scipy])
    print(f"{'dedup | csr':22} {median(list(ours))}")
    print(f"{'SciPy tocsr, the call':22} {call.wall:7.1f} s {call.wall / median(list(ours)).wall:6.2f}x")
    print(f"{'reorder':22} {median(list(reorder))}")
    for name in ("python -c pass", "gprep --help", "gprep dedup ogbn-products 2>&1"):
        print(f"{name.removesuffix(' 2>&1'):26} {median([measure(name) for _ in range(11)]).wall:.3f} s")


def draw(results: dict[str, Usage], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, names = Figure((8, 2), layout="constrained"), [PEER, SCRIPT, OURS]
    panels = {"Seconds": [results[n].wall for n in names], "Peak memory, GiB": [results[n].peak / 2**30 for n in names]}
    for axes, (title, values) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        axes.bar_label(axes.barh(names, values, color=["#aaaaaa", "#aaaaaa", "#1f77b4"]), fmt="%.1f", padding=3)
        axes.set(title=title, xticks=[], xlim=(0, 1.2 * max(values)))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--small", type=click.Path(exists=True, path_type=Path))
@click.option("--repeat", default=3, help="Runs of each of gprep's contenders; the median is shown.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the chart in this file.")
def main(folder: Path, small: Path | None, repeat: int, plot: Path | None) -> None:
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(Path(work), repeat)
        results = whole_job(bench, folder, small)
        single_steps(bench, folder)
    if plot:
        draw(results, plot)


if __name__ == "__main__":
    main()
