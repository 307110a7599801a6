"""What happens around every command: shared options, the choice of dataset, and failure."""

import contextlib
import json
import signal
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from gprep.cli.options import universal_options
from gprep.errors import GprepError, UsageError
from gprep.spelling import as_flags, spelling

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset
    from gprep.pipeline.root import Root

_RUN_OPTIONS = ("out", "force", "threads", "memory", "scheduler")
_INTERRUPTED = 130
# These only look, so a bare name may stand for its newest result.
_DESCRIBING = ("info", "head")
# A pipe's commands all start at once, so torch can load while the earlier ones work.
_SLOW_IMPORTS = {"load": "gprep.features.report"}


class Deferred(click.Option):
    """Stands for options that take an import to make, until its command is run or explained."""

    def __init__(self, names: list[str], options: Callable[[], list[click.Option]]) -> None:
        super().__init__(names)
        self.options = options


class Command(click.Command):
    """Gives its function `dataset` opened, and the shared options as `run`, keywords for the library."""

    def get_params(self, context: click.Context) -> list[click.Parameter]:
        groups = [param.options() if isinstance(param, Deferred) else [param] for param in self.params]
        self.params = [param for group in groups for param in group]
        return super().get_params(context)

    def make_context(self, info_name: str | None, args: list[str], *parent: Any, **extra: Any) -> click.Context:
        try:
            return super().make_context(info_name, list(args), *parent, **extra)
        except click.UsageError as error:
            _tell_as_json(error, args)
            extra |= dict.fromkeys(("resilient_parsing", "ignore_unknown_options", "allow_extra_args"), True)
            root = super().make_context(info_name, args, *parent, **extra).params.get("root")
            forget_last(root if isinstance(root, str) else None)
            raise

    def invoke(self, context: click.Context) -> None:
        from gprep.cli import output
        from gprep.pipeline.root import Root

        params = context.params
        try:
            root = Root(given_root := params.pop("root"))
        except UsageError as error:
            refusal = click.UsageError(str(error))
            _tell_as_json(refusal, ["--json"] if params["json"] else [])
            raise refusal from error
        context.obj = output.Settings(root, json=params.pop("json"), quiet=params.pop("quiet"))
        if run := {name: params.pop(name) for name in _RUN_OPTIONS if name in params}:
            params["run"] = run | {"root": given_root}
        try:
            if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:  # As `gprep.__main__` leaves it.
                signal.signal(signal.SIGINT, signal.default_int_handler)
            with output.listening(), spelling(as_flags):
                self.check(params)
                if "dataset" in params:
                    params["dataset"] = self._open(params, root)
                if "force" in run and not params.get("dry_run"):
                    root.begin()
                super().invoke(context)
        except output.ReaderGone:
            context.exit(128 + signal.SIGPIPE)
        except (GprepError, OSError, MemoryError, KeyboardInterrupt) as error:
            root.set_last(None)
            with contextlib.suppress(OSError):
                output.failure(_explain(error), getattr(error, "problems", ()))
            context.exit(_status(error))

    def check(self, params: dict[str, Any]) -> None:
        """Refuse wrong options before waiting for a pipe's dataset."""

    def _open(self, params: dict[str, Any], root: "Root") -> "Dataset | str":
        """A URL is pulled, except for an `info` that needs the manifest alone."""
        from gprep.cli.choose import choose
        from gprep.dataset.dataset import Dataset
        from gprep.pipeline.pull import pulled

        if self.name in _SLOW_IMPORTS:
            import_module(_SLOW_IMPORTS[self.name])
        chosen = choose(params["dataset"], root, self.name in _DESCRIBING)
        if not isinstance(chosen, str):
            return Dataset(chosen)
        if self.name == "info" and not params["stats"] and params["plot"] is None:
            return chosen
        return Dataset(pulled(chosen, root))


class Group(click.Group):
    """Its help lists the commands under the headings of `sections`."""

    def __init__(self, sections: dict[str, list[click.Command]], **options: Any) -> None:
        super().__init__(commands=[each for section in sections.values() for each in section], **options)
        self._sections = sections

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(90)) for each in commands])

    def resolve_command(self, context: click.Context, args: list[str]) -> Any:
        try:
            return super().resolve_command(context, args)
        except click.UsageError as error:
            _tell_as_json(error, args)
            forget_last(None)
            raise


def forget_last(root: str | None) -> None:
    """After bad usage, the next command must not go on with an older result."""
    from gprep.pipeline.root import Root

    with contextlib.suppress(UsageError):
        Root(root).set_last(None)


def command(name: str | None = None) -> Callable[[Any], click.Command]:
    """Like `click.command`, with --root, --json and --quiet after the function's own options."""

    def decorate(function: Any) -> click.Command:
        return universal_options(click.command(name, cls=Command)(function))

    return decorate


def _tell_as_json(error: click.UsageError, args: list[str]) -> None:
    if "--json" in args:
        click.echo(json.dumps({"error": error.format_message()}))


def _status(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return _INTERRUPTED
    return 2 if isinstance(error, UsageError) else 1


def _explain(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. Run the command again to continue."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}".strip()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
