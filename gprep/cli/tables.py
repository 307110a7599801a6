"""What the commands that import say of the tables: their spec, and a summary of those that refer to each other."""

from typing import TYPE_CHECKING, Any

from gprep.cli import output

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset


def print_spec(path: tuple[str, ...], name: str | None, files: dict[str, Any], run: dict[str, Any]) -> None:
    from gprep.ingest.importing import printed_spec

    text = printed_spec(path, name, files, **run)
    # The result is no dataset, and a command that follows must not go on with an older one.
    output.settings().root.set_last(None)
    if output.settings().json:
        output.print_json(None, spec=text)
    else:
        output.write(text.encode())


def say_tables(dataset: "Dataset") -> None:
    from gprep.dataset.dataset import snapshot_of

    steps = snapshot_of(dataset).manifest.steps
    has_other_rows = any(step.name in ("append", "subgraph") for step in steps)
    if not has_other_rows and (tables := steps[0].report.get("tables")):
        rows = [(name, table["rows"], _time(table), _references(table)) for name, table in tables.items()]
        output.table("", ("Table", "Rows", "Time", "References"), rows)


def _time(table: dict[str, Any]) -> str:
    if table["time"] is not None:
        return str(table["time"])
    if table["time_from"]:
        return f"from {', '.join(table['time_from'])}"
    return "static" if table["static"] else "none"


def _references(table: dict[str, Any]) -> str:
    def shown(reference: dict[str, Any]) -> str:
        lacking = table["rows"] - reference["edges"]
        return f"{reference['columns']} -> {reference['table']}" + (f" ({lacking:,} without)" if lacking else "")

    return "; ".join(map(shown, table["references"]))
