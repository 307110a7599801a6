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
from gprep.errors import UsageError
from gprep.units import counted

_FACTS = {
    "duplicates": "duplicate edge",
    "self_loops": "self-loop",
    "isolated_nodes": "isolated node",
    "nan_labels": "NaN label",
}


@command()
@click.argument(
    "target",
    metavar="[DATASET|FILE]",
    required=False,
    envvar="GPREP_DATASET",
    type=click.Path(readable=False, allow_dash=True),
)
@click.option("--name", help="For an OGB folder or archive, its catalogue entry.")
@file_options
@resource_options
def validate(target: str | None, name: str | None, files: dict[str, Any], run: dict[str, Any]) -> None:
    """Check a dataset, or a file that `import` reads.

    Lists each kind of problem with its count and first place. Duplicates, self-loops, isolated nodes and NaN labels
    are counted, and are no failure.

    \b
    Example: gprep fetch demo | gprep validate
    """
    from gprep.cli.choose import choose
    from gprep.recipes.check_file import check_file, is_importable

    path = choose(target, output.settings().root)
    if is_importable(path):
        report = check_file(path, name, files, **run)  # type: ignore[arg-type]
        _show_file(path.resolve(), report)
        return
    if name or files:
        raise UsageError(f"Options for reading files were given, but {path} is not one that can be imported.")
    dataset = gprep.validate(path, **run)
    output.show(dataset, **_facts(dataset.report))


def _facts(report: dict[str, Any]) -> dict[str, int]:
    output.say("Valid: " + ", ".join(counted(report[key], noun) for key, noun in _FACTS.items()))
    return {key: report[key] for key in _FACTS}


def _show_file(path: Path, report: dict[str, Any]) -> None:
    _facts(report)
    output.say_counts(path.name, report)
    # The result is no dataset, and a command that follows must not go on with an older one.
    output.settings().root.set_last(None)
    if output.settings().json:
        output.print_json(None, path=str(path), **report)
    else:
        output.write(os.fsencode(path))
