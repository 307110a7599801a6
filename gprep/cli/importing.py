"""`gprep import`, and the options of every command that reads a user's files."""

import functools
from collections.abc import Callable
from typing import Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import assignments, step_options, together

_ARRAY: dict[str, Any] = {"multiple": True, "metavar": "NAME=ARRAY", "callback": assignments}
_FLAG: dict[str, Any] = {"is_flag": True, "default": None}
_OPTIONS: dict[str, dict[str, Any]] = {
    "--src": {"metavar": "COLUMN", "help": "Column of sources: its name, or its position from 0."},
    "--dst": {"metavar": "COLUMN", "help": "Column of destinations."},
    "--delimiter": {"metavar": "CHAR", "help": "What separates cells: a character, 'tab' or 'space'."},
    "--header/--no-header": {"default": None, "help": "Whether the first row names the columns."},
    "--skip-rows": {"type": click.IntRange(0), "metavar": "N", "help": "Lines to skip at the top."},
    "--comment": {"metavar": "MARKS", "help": "Marks that start a comment line; '' for none.  [default: #%]"},
    "--decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "--edges": {"metavar": "MEMBER", "help": "The array of an .npz file that holds the edges."},
    "--edges-in": {"type": click.Choice(["rows", "columns"]), "help": "Whether an array's rows or columns are edges."},
    "--relabel": _FLAG | {"help": "Number the nodes from 0 without gaps, and keep their ids as orig_id."},
    "--string-ids": _FLAG | {"help": "Read ids as text, even those that look like numbers."},
    "--num-nodes": {"type": click.IntRange(0), "metavar": "N", "help": "Number of nodes.  [default: largest id + 1]"},
    "--nodes": {"type": click.Path(readable=False), "metavar": "FILE", "help": "Table of features, labels and splits."},
    "--node-id": {"metavar": "COLUMN", "help": "The node table's column of ids."},
    "--label": {"metavar": "COLUMN", "help": "The node table's column of labels."},
    "--node-attr": _ARRAY | {"help": "Attach a file, or a member of the .npz file, with a row per node."},
    "--edge-attr": _ARRAY | {"help": "Attach an array with a row per edge."},
    "--split": _ARRAY | {"help": "Attach a split: an array of node ids, or a mask."},
}


def file_options(function: Callable[..., None]) -> Any:
    """Add the options for reading users' files. The function receives those that were given as `files`."""

    @functools.wraps(function)
    def gather(**params: Any) -> None:
        options = {name: params.pop(name) for name in (flag[2:].split("/")[0].replace("-", "_") for flag in _OPTIONS)}
        function(files={name: value for name, value in options.items() if value not in (None, {})}, **params)

    return together(*(click.option(flag, **settings) for flag, settings in _OPTIONS.items()))(gather)


@command("import")
@click.argument("path", type=click.Path(readable=False, allow_dash=True))
@click.option("--name", help="The result's name. For an OGB folder or archive, its catalogue entry.")
@file_options
@step_options
def import_(path: str, name: str | None, files: dict[str, Any], run: dict[str, Any]) -> None:
    """Convert your own files, or an OGB folder or archive.

    PATH is an edge list as text (gzipped or not; - for stdin), Parquet, .npy, .npz or Matrix Market. The layout of
    text is worked out from the file; where it could be read in two ways, the error names the option that settles it.

    \b
    Example: gprep import follows.csv --src user --dst friend --nodes users.csv | gprep dedup
    """
    output.show(gprep.import_(path, name=name, **files, **run))
