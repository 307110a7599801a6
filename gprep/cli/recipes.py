"""The commands that run several steps."""

from typing import Any

import click

import gprep
from gprep.cli import output, tables
from gprep.cli.command import command
from gprep.cli.fetch import download_options, mirror_option
from gprep.cli.importing import file_options, like_option, say_unseen
from gprep.cli.options import step_options
from gprep.cli.steps import given, options_of, show
from gprep.steps import load_step


@command()
@click.argument(
    "source", metavar="NAME|PATH...", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True)
)
@download_options
@click.option("--name", help="The result's name. For an OGB folder or archive, its catalogue entry.")
@like_option("Read the files as this dataset's were, and repeat its steps with its vocabularies and statistics.")
@options_of("dedup")
@click.option("--reorder", is_flag=True, help="Renumber the nodes by community, for faster SpMM.")
@options_of("csr")
@options_of("shard")
@file_options()
@step_options
def prepare(source: tuple[str, ...], files: dict[str, Any], run: dict[str, Any], **options: Any) -> None:
    """Fetch or import, then dedup, csr and shard, in one go.

    Keeps only the last result. If it is interrupted, the same command continues from the last finished stage.

    \b
    Example: gprep prepare demo | gprep load
    """
    start = source[0] if len(source) == 1 else source
    of_steps = given("dedup", options) | given("csr", options) | given("shard", options)
    dataset = gprep.prepare(start, **of_steps, **options, **files, **run)
    tables.say_tables(dataset)
    if options["like"]:
        say_unseen(dataset)
        output.show(dataset, **dataset.report)
    else:
        show(dataset, load_step("dedup")().summary(dataset), num_shards=dataset.report["num_shards"])


@command("run")
@click.argument("recipe", type=click.Path(readable=False))
@mirror_option
@step_options
def run_recipe(recipe: str, mirror: str | None, run: dict[str, Any]) -> None:
    """Run a recipe: a source and its steps in a TOML file.

    All of it is checked before any work starts. Options given here take the place of the recipe's own.

    \b
    Example: gprep run configs/demo.toml
    """
    dataset = gprep.run(recipe, mirror=mirror, **run)
    output.show(dataset, **dataset.report)
