"""gprep bench-sample."""

from typing import TYPE_CHECKING, Any

import click

from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import dataset_argument, device_option, threads_option

if TYPE_CHECKING:
    from gprep import Dataset


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    """A callback for an option such as 15,10,5."""
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not whole numbers with commas between them, such as 15,10,5.") from None


@command("bench-sample")
@dataset_argument
@device_option
@click.option(
    "--fanout",
    default="15,10,5",
    show_default=True,
    callback=_numbers,
    metavar="N,N",
    help="Neighbours at each hop, the seeds' first; -1 for all.",
)
@click.option("--batch-size", type=click.IntRange(1), default=1024, show_default=True, metavar="N", help="Seeds.")
@click.option("--split", metavar="NAME", help="Nodes to start from.  [default: train, or else all]")
@click.option("--batches", type=click.IntRange(1), default=40, show_default=True, metavar="N", help="Batches in a run.")
@click.option("--repeat", type=click.IntRange(1), default=3, show_default=True, metavar="N", help="Timed runs.")
@threads_option
def bench_sample(dataset: "Dataset", run: dict[str, Any], **options: Any) -> None:
    """Check and time neighbour sampling, with and without features.

    pyg-lib, PyG's NeighborLoader and GraphBolt are timed beside it, if they are installed and the graph is plain.

    \b
    Example: gprep prepare demo | gprep bench-sample --fanout 10,5 --batch-size 256 --batches 5
    """
    from gprep.bench import sample
    from gprep.bench.hardware import summarise_hardware

    report = sample.bench_sample(dataset, threads=run["threads"], **options)
    output.settings().root.set_last(dataset.path)
    if output.settings().json:
        output.print_json(dataset, **report)
        return
    output.say(summarise_hardware(report["hardware"]))
    title = (
        f"{dataset.name}: {report['batch_size']:,} seeds, fan-out {','.join(map(str, report['fanout']))}; "
        f"{report['nodes']:,} nodes and {report['edges']:,} edges in a batch"
    )
    header = "Work", "Method", "Setting", "ms a batch", "Spread", "Time vs gprep"
    output.table(title, header, map(_row, report["results"]), result=True)
    output.say(f"The first batch came {report['first_batch_seconds']:.2f} s after a new process opened the dataset.")


def _row(result: dict[str, Any]) -> tuple[str, ...]:
    figures = f"{result['seconds'] * 1e3:.2f}", f"{result['spread']:.0%}", f"{result['ratio']:.2f}x"
    return result["work"], result["method"], result["setting"], *figures
