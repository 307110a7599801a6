"""gprep cast"""

from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import dataset_argument, step_options

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


@command()
@dataset_argument
@click.option(
    "--dtype",
    type=click.Choice(["float16", "bfloat16", "int8"]),
    default="float16",
    show_default=True,
    help="How to store the values. int8 keeps a scale for each row.",
)
@click.option(
    "--attribute",
    "attributes",
    multiple=True,
    metavar="NAME",
    help="Attribute to cast; repeat for several.  [default: float features of nodes and edges]",
)
@step_options
def cast(dataset: "Dataset", dtype: Any, attributes: tuple[str, ...], run: dict[str, Any]) -> None:
    """Store float features in fewer bits, and report the error.

    The feature store keeps them small, and gives them back as float32.

    \b
    Example: gprep prepare demo | gprep cast --dtype int8 | gprep load
    """
    from gprep.model.names import describe
    from gprep.units import format_size

    result = gprep.cast(dataset, dtype, attributes=attributes, **run)
    changes = result.report["cast"]
    rows = [
        (
            describe(tuple(change["group"]) if isinstance(change["group"], list) else change["group"]),
            change["name"],
            format_size(change["bytes_before"]),
            format_size(change["bytes_after"]),
            f"{change['max_error']:.3g}",
            f"{change['relative_error']:.3g}",
        )
        for change in changes
    ]
    if rows:
        output.table(
            f"Cast to {dtype}", ("Of", "Attribute", "Before", "After", "Largest error", "Relative error"), rows
        )
    output.show(result, "", cast=changes)
