"""gprep normalize and gprep propagate"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import dataset_argument, step_options
from gprep.units import counted

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


def _number_or_word(context: click.Context, option: click.Parameter, given: str | None) -> float | str | None:
    with suppress(ValueError):
        return None if given is None else float(given)
    return given


@command()
@dataset_argument
@click.option(
    "--attribute",
    multiple=True,
    default=["feat"],
    show_default=True,
    metavar="NAME",
    help="Attribute to change, of every type or as in node.feat; repeat for several.",
)
@click.option(
    "--method",
    type=click.Choice(["standard", "l1", "l2"]),
    default="standard",
    show_default=True,
    help="Give each column mean 0 and deviation 1, or each row a norm of 1.",
)
@click.option(
    "--fill", metavar="VALUE", callback=_number_or_word, help="Replace NaN and infinities: a number, or mean."
)
@step_options
def normalize(dataset: "Dataset", run: dict[str, Any], **choices: Any) -> None:
    """Standardise features, or scale their rows.

    The statistics come from the training split alone, and are stored for use at inference.

    \b
    Example: gprep prepare demo | gprep normalize --fill mean
    """
    from gprep.ops.choosing import title

    result = gprep.normalize(dataset, **choices, **run)
    entries = result.report["normalize"]
    for entry in entries[len(dataset.report.get("normalize", ())) :]:
        group = tuple(entry["group"]) if isinstance(entry["group"], list) else entry["group"]
        notes = [counted(entry["std"].count(0), "constant column")] if entry["method"] == "standard" else []
        notes.append(f"{counted(entry['filled'], 'value')} filled")
        output.say(f"Normalized the {title(group, entry['name'])}: {', '.join(notes)}")
    output.show(result, "", normalize=entries)


@command()
@dataset_argument
@click.option("--hops", type=int, default=2, show_default=True, metavar="K", help="Make feat_hop1 to feat_hopK.")
@click.option(
    "--norm",
    type=click.Choice(["sym", "row"]),
    default="sym",
    show_default=True,
    help="sym is GCN's normalisation; row is the mean over incoming edges.",
)
@click.option("--self-loops/--no-self-loops", default=None, help="Give each node one.  [default: for sym]")
@click.option("--attribute", default="feat", show_default=True, metavar="NAME", help="The node attribute.")
@click.option("--weight", metavar="NAME", help="Edge attribute that weighs each edge.")
@click.option("--type", metavar="TYPE", help="The edge type, as in paper,cites,paper.")
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float16", "bfloat16"]),
    default="float32",
    show_default=True,
    help="How to store the result. Sums are in float32.",
)
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda, cuda:N or auto.")
@step_options
def propagate(dataset: "Dataset", run: dict[str, Any], **choices: Any) -> None:
    """Precompute the features of SGC and SIGN.

    Each hop is the one before times the normalised adjacency matrix. The features need not fit in memory.

    \b
    Example: gprep prepare demo | gprep propagate --hops 3
    """
    result = gprep.propagate(dataset, **choices, **run)
    added = result.report["propagated"]
    output.show(result, f"Added {', '.join(added)}", propagated=added)
