"""The command of each step, made from its declaration. A step is imported only once its options are needed."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from gprep.cli import output
from gprep.cli.command import Command, Deferred
from gprep.cli.options import Decorator, dataset_argument, step_options, together, universal_options
from gprep.errors import UsageError
from gprep.options import EXAMPLE, Parameter, assignments
from gprep.spelling import as_flags
from gprep.steps import docstring_of, load_step

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset
    from gprep.pipeline.stage import Summary


class _StepCommand(Command):
    def __init__(self, step: str) -> None:
        super().__init__(step.replace("_", "-"), callback=partial(_run, step))
        self._step = step

    def get_short_help_str(self, limit: int = 45) -> str:
        self._read_help()
        return super().get_short_help_str(limit)

    def format_help_text(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        self._read_help()
        super().format_help_text(context, formatter)

    def check(self, params: dict[str, Any]) -> None:
        load_step(self._step).of(**given(self._step, dict(params)))

    def _read_help(self) -> None:
        self.help = as_flags(docstring_of(self._step)).replace(EXAMPLE, f"\b\n{EXAMPLE}")


def step_command(name: str) -> click.Command:
    return together(dataset_argument, options_of(name), step_options, universal_options)(_StepCommand(name))


def options_of(name: str) -> Decorator:
    """Add a step's options to a command. `given` collects their values."""
    return click.option(f"--{name}", cls=Deferred, options=partial(_options, name))


def given(name: str, params: dict[str, Any]) -> dict[str, Any]:
    """Take the step's options out of a command's `params`, and return those that were given, by their keywords."""
    values = {}
    for parameter in load_step(name).parameters():
        if (value := params.pop(parameter.name)) is not None:
            values[parameter.name] = value
        if parameter.option.empty_flag and params.pop(f"no_{parameter.name}"):
            if value is not None:
                raise UsageError(f"Give {parameter.flag} or {parameter.option.empty_flag[0]}, not both.")
            values[parameter.name] = ()
    return values


def show(result: "Dataset", summary: "Summary", **figures: Any) -> None:
    if summary.table:
        output.table(*summary.table)
    for line in summary.lines:
        output.say(line)
    output.show(result, "" if summary.lines or summary.table else None, **summary.figures, **figures)


def _run(name: str, /, dataset: "Dataset", run: Any, **params: Any) -> None:
    from gprep.pipeline.produce import produce

    step = load_step(name).of(**given(name, params))
    result = produce(dataset, [step], run)
    show(result, step.summary(result))


def _options(name: str) -> list[click.Option]:
    options = []
    for parameter in load_step(name).parameters():
        options.append(flag_for(parameter))
        if parameter.option.empty_flag:
            flag, help = parameter.option.empty_flag
            options.append(click.Option([flag, f"no_{parameter.name}"], is_flag=True, help=help))
    return options


def flag_for(parameter: Parameter) -> click.Option:
    """Its value is None unless it is given, since the default is the step's."""
    option, flag, help = parameter.option, parameter.flag, _help(parameter)
    if parameter.is_switch:
        flags = flag if parameter.default is False else f"{flag}/--no-{flag.removeprefix('--')}"
        return click.Option([flags, parameter.name], is_flag=True, default=None, help=help)
    parse = option.parse or (assignments if parameter.is_mapping else None)
    return click.Option(
        [flag, parameter.name],
        type=_click_type(parameter),
        metavar=option.metavar,
        multiple=option.repeat or parameter.is_mapping,
        callback=partial(_parsed, parse),
        help=help,
    )


def _help(parameter: Parameter) -> str:
    option = parameter.option
    text = as_flags(option.help) + (" Repeat for several." if option.repeat else "")
    is_plain = not parameter.is_switch and parameter.default not in (None, ())
    return f"{text}  [default: {option.default or parameter.default}]" if option.default or is_plain else text


def _click_type(parameter: Parameter) -> Any:
    if parameter.choices:
        return click.Choice(parameter.choices)
    if parameter.option.path:
        return click.Path(readable=False)
    numbers = [kind for kind in (float, int) if parameter.takes(kind)]
    return numbers[0] if numbers and not parameter.takes(str) else str


def _parsed(parse: Callable[[Any], Any] | None, context: click.Context, option: click.Parameter, value: Any) -> Any:
    if value in (None, ()):
        return None
    try:
        return parse(value) if parse else value
    except UsageError as error:
        raise click.BadParameter(str(error)) from error
