"""The `gprep` command. Its modules import nothing heavy at the top, so that `--help` is instant."""

import click

from gprep import __version__
from gprep.cli.bench_sample import bench_sample
from gprep.cli.bench_spmm import bench_spmm
from gprep.cli.command import Group
from gprep.cli.export import export
from gprep.cli.extending import append, attach
from gprep.cli.fetch import fetch
from gprep.cli.head import head
from gprep.cli.importing import import_
from gprep.cli.inventory import clean, info, list_, remove
from gprep.cli.recipes import prepare, run_recipe
from gprep.cli.remote import pull, push
from gprep.cli.steps import step_command
from gprep.cli.store import bench_gather, load
from gprep.cli.validate import validate
from gprep.steps import step_names

_SECTIONS: dict[str, list[click.Command]] = {
    "Do it all": [prepare, run_recipe],
    "Get a graph in": [fetch, import_, attach, append],
    "Clean and preprocess": [*map(step_command, ("dedup", "split", "subgraph", "normalize", "propagate"))],
    "Lay out for training": [*map(step_command, ("csr", "reorder", "partition", "cast", "shard"))],
    "Use and share": [load, export, push, pull],
    "Inspect and tidy": [validate, info, head, list_, clean, remove],
    "Measure": [bench_sample, bench_gather, bench_spmm],
}
# A step is named above only to give it another place in the help.
_PLACED = {each.name for section in _SECTIONS.values() for each in section}
_SECTIONS["Clean and preprocess"] += [each for each in map(step_command, step_names()) if each.name not in _PLACED]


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
