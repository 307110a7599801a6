"""Run as a module, it rewrites docs/commands.md from `--help`."""

from pathlib import Path

import click

from gprep.cli import main

REPOSITORY = Path(__file__).parents[2]
COMMANDS = REPOSITORY / "docs/commands.md"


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
