"""`gprep partition`."""

from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import dataset_argument, step_options
from gprep.units import counted

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


@command()
@dataset_argument
@click.option("--parts", type=click.IntRange(1), metavar="K", help="Number of parts: one for each GPU.")
@click.option(
    "--balance",
    type=click.Choice(["edges", "train"]),
    multiple=True,
    help="Give each part its share of the edges, or of the training nodes, as well as of the nodes.",
)
@click.option(
    "--assignment",
    type=click.Path(),
    metavar="FILE",
    help="Take each node's part from a text or .npy file, or from a folder with a TYPE.txt for each node type.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Another seed gives another partition.")
@step_options
def partition(dataset: "Dataset", run: dict[str, Any], **choices: Any) -> None:
    """Cut one big graph into even parts with few edges between them.

    Nodes are renumbered part by part, and the attribute orig_id keeps the old ids. Shard p is part p.

    \b
    Example: gprep prepare demo | gprep partition --parts 4 --balance train
    """
    result = gprep.partition(dataset, **choices, **run)
    figures = {name: result.report[name] for name in ("num_parts", "cut", "balance")}
    figures |= {f"{name}_balance": result.report[f"{name}_balance"] for name in choices["balance"]}
    done = (
        f"Cut into {counted(figures['num_parts'], 'part')}, with {figures['cut']:.1%} of the edges between them; "
        f"the largest has {figures['balance']:.3f} times its share of the nodes"
    )
    output.show(result, done, **figures)


def parts_table(parts: list[dict[str, int]]) -> tuple[str, tuple[str, ...], list[Any]]:
    """For `gprep info`."""
    rows = [(number, part["nodes"], part["edges"], part["cut"], part["halo"]) for number, part in enumerate(parts)]
    return "", ("Part", "Nodes", "Edges in", "From other parts", "Halo"), rows
