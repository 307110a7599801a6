"""The commands that rewrite a graph's structure, and their options, which `prepare` shares."""

from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import assignments, dataset_argument, step_options, together
from gprep.errors import UsageError
from gprep.units import counted

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


def _rules(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """A rule without a name is for the other attributes, which the library calls "*"."""
    if len(bare := sorted({text for text in given if "=" not in text})) > 1:
        raise click.BadParameter(f"{' and '.join(bare)} cannot both be the rule for the rest. Write NAME=RULE.")
    return assignments(context, option, tuple(text if "=" in text else f"*={text}" for text in given))


dedup_options = together(
    click.option(
        "--key",
        multiple=True,
        metavar="NAME",
        help="Edge attribute that tells parallel edges apart.  [default: all without a rule]",
    ),
    click.option("--no-key", is_flag=True, help="Keep one edge for each pair of nodes, whatever its attributes."),
    click.option(
        "--reduce",
        multiple=True,
        metavar="[NAME=]RULE",
        callback=_rules,
        help="Merge an attribute by first, last, sum, mean, min or max. Without a name, all but the keys.",
    ),
    click.option("--undirected", is_flag=True, help="Add each edge's reverse, unless there is one with the same keys."),
    click.option(
        "--self-loops",
        type=click.Choice(["keep", "drop", "add"]),
        default="keep",
        show_default=True,
        help="What to do about edges from a node to itself.",
    ),
    click.option(
        "--fill", multiple=True, metavar="NAME=VALUE", callback=assignments, help="An attribute of added self-loops."
    ),
    click.option("--keep-ids", is_flag=True, help="Store each edge's position in the input as orig_id."),
)

csr_options = click.option(
    "--rows", type=click.Choice(["dst", "src"]), default="dst", show_default=True, help="The end that rows stand for."
)

shard_options = together(
    click.option("--size", metavar="SIZE", help="Bytes in a shard.  [default: 256MiB]"),
    click.option("--count", type=click.IntRange(1), metavar="N", help="Number of shards, in place of their size."),
)


def chosen_keys(key: tuple[str, ...], no_key: bool) -> tuple[str, ...] | None:
    if key and no_key:
        raise UsageError("Give --key or --no-key, not both.")
    return key if key or no_key else None


def show_dedup(dataset: "Dataset", **figures: Any) -> None:
    removed, added, parallel = (dataset.report[name] for name in ("removed", "added", "parallel"))
    done = f"Removed {counted(removed, 'edge')}" + (f" and added {added:,}" if added else "")
    done += f", leaving {dataset.num_edges:,}"
    if parallel:
        done += f", with {counted(parallel, 'parallel edge')} whose attributes differ"
    output.show(dataset, done, removed=removed, added=added, parallel=parallel, **figures)


@command()
@dataset_argument
@dedup_options
@step_options
def dedup(dataset: "Dataset", key: tuple[str, ...], no_key: bool, run: dict[str, Any], **options: Any) -> None:
    """Remove duplicate edges.

    Two edges are duplicates if their graph, type, source and destination agree, and so does every attribute that has no
    --reduce rule. The result is sorted.

    \b
    Example: gprep fetch demo | gprep dedup --undirected --self-loops drop
    """
    show_dedup(gprep.dedup(dataset, keys=chosen_keys(key, no_key), **options, **run))


@command()
@dataset_argument
@csr_options
@step_options
def csr(dataset: "Dataset", rows: str, run: dict[str, Any]) -> None:
    """Store the edges as compressed sparse rows.

    With destinations as rows, adj @ x gathers each node's incoming messages.

    \b
    Example: gprep fetch demo | gprep csr
    """
    output.show(gprep.csr(dataset, rows=rows, **run), f"Stored as CSR, with a row for each {rows} node", rows=rows)


@command()
@dataset_argument
@click.option(
    "--by", type=click.Choice(["community", "degree"]), default="community", show_default=True, help="The new order."
)
@step_options
def reorder(dataset: "Dataset", by: str, run: dict[str, Any]) -> None:
    """Renumber the nodes of one big graph, for faster SpMM.

    Attributes, edges and splits follow. The node attribute orig_id keeps the old ids.

    \b
    Example: gprep fetch demo | gprep dedup | gprep reorder
    """
    output.show(gprep.reorder(dataset, by=by, **run), f"Renumbered {counted(dataset.num_nodes, 'node')} by {by}", by=by)


@command()
@dataset_argument
@shard_options
@step_options
def shard(dataset: "Dataset", size: str | None, count: int | None, run: dict[str, Any]) -> None:
    """Cut a dataset into shards.

    A shard holds whole graphs or, of one big graph, a range of nodes with their features and edges.

    \b
    Example: gprep fetch demo | gprep shard --count 4
    """
    result = gprep.shard(dataset, size=size, count=count, **run)
    num_shards = result.report["num_shards"]
    output.show(result, f"Cut into {counted(num_shards, 'shard')}", num_shards=num_shards)
