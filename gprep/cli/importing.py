"""`gprep import`, and the options of every command that reads a user's files."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import Decorator, assignments, step_options, together
from gprep.sources.tables.options import FileOptions, Flag, flag_of


def _option(name: str, flag: Flag) -> Decorator:
    """The flag's metavar says what it takes."""
    declaration, metavar = flag_of(name), flag.metavar
    settings: dict[str, Any] = {"metavar": metavar.removesuffix("...")}
    if not metavar:
        settings = {"is_flag": True, "default": None}
        if name in ("header", "quotes"):
            declaration += f"/--no-{name}"
    elif metavar == "N":
        settings["type"] = click.IntRange(0)
    elif "|" in metavar:
        settings = {"type": click.Choice(metavar.split("|"))}
    elif metavar.startswith("NAME="):
        settings |= {"multiple": True, "callback": assignments}
    elif metavar.endswith("FILE..."):
        settings |= {"multiple": True, "callback": lambda context, option, files: list(files) or None}
    elif metavar.endswith("..."):
        settings |= {"multiple": True, "callback": lambda context, option, lists: ",".join(lists) if lists else None}
    return click.option(declaration, help=flag.help, **settings)


def reading_options(names: Collection[str], **helps: str) -> Decorator:
    """Add these of the options for reading users' files. The function receives those that were given as `files`."""
    flags = {name: hint.__metadata__[0] for name, hint in FileOptions.__annotations__.items() if name in names}
    options = [_option(name, flag._replace(help=helps.get(name, flag.help))) for name, flag in flags.items()]

    def decorate(function: Callable[..., None]) -> Any:
        @functools.wraps(function)
        def gather(**params: Any) -> None:
            given = {name: params.pop(name) for name in flags}
            function(files={name: value for name, value in given.items() if value not in (None, {})}, **params)

        return together(*options)(gather)

    return decorate


file_options = reading_options(FileOptions.__annotations__)


@command("import")
@click.argument("path", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True))
@click.option("--name", help="The result's name. For an OGB folder or archive, its catalogue entry.")
@file_options
@step_options
def import_(path: tuple[str, ...], name: str | None, files: dict[str, Any], run: dict[str, Any]) -> None:
    """Convert your own tables or SMILES, a TUDataset, or an OGB folder or archive.

    PATH has the edges, as text (compressed or not; - for stdin), Parquet, .npy, .npz or Matrix Market. A folder, a
    glob or several files are one table. A .toml file describes several tables, of several types. The layout of text
    is worked out from the file; where it could be read in two ways, the error names the option that settles it.
    With --smiles, PATH has a molecule in each row.

    \b
    Example: gprep import follows.csv --src user --dst friend --nodes users.csv | gprep dedup
    """
    dataset = gprep.import_(path, name=name, **files, **run)
    output.show(dataset, **dataset.report)
