"""gprep validate"""

import os
from pathlib import Path
from typing import Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.importing import file_options
from gprep.cli.options import resource_options
from gprep.cli.steps import options_of
from gprep.errors import UsageError
from gprep.units import counted

_ALWAYS_SHOWN = ("duplicates", "self_loops", "isolated_nodes", "nan_labels")


@command()
@click.argument(
    "target",
    metavar="[DATASET|FILE]",
    required=False,
    envvar="GPREP_DATASET",
    type=click.Path(readable=False, allow_dash=True),
)
@click.option("--name", help="For an OGB folder or archive, its catalogue entry.")
@options_of("validate")
@file_options()
@resource_options
def validate(
    target: str | None, name: str | None, fail_on: tuple[str, ...] | None, files: dict[str, Any], run: dict[str, Any]
) -> None:
    """Check a dataset, or a file that `import` reads.

    Lists each kind of problem with its count and first place. Duplicates, self-loops, isolated nodes, NaN values,
    constant columns and leaks between splits are counted, and are no failure unless --fail-on names them.

    \b
    Example: gprep fetch demo | gprep validate
    """
    from gprep.cli.choose import choose
    from gprep.pipeline.pull import holds_dataset, local_copy, pulled
    from gprep.readers.databases.places import Server, as_server
    from gprep.recipes.check_file import check_file, is_importable
    from gprep.steps.validate.findings import chosen_findings, fail_on_findings

    gate = chosen_findings(fail_on or ())
    root = output.settings().root
    server = as_server(target)
    path: Server | Path | str
    if isinstance(server, Server):
        path = server
    elif target and files and Path(target).exists():  # A folder has the name of the dataset that was made of it.
        path = Path(target)
    else:
        path = choose(target, root)
    if isinstance(path, str):
        path = pulled(path, root) if holds_dataset(path, root) else Path(local_copy(path, root.path))
    if isinstance(path, Server) or is_importable(path):
        report = check_file(path, name, files, **run)
        fail_on_findings(path.name, report, gate)
        _show_file(path.name, str(path if isinstance(path, Server) else path.resolve()), report)
        return
    if name or files:
        raise UsageError(f"Options for reading files were given, but {path} is not one that can be imported.")
    dataset = gprep.validate(path, fail_on=gate, **run)
    output.show(dataset, "", **_facts(dataset.report))


def _facts(report: dict[str, Any]) -> dict[str, int]:
    from gprep.steps.validate.findings import FINDINGS

    shown = (counted(report[key], noun) for key, noun in FINDINGS.items() if report[key] or key in _ALWAYS_SHOWN)
    output.say("Valid: " + ", ".join(shown))
    return {key: report[key] for key in FINDINGS}


def _show_file(name: str, path: str, report: dict[str, Any]) -> None:
    _facts(report)
    output.say_counts(name, report)
    # The result is no dataset, and a command that follows must not go on with an older one.
    output.settings().root.set_last(None)
    if output.settings().json:
        output.print_json(None, path=path, **report)
    else:
        output.write(os.fsencode(path))
