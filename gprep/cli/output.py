"""The result on stdout; progress, summaries, warnings and errors on stderr."""

import io
import json
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TextIO

import click

from gprep import progress
from gprep.errors import NEXT_LINE, GprepError, GprepWarning, Problem
from gprep.units import counted

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset
    from gprep.pipeline.root import Root

# With the separators of lines and paragraphs, and the marks that reverse the direction of what follows.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 10_000


@dataclass(frozen=True)
class Settings:
    root: "Root"
    json: bool
    quiet: bool
    warnings: list[str] = field(default_factory=list)
    """Those given so far, for the JSON object."""


class ReaderGone(Exception):
    """The other end of stdout has closed it, as `head` does once it has enough. That is no error."""


def settings() -> Settings:
    return click.get_current_context().obj


def show(dataset: "Dataset", done: str | None = None, /, **figures: Any) -> None:
    """End a command that makes or passes on a dataset: say what was `done`, and print its path or its JSON.

    A command that starts a pipe leaves `done` out, and the dataset's counts are said instead.
    """
    if done is None:
        say_counts(dataset.name, _counts(dataset))
    elif done:
        say(done)
    settings().root.set_last(dataset.path)
    if settings().json:
        print_json(dataset, **figures)
    else:
        write(os.fsencode(dataset.path))


def say_counts(name: str, counts: dict[str, int]) -> None:
    say(f"{name}: " + ", ".join(counted(counts[f"num_{noun}s"], noun) for noun in ("graph", "node", "edge")))


def print_json(dataset: "Dataset | None", **figures: Any) -> None:
    facts = {"path": str(dataset.path), **_counts(dataset)} if dataset is not None else {}
    if settings().warnings:
        figures["warnings"] = settings().warnings
    # Through text and back, because Python writes NaN and Infinity, which JSON lacks.
    write(json.dumps(json.loads(json.dumps(facts | figures), parse_constant=lambda _: None)))


def write(line: str | bytes) -> None:
    """Print a line of the result."""
    if sys.stdout is None:
        raise GprepError("stdout is closed, so the result could not be printed.")
    try:
        click.echo(line)
    except OSError as error:
        _abandon(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise ReaderGone from error
        raise GprepError(f"The result could not be printed on stdout: {error.strerror}.") from error


def say(text: str, style: str | None = None) -> None:
    """Print a line of a summary."""
    if not settings().quiet:
        _tell(text, style)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], *, result: bool = False) -> None:
    """Print a table: as part of a summary, or on stdout if it is the `result`. Figures are aligned right."""
    from rich import box
    from rich.table import Table

    if settings().quiet and not result:
        return
    cells = [[_plain(f"{cell:,}" if type(cell) is int else str(cell)) for cell in row] for row in rows]
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, show_header=any(header))
    for column, name in enumerate(header):
        figures = all(re.match(r"[-+\d]|$", row[column]) for row in cells)
        grid.add_column(_plain(name), justify="right" if figures else "left", overflow="fold")
    for row in cells:
        grid.add_row(*row)
    text = _rendered(sys.stdout if result else sys.stderr, grid, None)
    if title:
        text = _rendered(sys.stdout if result else sys.stderr, _plain(title), "bold") + text
    text = "".join(f"{line.rstrip()}\n" for line in text.splitlines())
    if result:
        write(text)
    else:
        _to_stderr(f"{text}\n")


def failure(message: str, problems: Sequence[Problem] = ()) -> None:
    lines = map(_plain, f"Error: {message}".split(NEXT_LINE))
    _to_stderr(_rendered(sys.stderr, NEXT_LINE.join(lines), "red"))
    if settings().json and sys.stdout is not None:
        details = {"problems": [problem._asdict() for problem in problems], "warnings": settings().warnings}
        with suppress(GprepError, ReaderGone):
            write(json.dumps({"error": message} | {name: items for name, items in details.items() if items}))


@contextmanager
def listening() -> Iterator[None]:
    """Show the library's notes, warnings and progress."""
    handler = _Notes()
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    if not settings().quiet and sys.stderr is not None and sys.stderr.isatty():
        progress.listen(_bar)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Those of other libraries are meant for programmers.
            warnings.simplefilter("always", GprepWarning)
            warnings.showwarning = partial(_warn, settings())
            yield
    finally:
        progress.listen()
        progress.log.removeHandler(handler)


def _warn(settings: Settings, message: Warning | str, *where: Any, **more: Any) -> None:
    settings.warnings.append(str(message))
    _tell(f"Warning: {message}", "yellow")


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._quiet = settings().quiet  # Read now, since notes may come from other threads.

    def emit(self, record: logging.LogRecord) -> None:
        if not self._quiet:
            _tell(record.getMessage(), "dim")


@contextmanager
def _bar(label: str, total: int | None, unit: str) -> Iterator[progress.Advance]:
    from tqdm import tqdm

    with tqdm(desc=_plain(label), total=total, unit=unit, unit_scale=True, leave=False, delay=0.5) as bar:
        yield bar.update


def _counts(dataset: "Dataset") -> dict[str, int]:
    return {"num_graphs": len(dataset), "num_nodes": dataset.num_nodes, "num_edges": dataset.num_edges}


def _tell(text: str, style: str | None) -> None:
    _to_stderr(_rendered(sys.stderr, _plain(text), style))


def _to_stderr(text: str) -> None:
    """A summary that cannot be shown fails nothing."""
    try:
        if sys.stderr is not None:
            click.echo(text, err=True, nl=False, color=True)
    except OSError:
        _abandon(sys.stderr)


def _abandon(stream: TextIO) -> None:
    """Otherwise Python would try to write again on exit, and fail in its own way."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _rendered(stream: TextIO | None, content: Any, style: str | None) -> str:
    """As it should look on `stream`, to which rich itself writes nothing: it would exit if that failed."""
    from rich.console import Console

    terminal, text = Console(file=stream or io.StringIO()).is_terminal, io.StringIO()
    width = None if terminal else _UNWRAPPED
    console = Console(file=text, force_terminal=terminal, width=width, markup=False, emoji=False, highlight=False)
    console.print(content, style=style, soft_wrap=isinstance(content, str))
    return text.getvalue()


def _plain(text: str) -> str:
    """Users' text with its control characters spelt out, so that it can neither break a line nor steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
