"""gprep bench-spmm."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import dataset_argument, device_option, threads_option

if TYPE_CHECKING:
    from gprep import Dataset


@command("bench-spmm")
@dataset_argument
@device_option
@click.option(
    "--reduce",
    "reductions",
    type=click.Choice(["sum", "add", "mean", "min", "max"]),
    multiple=True,
    default=["sum"],
    show_default=True,
    help="Reduction to time; repeatable.",
)
@click.option(
    "--dim",
    "dims",
    type=click.IntRange(1),
    metavar="N",
    multiple=True,
    help="Feature width; repeatable.  [default: the dataset's, or 128]",
)
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float64", "float16", "bfloat16"]),
    default="float32",
    show_default=True,
    help="Type of the features.",
)
@click.option("--backward", is_flag=True, help="Time the features' gradient as well.")
@click.option(
    "--edge-type", metavar="SRC/REL/DST", help="Edges to use, or their relation.  [default: the largest type]"
)
@click.option("--repeat", type=click.IntRange(1), metavar="N", default=5, show_default=True, help="Timed runs.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw a chart: .png, .svg or .pdf.")
@threads_option
def bench_spmm(dataset: "Dataset", plot: Path | None, run: dict[str, Any], **options: Any) -> None:
    """Check and time SpMM beside torch and SciPy.

    It takes any dataset, and builds CSR itself if it must. The features are random.

    \b
    Example: gprep fetch demo | gprep dedup | gprep bench-spmm --reduce sum --reduce max --dim 64
    """
    from gprep.bench import spmm, spmm_report

    if plot:
        spmm_report.check_chart(plot)
    report = spmm.bench_spmm(dataset, threads=run["threads"], **options)
    output.settings().root.set_last(dataset.path)
    as_json = output.settings().json
    output.table("", [""], [[line] for line in spmm_report.summary(report)], result=not as_json)
    for case in report["cases"]:
        rows = map(spmm_report.cells, case["results"])
        output.table(spmm_report.title(report, case), spmm_report.HEADER, rows, result=not as_json)
    if plot:
        spmm_report.draw(report, dataset.name, plot)
    if as_json:
        output.print_json(dataset, **report)
