"""The commands that copy a dataset to and from object storage."""

import os
from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset

_memory_option = click.option("--memory", metavar="SIZE", help="Memory to stay within.  [default: 512MiB]")


def _at_most_one(context: click.Context, argument: click.Parameter, given: tuple[str, ...]) -> str | None:
    """In click, only an argument of any length can be left out before another."""
    if len(given) > 1:
        raise click.BadParameter(f"{len(given)} were given; push takes one dataset and one URL.")
    return given[0] if given else os.environ.get("GPREP_DATASET")


@command()
@click.argument("dataset", metavar="[DATASET]", nargs=-1, callback=_at_most_one)
@click.argument("url")
@click.option("--force", is_flag=True, help="Replace another dataset that was pushed there.")
@_memory_option
def push(dataset: "Dataset", url: str, run: dict[str, Any]) -> None:
    """Copy a dataset to object storage, and print its URL.

    The manifest goes last, so an interrupted push never looks finished. Run it again to send what is missing.

    \b
    Example: gprep prepare ogbn-products | gprep push s3://bucket/products
    """
    from gprep.dataset.dataset import snapshot_of
    from gprep.pipeline.push import send
    from gprep.storage.push import destination

    remote = destination(url)
    sent = send(snapshot_of(dataset), remote, run["force"], run["memory"])
    output.settings().root.set_last(dataset.path)
    if output.settings().json:
        output.print_json(dataset, url=remote.url, sent_files=sent.files, sent_bytes=sent.bytes)
    else:
        output.write(remote.url)


@command()
@click.argument("url", required=False)
@click.option("--rank", type=click.IntRange(0), metavar="R", help="Pull only the shards that this rank needs.")
@click.option("--world-size", type=click.IntRange(1), metavar="N", help="The number of ranks.")
@click.option("--out", type=click.Path(), metavar="DIR", help="Put the dataset exactly here, not in the root.")
@click.option("--force", is_flag=True, help="Check the files that are here already, and get damaged ones again.")
@_memory_option
def pull(url: str | None, rank: int | None, world_size: int | None, run: dict[str, Any]) -> None:
    """Copy a dataset from object storage into the root, and print its path.

    Every digest is checked. An interrupted pull continues, and jobs that share a root download nothing twice.

    \b
    Example: gprep pull s3://bucket/products --rank 0 --world-size 8
    """
    from gprep.cli.choose import piped
    from gprep.errors import UsageError

    if (rank is None) != (world_size is None):
        raise UsageError("Give both --rank and --world-size, or neither.")
    if not (url := piped(url)):
        raise UsageError("No URL was given. Name one, such as s3://BUCKET/PATH.")
    output.show(gprep.pull(url, rank=rank or 0, world_size=world_size or 1, **run))
