"""`gprep import`, and the options of every command that reads a user's files."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output, tables
from gprep.cli.command import Deferred, command
from gprep.cli.options import Decorator, step_options
from gprep.cli.steps import flag_for
from gprep.options import Parameter, Use

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


def file_options(use: Use = "import") -> Decorator:
    """Add the options for reading users' files. The function receives those that were given as `files`."""

    def parameters() -> list[Parameter]:
        from gprep.ingest.tables.options import options_for

        return list(options_for(use).values())

    def decorate(function: Callable[..., None]) -> Any:
        @functools.wraps(function)
        def gather(**params: Any) -> None:
            values = {parameter.name: params.pop(parameter.name) for parameter in parameters()}
            function(files={name: value for name, value in values.items() if value is not None}, **params)

        return click.option("--files", cls=Deferred, options=lambda: list(map(flag_for, parameters())))(gather)

    return decorate


def like_option(help: str) -> Decorator:
    return click.option("--like", metavar="DATASET", type=click.Path(readable=False), help=help)


def say_unseen(dataset: "Dataset") -> None:
    from gprep.ingest.like import unseen_in

    for line in unseen_in(dataset.report):
        output.say(line)


@command("import")
@click.argument("path", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True))
@click.option("--name", help="The result's name. For an OGB folder or archive, its catalogue entry.")
@like_option("Read the files as this dataset's were, with its columns of feat, categories and classes.")
@click.option("--print-spec", is_flag=True, help="Print the spec that would be used, and import nothing.")
@file_options()
@step_options
def import_(
    path: tuple[str, ...],
    name: str | None,
    like: str | None,
    print_spec: bool,
    files: dict[str, Any],
    run: dict[str, Any],
) -> None:
    """Convert your own tables, database or SMILES, a TUDataset, or OGB's files.

    PATH has the edges, as text (compressed or not; - for stdin), Parquet, .npy, .npz or Matrix Market. A folder, a
    glob or several files are one table. A .toml file describes several tables, of several types. The layout of text
    is worked out from the file; where it could be read in two ways, the error names the option that settles it.
    With --smiles, PATH has a molecule in each row. A SQLite or DuckDB file, or a postgresql:// URL, gives a node
    for each row and an edge for each foreign key.

    \b
    Example: gprep import follows.csv --src user --dst friend --nodes users.csv | gprep dedup
    """
    if print_spec and like:
        raise click.UsageError("--print-spec does not go with --like, which takes the spec that the dataset stores.")
    if print_spec:
        tables.print_spec(path, name, files, run)
        return
    dataset = gprep.import_(path, name=name, like=like, **files, **run)
    tables.say_tables(dataset)
    if like:
        say_unseen(dataset)
    output.show(dataset, **dataset.report)
