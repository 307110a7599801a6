"""Arguments and options that commands share. `Command` turns them into `dataset` and `run`."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    """One decorator, for a function or a finished command, that adds options in the order given."""

    def apply(function: Any) -> Any:
        for decorator in decorators if isinstance(function, click.Command) else reversed(decorators):
            function = decorator(function)
        return function

    return apply


dataset_argument = click.argument(
    "dataset", required=False, envvar="GPREP_DATASET", type=click.Path(readable=False, allow_dash=True)
)

device_option = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")

threads_option = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="Threads to use.  [default: the cores that the job has]"
)

resource_options = together(
    threads_option,
    click.option("--memory", metavar="SIZE", help="Memory to stay within.  [default: half of what the job has]"),
    click.option("--scheduler", metavar="URL", help="Run tasks on this Dask scheduler: tcp://host:port."),
)

step_options = together(
    click.option(
        "--out",
        type=click.Path(),
        metavar="DIR|URL",
        help="Put the result exactly here, not in the root. To a URL it is pushed.",
    ),
    click.option("--force", is_flag=True, help="Rebuild the result even if it exists."),
    resource_options,
)

universal_options = together(
    click.option(
        "--root",
        type=click.Path(readable=False),
        metavar="DIR",
        help="Folder of results and downloads.  [default: $GPREP_ROOT or ./dataset]",
    ),
    click.option("--json", is_flag=True, help="Print one JSON object on stdout."),
    click.option("--quiet", "-q", is_flag=True, help="Say nothing on stderr but warnings and errors."),
)
