"""Run as a module, it rewrites the pages of docs/reference that come from the code."""

import ast
import inspect
import re
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import click
import msgspec

import gprep
from gprep.cli import main
from gprep.ingest.tables.spec import EdgeSpec, NodeSpec, Spec, TableSpec, TaskSpec
from gprep.options import Parameter
from gprep.pipeline.stage import Options
from gprep.recipes.run import RecipeOptions, RecipeSource, recipe_steps

REPOSITORY = Path(__file__).parents[2]
REFERENCE = REPOSITORY / "docs/reference"
# gprep fills these in as it reads a spec.
DERIVED = {"has_type", "unique"}


def commands_page():
    top = click.Context(main, info_name="gprep", terminal_width=110, **main.context_settings)
    intro = (
        "This page is generated from `--help`. [Running pipelines](../guides/pipelines.md) says how commands combine."
    )
    sections = ["# Commands", intro, f"```text\n{main.get_help(top)}\n```"]
    for name, command in main.commands.items():
        sections.append(f"## {name}\n\n```text\n{command.get_help(click.Context(command, top, name))}\n```")
    return "\n\n".join(sections) + "\n"


def python_page():
    public = {name: getattr(gprep, name) for name in sorted(gprep.__all__, key=str.casefold)}
    errors = {name: value for name, value in public.items() if inspect.isclass(value) and issubclass(value, Exception)}
    sections = [
        "# Python",
        "This page is generated from the code. It lists the public interface; submodules and names that start with "
        "`_` are\n"
        "private. A program that follows the manual keeps working, unless "
        "[the changelog](../../CHANGELOG.md) gives an upgrade step.",
        ", ".join(f"[`{name}`](#{name.lower()}{suffix(name)})" for name in public if name not in errors),
        "## Options of every step",
        "A function with `**options` takes these.",
        table(["Option", "Meaning"], [(f"`{name}`", shared_help(name)) for name in Options.__annotations__]),
    ]
    for name, value in public.items():
        if name not in errors:
            sections += [f"## {name}", *entry(f"gprep.{name}", value)]
            sections += members(name, value) if inspect.isclass(value) else []
    rows = [
        (f"`{name}`", ", ".join(f"`{base.__name__}`" for base in error.__bases__), inspect.getdoc(error))
        for name, error in errors.items()
    ]
    return "\n\n".join([*sections, "## Errors", table(["Class", "Is a", "Meaning"], rows)]) + "\n"


def suffix(name):
    """Of two headings that differ only in case, the anchor of the later has a number."""
    return "-1" if name.islower() and name.upper() in gprep.__all__ else ""


def shared_help(name):
    (option,) = (param for param in main.commands["csr"].get_params(click.Context(main)) if param.name == name)
    return " ".join(option.help.split())


def entry(name, value):
    arguments = [argument(each) for each in inspect.signature(value).parameters.values() if each.name != "self"]
    first_keyword = next((i for i, (is_keyword, _) in enumerate(arguments) if is_keyword), None)
    texts = [text for _, text in arguments]
    if first_keyword is not None:
        texts.insert(first_keyword, "*")
    line = f"{name}({', '.join(texts)})"
    if len(line) > 100:
        line = "\n".join([f"{name}(", *(f"    {text}," for text in texts), ")"])
    # Users get these from gprep's functions, and do not construct them.
    shown = [] if name in ("gprep.Batch", "gprep.Dataset") else [f"```py\n{line}\n```"]
    return [*shown, markdown(inspect.getdoc(value))]


def argument(parameter):
    text = "**" * (parameter.kind is parameter.VAR_KEYWORD) + parameter.name
    if parameter.default is not parameter.empty:
        text += f"={parameter.default!r}".replace("'", '"')
    return parameter.kind is parameter.KEYWORD_ONLY, text


def markdown(docstring):
    text, _, arguments = docstring.partition("\nArgs:\n")
    text = re.sub(r"docs/([\w/-]+\.md)", r"[docs/\1](../\1)", text.strip())
    rows = [(f"`{name}`", meaning) for name, meaning in re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", arguments, re.M)]
    return f"{text}\n\n{table(['Argument', 'Meaning'], rows)}" if rows else text


def members(name, kind):
    properties, methods = [], []
    for member in (member for member in dir(kind) if not member.startswith("_")):
        found = inspect.getattr_static(kind, member)
        if isinstance(found, property | cached_property):
            properties.append((f"`{member}`", inspect.getdoc(found)))
        elif inspect.isfunction(found) or isinstance(found, classmethod):
            methods += [f"### {name}.{member}", *entry(member, getattr(kind, member))]
    return [table(["Property", "Holds"], properties), *methods] if properties else methods


def settings_page():
    sections = [
        "# Settings",
        "This page is generated from the code. It lists what a spec and a recipe may hold. A column goes by its "
        "name or by its\n"
        "position from 0, and a path is relative to the file.",
        "## Specs",
        "[Importing tables](../guides/tables.md#several-tables) has an example. These go above the first heading.",
        settings(Spec),
        "### Any table",
        settings(TableSpec),
        "### Nodes and graphs",
        "Under `[nodes.TYPE]` and `[graphs]`, beside those of any table.",
        settings(NodeSpec, TableSpec),
        "### Edges",
        "Under each `[[edges]]`, beside those of any table.",
        settings(EdgeSpec, TableSpec),
        "### Tasks",
        "Under `[tasks.NAME]`, beside `path`, `id`, `time`, `label`, `split_column` and those for reading text.",
        settings(TaskSpec, NodeSpec),
        "## Recipes",
        "`[source]` has a `name` to fetch or a `path` to import, and takes the arguments of "
        "[`fetch`](python.md#fetch) or\n"
        f"[`import_`](python.md#import_). Beside the options for files, those are "
        f"{listed(RecipeSource.__annotations__)}.",
        f"`[options]` takes {listed(RecipeOptions.__annotations__)}.",
        "Each of `[[steps]]` has a `name`, and the arguments of that function.",
    ]
    steps = [
        (f"[`{name}`](python.md#{name}{suffix(name)})", listed(each.name for each in step.parameters()))
        for name, step in recipe_steps().items()
    ]
    return "\n\n".join([*sections, table(["`name`", "Settings"], steps)]) + "\n"


def settings(kind, base=None):
    """A field's own docstring says what it means in a file. Without one, the help of its flag does."""
    rows, docstrings = [], field_docstrings(kind)
    for field in msgspec.structs.fields(kind):
        if field.name not in DERIVED and not (base and field.name in base.__struct_fields__):
            parameter = Parameter.of(field.name, field.type)
            meaning = docstrings.get(field.name) or parameter.option.help
            assert meaning, f"{kind.__name__}.{field.name} needs a docstring."
            choices = f" It is one of {listed(parameter.choices)}." if parameter.choices else ""
            default = f" The default is {parameter.option.default}." if parameter.option.default else ""
            rows.append((f"`{field.name}`", meaning + choices + default))
    return table(["Setting", "Meaning"], rows)


def field_docstrings(kind):
    (definition,) = ast.parse(inspect.getsource(kind)).body
    return {
        field.target.id: after.value.value
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def table(header, rows):
    lines = [
        header,
        ["---"] * len(header),
        *([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


PAGES = {"commands.md": commands_page, "python.md": python_page, "settings.md": settings_page}

if __name__ == "__main__":
    for page, make in PAGES.items():
        (REFERENCE / page).write_text(make())
