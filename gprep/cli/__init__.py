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
from gprep.cli.inventory import clean, info, list_, remove
from gprep.cli.partition import partition
from gprep.cli.recipes import prepare, run_recipe
from gprep.cli.remote import pull, push
from gprep.cli.selecting import split, subgraph
from gprep.cli.steps import csr, dedup, reorder, shard
from gprep.cli.store import bench_gather, load
from gprep.cli.validate import validate

_SECTIONS = {
    "Do it all": [prepare, run_recipe],
    "Get a graph in": [fetch, import_, attach, append],
    "Clean and preprocess": [dedup, split, subgraph, normalize, propagate],
    "Lay out for training": [csr, reorder, partition, cast, shard],
    "Use and share": [load, export, push, pull],
    "Inspect and tidy": [validate, info, head, list_, clean, remove],
    "Measure": [bench_sample, bench_gather, bench_spmm],
}


@click.group(
    cls=Group, sections=_SECTIONS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="gprep")
def main() -> None:
    """Take graphs from raw tables or OGB to shards and a feature store that feed GNN training.

    A command prints its dataset's path on stdout, and the next one reads it from the pipe.

    \b
    Example: gprep fetch demo | gprep validate | gprep dedup | gprep csr | gprep shard | gprep load
    """
