"""The commands that add to a dataset from files."""

from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.importing import file_options
from gprep.cli.options import dataset_argument, step_options

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


@command()
@dataset_argument
@click.option("--type", metavar="NAME", help="The node type or edge type, if the dataset has several.")
@click.option("--replace", is_flag=True, help="Replace attributes and splits whole, where a table would update them.")
@file_options("attach")
@step_options
def attach(dataset: "Dataset", type: str | None, replace: bool, files: dict[str, Any], run: dict[str, Any]) -> None:
    """Add attributes, labels or splits to a dataset.

    A table updates the nodes that it has rows for, and the others keep their values.

    \b
    Example: gprep attach shop --type user --nodes scores.parquet
    """
    result = gprep.attach(dataset, type=type, replace=replace, **files, **run)
    output.show(result, **result.report)


@command()
@click.argument("dataset", type=click.Path(readable=False, allow_dash=True))
@click.argument("path", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@file_options("append")
@step_options
def append(dataset: "Dataset", path: tuple[str, ...], files: dict[str, Any], run: dict[str, Any]) -> None:
    """Add edges and nodes to a dataset. Its nodes keep their numbers.

    PATH is read as the dataset's own files were, unless options say otherwise. DATASET is - to take it from a pipe.

    \b
    Example: gprep append shop new-orders.csv | gprep dedup
    """
    result = gprep.append(dataset, path or None, **files, **run)
    output.show(result, **result.report)
