"""The public interface as text. Run as a module, it rewrites docs/commands.md and adds to the list of public names."""

import inspect
import typing
from pathlib import Path

import click

import gprep
from gprep.cli import main
from gprep.dataset.attribute import Attribute
from gprep.dataset.batches import Batches
from gprep.dataset.subset import Subset
from gprep.dataset.views import CollectionShard, Shard, StoredEdges, StoredNodes
from gprep.errors import Problem
from gprep.features.prefetch import Prefetched
from gprep.format.column import ColumnReader
from gprep.model.subgraph import SampledEdges, SampledNodes, Subgraph

REPOSITORY = Path(__file__).parents[2]
PUBLIC = REPOSITORY / "tests/compatibility/public.txt"
COMMANDS = REPOSITORY / "docs/commands.md"
RETURNED = [Attribute, Batches, CollectionShard, Prefetched, Problem, Shard, StoredEdges, StoredNodes, Subset]
RETURNED += [SampledEdges, SampledNodes, Subgraph]
"""Types that public calls return, though users never name them."""
PROTOCOLS = {
    "__init__",
    "__len__",
    "__iter__",
    "__getitem__",
    "__setitem__",
    "__delitem__",
    "__contains__",
    "__array__",
}


def public_lines():
    """One line for each name, member, argument and flag."""
    for name in gprep.__all__:
        yield from _lines(name, getattr(gprep, name))
    for kind in RETURNED:
        yield from (line for line in _lines(kind.__name__, kind) if ".__init__" not in line)
    for name, command in main.commands.items():
        yield f"gprep {name}"
        for param in command.params:
            if isinstance(param, click.Option):
                choices = [f" {choice}" for choice in getattr(param.type, "choices", [""])]
                yield from (
                    f"gprep {name} {flag}{c}".strip() for flag in param.opts + param.secondary_opts for c in choices
                )


def _lines(name, value):
    yield name
    if inspect.isclass(value):
        bases = [base for base in value.__mro__ if base.__module__.startswith("gprep") and base is not ColumnReader]
        own = {key for base in bases for key in _members(base)}
        for key in sorted(key for key in own if not key.startswith("_") or key in PROTOCOLS):
            yield from _lines(f"{name}.{key}", getattr(value, key, None))
    elif inspect.isfunction(value) or inspect.ismethod(value):
        parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
        for position, parameter in enumerate(parameters):
            if parameter.kind is parameter.VAR_KEYWORD and typing.get_args(parameter.annotation):
                yield from (f"{name}({key}=)" for key in typing.get_args(parameter.annotation)[0].__annotations__)
            else:
                place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}: "
                yield f"{name}({place}{parameter.name}{'' if parameter.default is parameter.empty else '='})"


def _members(cls):
    return [*vars(cls), *vars(cls).get("__annotations__", ())]


def commands_page():
    top = click.Context(main, info_name="gprep", terminal_width=110, **main.context_settings)
    sections = [
        "# Commands\n\nThis page is generated from `--help`. [Pipelines](pipelines.md) says how commands combine."
    ]
    sections.append(f"```text\n{main.get_help(top)}\n```")
    for name, command in main.commands.items():
        sections.append(f"## {name}\n\n```text\n{command.get_help(click.Context(command, top, name))}\n```")
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    COMMANDS.write_text(commands_page())
    known = PUBLIC.read_text().splitlines() if PUBLIC.exists() else []
    PUBLIC.write_text("".join(f"{line}\n" for line in sorted({*known, *public_lines()})))
