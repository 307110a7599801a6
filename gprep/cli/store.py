"""gprep load and gprep bench-gather"""

from typing import TYPE_CHECKING, Any

import click

from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import dataset_argument, device_option, threads_option, together

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset

_store_resources = together(
    click.option(
        "--memory", metavar="SIZE", help="Host memory for rows; the rest stay mapped.  [default: half of the job's]"
    ),
    threads_option,
)


@command()
@dataset_argument
@device_option
@click.option(
    "--cache",
    metavar="SIZE",
    help="Most to put on the device: a size (4GiB) or a share (20%).  [default: up to half of a GPU]",
)
@click.option("--attribute", "attributes", multiple=True, metavar="NAME", help="Load only this; repeat for several.")
@click.option("--rank", type=click.IntRange(0), default=0, metavar="R", help="Load only this rank's slice of the rows.")
@click.option("--world-size", type=click.IntRange(1), default=1, metavar="N", help="Number of ranks.")
@_store_resources
def load(dataset: "Dataset", attributes: tuple[str, ...], run: dict[str, Any], **options: Any) -> None:
    """Load a feature store, check it, and show what went where and how fast.

    \b
    Example: gprep prepare demo | gprep load --cache 20%
    """
    from gprep.features.report import measure_load
    from gprep.model.names import describe
    from gprep.units import format_size

    report = measure_load(
        dataset, attributes=attributes or None, memory=run["memory"], threads=run["threads"], **options
    )
    rows = [
        (
            describe(a["group"]),
            a["name"],
            a["dtype"],
            a["rows"][1] - a["rows"][0],
            *map(format_size, a["bytes"].values()),
        )
        for a in report["attributes"]
    ]
    if rows:
        header = "Of", "Attribute", "Kept as", "Rows", "Device", "Host", "Mapped"
        output.table(f"Feature store on {report['device']}", header, rows)
        size = format_size(report["bytes"]["device"] + report["bytes"]["host"])
        speed = f"{report['seconds']:.2f} s ({report['gb_per_s']:.2f} GB/s)"
        output.say(f"Loaded {size} in {speed}. The files' digests and a sample of the rows are right.")
    else:
        output.say(f"{dataset.name} has no attributes, so its feature store is empty.")
    output.show(dataset, **report)


@command("bench-gather")
@dataset_argument
@device_option
@click.option("--attribute", metavar="NAME", help="What to gather.  [default: the largest node attribute]")
@click.option(
    "--cache", "caches", multiple=True, metavar="SIZE", help="Cache size; repeat for several.  [default: 0%, 20%, 100%]"
)
@click.option(
    "--rows", type=click.IntRange(1), metavar="N", help="Rows in a gather.  [default: 500000, or 256 MiB of them]"
)
@click.option("--repeat", type=click.IntRange(1), default=5, show_default=True, metavar="N", help="Timed runs.")
@_store_resources
def bench_gather(dataset: "Dataset", caches: tuple[str, ...], run: dict[str, Any], **options: Any) -> None:
    """Check the feature store's rows, then time its gather beside torch.

    Ids are drawn uniformly and, for the nodes of a single graph, in proportion to degree.

    \b
    Example: gprep prepare demo | gprep bench-gather --cache 0 --cache 20% --rows 100000
    """
    from gprep.bench import gather
    from gprep.bench.hardware import summarise_hardware

    resources = {"memory": run["memory"], "threads": run["threads"]}
    report = gather.bench_gather(dataset, caches=caches or gather.CACHES, **resources, **options)
    output.settings().root.set_last(dataset.path)
    if output.settings().json:
        output.print_json(dataset, **report)
        return
    hardware = report["hardware"]
    upload = f"; uploads at {hardware['upload_gb_per_s']:.1f} GB/s" if hardware["gpu"] else ""
    output.say(summarise_hardware(hardware) + upload)
    header = "Ids", "Method", "Cache", "From device", "ms", "Spread", "GB/s", "vs index_select"
    title = f"{dataset.name}: {report['rows']:,} rows of {report['attribute']} ({report['dtype']})"
    output.table(title, header, map(_timing_row, report["results"]), result=True)


def _timing_row(result: dict[str, Any]) -> tuple[str, ...]:
    ours = (result["cache"], f"{result['hit_rates']['device']:.0%}") if "cache" in result else ("", "")
    times = f"{result['seconds'] * 1e3:.3f}", f"{result['spread']:.0%}", f"{result['gb_per_s']:,.1f}"
    return result["ids"], result["method"], *ours, *times, f"{result['speedup']:.2f}x" if result["speedup"] else ""
