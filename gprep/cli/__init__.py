"""The `gprep` command. Its modules import only click at the top, so that `--help` is instant."""

import click

from gprep import __version__
from gprep.cli.bench_sample import bench_sample
from gprep.cli.bench_spmm import bench_spmm
from gprep.cli.cast import cast
from gprep.cli.command import Group
from gprep.cli.export import export
from gprep.cli.extending import append, attach
from gprep.cli.features import normalize, propagate
from gprep.cli.fetch import fetch
from gprep.cli.head import head
from gprep.cli.importing import import_
from gprep.cli.inventory import clean, info, list_
from gprep.cli.partition import partition
from gprep.cli.recipes import prepare, run_recipe
from gprep.cli.selecting import split, subgraph
from gprep.cli.steps import csr, dedup, reorder, shard
from gprep.cli.store import bench_gather, load
from gprep.cli.validate import validate

_COMMANDS = [
    *(fetch, import_, attach, append, validate, dedup, split, subgraph, normalize, propagate),
    *(reorder, partition, csr, cast, shard, prepare, run_recipe),
    *(load, export, info, head, list_, clean, bench_spmm, bench_gather, bench_sample),
]


@click.group(
    cls=Group, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="gprep")
def main() -> None:
    """Download, check, deduplicate and shard graph datasets, and load them into a feature store.

    A command prints its dataset's path on stdout, and the next one reads it from the pipe.

    \b
    Example: gprep fetch demo | gprep validate | gprep dedup | gprep csr | gprep shard | gprep load
    """
