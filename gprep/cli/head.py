"""gprep head"""

from typing import TYPE_CHECKING, Any

import click

from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import dataset_argument

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset

_MAX_ITEMS = 4
_MAX_TEXT = 60


@command()
@dataset_argument
@click.option(
    "--rows", "-n", type=click.IntRange(0), default=5, show_default=True, metavar="N", help="Rows of each type."
)
def head(dataset: "Dataset", rows: int) -> None:
    """Print the first nodes, edges and graphs.

    Nodes go by their original ids, and categories by their names. Dates are in UTC. Long values are cut short, except
    under --json.

    \b
    Example: gprep prepare demo | gprep head -n 3
    """
    from gprep.dataset.dataset import snapshot_of
    from gprep.inventory.head import first_rows

    tables = first_rows(snapshot_of(dataset), rows)
    if output.settings().json:
        output.print_json(dataset, tables=tables)
        return
    for table in tables:
        cells = [[_cell(value) for value in row] for row in table["rows"]]
        output.table(f"{table['type']}: {len(cells):,} of {table['count']:,}", table["columns"], cells, result=True)


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + _some([f"{place}: {_cell(item)}" for place, item in value.items()], len(value)) + "}"
    if isinstance(value, list):
        return _cell(value[0]) if len(value) == 1 else f"[{_some(list(map(_cell, value[:_MAX_ITEMS])), len(value))}]"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.4g}"
    text = "" if value is None else str(value)
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."


def _some(items: list[str], count: int) -> str:
    more = f", and {count - _MAX_ITEMS:,} more" if count > _MAX_ITEMS else ""
    return ", ".join(items[:_MAX_ITEMS]) + more
