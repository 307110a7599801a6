"""The result on stdout; progress, summaries, warnings and errors on stderr."""

import json
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from gprep import progress
from gprep.errors import GprepError, GprepWarning, Problem
from gprep.units import counted

if TYPE_CHECKING:
    from rich.console import Console

    from gprep.dataset.dataset import Dataset
    from gprep.pipeline.root import Root

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_UNWRAPPED = 10_000


@dataclass(frozen=True)
class Settings:
    root: "Root"
    json: bool
    quiet: bool


def settings() -> Settings:
    return click.get_current_context().obj


def show(dataset: "Dataset", **figures: Any) -> None:
    """End a command that makes or passes on a dataset: summarise it, and print its path or its JSON."""
    say_counts(dataset.name, _counts(dataset))
    settings().root.set_last(dataset.path)
    if settings().json:
        print_json(dataset, **figures)
    else:
        write(os.fsencode(dataset.path))


def say_counts(name: str, counts: dict[str, int]) -> None:
    say(f"{name}: " + ", ".join(counted(counts[f"num_{noun}s"], noun) for noun in ("graph", "node", "edge")))


def print_json(dataset: "Dataset | None", **figures: Any) -> None:
    facts = {"path": str(dataset.path), **_counts(dataset)} if dataset is not None else {}
    # Through text and back, because Python writes NaN and Infinity, which JSON lacks.
    write(json.dumps(json.loads(json.dumps(facts | figures), parse_constant=lambda _: None)))


def write(line: str | bytes) -> None:
    """Print a line of the result."""
    if sys.stdout is None:
        raise GprepError("stdout is closed, so the result could not be printed.")
    try:
        click.echo(line)
    except OSError as error:
        # Otherwise Python would try again on exit, and print a traceback of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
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
    console = _console(stderr=not result)
    with console.capture() as captured:
        if title:
            console.print(_plain(title), style="bold", soft_wrap=True)
        console.print(grid)
    text = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    write(text) if result else click.echo(text, err=True)


def failure(message: str, problems: Sequence[Problem] = ()) -> None:
    _tell(f"Error: {message}", "red")
    if settings().json and sys.stdout is not None:
        click.echo(json.dumps({"error": message} | ({"problems": [p._asdict() for p in problems]} if problems else {})))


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
            warnings.showwarning = lambda message, *_, **__: _tell(f"Warning: {message}", "yellow")
            yield
    finally:
        progress.listen()
        progress.log.removeHandler(handler)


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
    if sys.stderr is not None:
        _console(stderr=True).print(_plain(text), style=style, soft_wrap=True)


def _console(stderr: bool) -> "Console":
    from rich.console import Console

    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED
    return console


def _plain(text: str) -> str:
    """Users' text with its control characters spelt out, so that it cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
