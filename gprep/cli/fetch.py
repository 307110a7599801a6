"""`gprep fetch`, and the options of every command that downloads."""

from typing import Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import step_options, together
from gprep.units import format_size

mirror_option = click.option(
    "--mirror", metavar="URL|DIR", help="Where archives lie by file name.  [default: $GPREP_MIRROR or OGB's server]"
)

download_options = together(
    mirror_option,
    click.option("--sha256", metavar="HEX", help="Refuse an archive with any other digest."),
    click.option(
        "--connections", type=click.IntRange(1), default=4, show_default=True, metavar="N", help="Connections to use."
    ),
)


@command()
@click.argument("name")
@download_options
@click.option("--dry-run", is_flag=True, help="Print the source and its size, and write nothing.")
@step_options
def fetch(name: str, dry_run: bool, run: dict[str, Any], **download: Any) -> None:
    """Download an OGB dataset and convert it.

    `gprep list` shows the names. demo is generated, and needs no network.

    \b
    Example: gprep fetch ogbn-arxiv
    """
    if not dry_run:
        dataset = gprep.fetch(name, **download, **run)
        output.show(dataset, sha256=dataset.report.get("sha256"))
        return
    from gprep.ingest.fetch import describe_fetch, fetch_source

    facts = describe_fetch(fetch_source(name, run, **download), output.settings().root)  # type: ignore[arg-type]
    if output.settings().json:
        output.print_json(None, **facts)
        return
    sizes = {"Size": "bytes", "To download": "download_bytes", "Converted, about": "converted_bytes"}
    sizes = {label: key for label, key in sizes.items() if key in facts} | {"Free in the root": "free_bytes"}
    rows = [(label, "unknown" if facts[key] is None else format_size(facts[key])) for label, key in sizes.items()]
    output.table(facts["name"], ("", ""), [("Source", facts["source"]), *rows], result=True)
