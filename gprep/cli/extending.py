"""The commands that add to a dataset from files."""

from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import Deferred, command
from gprep.cli.importing import file_options
from gprep.cli.options import dataset_argument, step_options
from gprep.cli.steps import flag_for

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


def _task_options() -> list[click.Option]:
    from gprep.ingest.tables.options import TASK_OPTIONS

    return list(map(flag_for, TASK_OPTIONS))


@command()
@dataset_argument
@click.option("--type", metavar="NAME", help="The node type or edge type, if the dataset has several.")
@click.option("--replace", is_flag=True, help="Replace attributes and splits whole, where a table would update them.")
@click.option("--task", cls=Deferred, options=_task_options)
@file_options("attach")
@step_options
def attach(dataset: "Dataset", files: dict[str, Any], run: dict[str, Any], **options: Any) -> None:
    """Add attributes, labels, splits or a task to a dataset.

    A table updates the nodes that it has rows for, and the others keep their values. With --task, the table has many
    rows for a node, each with a time and a label. It comes from --nodes, or from a --split for each split.

    \b
    Example: gprep attach shop --type user --nodes scores.parquet
    """
    result = gprep.attach(dataset, **options, **files, **run)
    output.show(result, **result.report)


@command()
@click.argument("dataset", type=click.Path(readable=False, allow_dash=True))
@click.argument("path", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@file_options("append")
@step_options
def append(dataset: "Dataset", path: tuple[str, ...], files: dict[str, Any], run: dict[str, Any]) -> None:
    """Add new data to a dataset, prepared as its own was.

    PATH has edges, molecules, or a spec or database. It is read as the dataset's own files were, unless options say
    otherwise, and gets the dataset's steps, with its vocabularies and statistics. Old nodes keep their numbers, and a
    row for one updates it. DATASET is - to take it from a pipe.

    \b
    Example: gprep append shop new-orders.csv --nodes user=new-users.csv
    """
    from gprep.steps.append import summary_of

    result = gprep.append(dataset, path or None, **files, **run)
    for line in summary_of(result):
        output.say(line)
    output.show(result, **result.report)
