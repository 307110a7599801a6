"""The `gprep` command. Its modules import only click at the top, so that `--help` is instant."""

import click

from gprep import __version__
from gprep.cli.bench_spmm import bench_spmm
from gprep.cli.cast import cast
from gprep.cli.store import bench_gather, load


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="gprep")
def main() -> None:
    """Download, check, deduplicate and shard graph datasets, and load them into a feature store.

    A command prints its dataset's path on stdout, and the next one reads it from the pipe.

    \b
    Example: gprep fetch demo | gprep validate | gprep dedup | gprep csr | gprep shard | gprep load
    """


main.add_command(cast)
main.add_command(load)
main.add_command(bench_gather)
main.add_command(bench_spmm)
