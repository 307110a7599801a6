"""`gprep export`."""

import os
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
    "--format",
    type=click.Choice(["graphbolt", "dgl-chunked", "parquet", "npz", "csv"], case_sensitive=False),
    required=True,
    help="A folder for DGL's OnDiskDataset or its distributed pipeline, of Parquet tables, of SciPy matrices and NumPy "
    "arrays, or of CSV tables.",
)
@click.option("--original-ids", is_flag=True, help="In Parquet and CSV, name nodes by the ids that were imported.")
@click.option(
    "--attribute",
    "attributes",
    multiple=True,
    metavar="NAME",
    help="Write only this attribute and, in Parquet and CSV, only the tables that have it; repeat for several.",
)
@click.option(
    "--formulas",
    type=click.Choice(["keep", "escape"]),
    help="In CSV, what to do with text that a spreadsheet would run, such as =A1 or @name: write it exactly, or put ' "
    "before it.",
)
@step_options
def export(
    dataset: "Dataset", format: Any, original_ids: bool, attributes: tuple[str, ...], formulas: Any, run: dict[str, Any]
) -> None:
    """Write a dataset in another tool's format, and print the folder.

    A warning names whatever the format cannot hold.

    \b
    Example: gprep fetch demo | gprep dedup | gprep export --format parquet --out demo-tables
    """
    from gprep.export import receipt
    from gprep.units import format_size

    folder = gprep.export(
        dataset, format, original_ids=original_ids, attributes=attributes or None, formulas=formulas, **run
    )
    written = receipt.read(folder)
    assert written is not None
    sizes = [(name, format_size(size)) for name, (size, _) in written.files.items()]
    output.table(f"{dataset.name} as {format}", ("File", "Size"), sizes)
    output.settings().root.set_last(dataset.path)
    if output.settings().json:
        output.print_json(
            dataset, path=str(folder), format=format, files=list(written.files), left_out=written.left_out
        )
    else:
        output.write(os.fsencode(folder))
