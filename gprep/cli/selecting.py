"""gprep split and gprep subgraph"""

from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import dataset_argument, step_options
from gprep.units import counted

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


def _ratios(context: click.Context, option: click.Parameter, given: str | None) -> list[float] | None:
    try:
        return None if given is None else [float(word) for word in given.split(",")]
    except ValueError:
        raise click.BadParameter(f"{given!r} is not of the form 0.8,0.1,0.1.") from None


@command()
@dataset_argument
@click.option(
    "--on",
    type=click.Choice(["nodes", "graphs", "edges"]),
    help="What to split.  [default: a collection's graphs, or one graph's nodes]",
)
@click.option(
    "--ratios", metavar="A,B,C", callback=_ratios, help="Shares of train, valid and test.  [default: 0.8,0.1,0.1]"
)
@click.option("--stratify", metavar="NAME", help="Give each split its share of each class of this attribute.")
@click.option(
    "--by", metavar="NAME", help="Split in the order of this attribute, such as a time; or molecules by scaffold."
)
@click.option("--folds", type=int, metavar="N", help="Make N schemes for cross-validation.")
@click.option("--seed", type=int, default=0, show_default=True, help="Decides a random split, and the negatives.")
@click.option("--type", metavar="TYPE", help="The node type, or the edge type as in user,buys,item.")
@click.option("--undirected", is_flag=True, help="List a link once for both its directions.")
@click.option("--negatives", type=int, default=0, metavar="K", help="Draw K non-edges for each held-out link.")
@step_options
def split(dataset: "Dataset", run: dict[str, Any], **choices: Any) -> None:
    """Split nodes, graphs or edges into train, valid and test.

    The new scheme becomes the default, and others stay. Unlabelled nodes and graphs are in no split. Held-out edges
    leave the graph, with their duplicates and reverses.

    \b
    Example: gprep prepare demo | gprep split --on edges --ratios 0.85,0.05,0.1 --negatives 1
    """
    result = gprep.split(dataset, **choices, **run)
    report = result.report["split"]
    sizes = [
        f"{report[name]:,} {name}" for name in ("train", "valid", "test", "unlabelled", "untimed") if report.get(name)
    ]
    schemes = report["schemes"]
    label = schemes[0] if len(schemes) == 1 else f"{schemes[0]} to {schemes[-1]}"
    output.say(f"Split {report['on']} ({label}): {', '.join(sizes) or 'none'}")
    if duplicates := report.get("duplicates"):
        output.say(f"A link is listed once: {counted(duplicates, 'duplicate edge')} merged")
    for name, count in report.get("removed", {}).items():
        output.say(f"Left the graph: {counted(count, 'edge')}" + ("" if name == "edge" else f" of {name}"))
    output.show(result, "", split=report)


@command()
@dataset_argument
@click.option("--where", metavar="CONDITION", help="Keep the nodes, or the edges, where this holds: 'year < 2018'.")
@click.option(
    "--nodes",
    type=click.Path(dir_okay=False),
    metavar="FILE",
    help="Keep these nodes: original ids, one a line, or a .npy file of positions.",
)
@click.option("--hops", type=int, default=0, metavar="K", help="With --nodes, also those that reach them in K hops.")
@click.option("--type", metavar="TYPE", help="The type of those nodes.")
@click.option("--largest-component", is_flag=True, help="Keep the largest weakly connected component.")
@step_options
def subgraph(dataset: "Dataset", run: dict[str, Any], **choices: Any) -> None:
    """Keep a part of a graph.

    Attributes, edges and splits follow their nodes, and the attribute orig_id keeps the old ids.

    \b
    Example: gprep fetch demo | gprep subgraph --where 'label in (0, 1)' | gprep subgraph --largest-component
    """
    result = gprep.subgraph(dataset, **choices, **run)
    nodes, edges = result.report["removed_nodes"], result.report["removed_edges"]
    done = f"Removed {counted(nodes, 'node')} and {counted(edges, 'edge')}"
    output.show(
        result,
        f"{done}, leaving {result.num_nodes:,} and {result.num_edges:,}",
        removed_nodes=nodes,
        removed_edges=edges,
    )
