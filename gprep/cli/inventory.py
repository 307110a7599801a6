"""The commands that look at what is on disk, or free it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gprep
from gprep.cli import output
from gprep.cli.command import command
from gprep.cli.options import dataset_argument, resource_options
from gprep.cli.stats import find_stats, stats_tables
from gprep.units import format_size

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset

_BAR = 30
_dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")


@command()
@dataset_argument
@click.option("--stats", is_flag=True, help="Read it all, for components, classes, homophily and feature ranges.")
@click.option(
    "--plot", type=click.Path(dir_okay=False), metavar="FILE", help="Draw those in a .png, .svg or .pdf file."
)
@resource_options
def info(dataset: "Dataset | str", stats: bool, plot: str | None, run: dict[str, Any]) -> None:
    """Describe a dataset: schema, sizes, degrees and steps.

    Of a URL it reads the manifest alone, which has no degrees.

    \b
    Example: gprep prepare demo | gprep info --stats
    """
    from gprep.dataset.dataset import Dataset
    from gprep.format.folder import PARTIAL
    from gprep.inventory.describe import describe_dataset
    from gprep.storage.clients import open_store
    from gprep.storage.manifests import read_outline

    if isinstance(dataset, str):
        store = open_store(dataset)
        dataset = Dataset(read_outline(store).snapshot)
        facts = {"path": store.url, **describe_dataset(dataset, read=False)}
    else:
        partial = (dataset.path / PARTIAL).exists()
        facts = {"path": str(dataset.path), **describe_dataset(dataset, read=not partial)}
        if partial:
            facts["partial"] = True
    if stats or plot is not None:
        facts["stats"] = find_stats(dataset, plot, run)
    if output.settings().json:
        output.print_json(dataset, **facts)
        return
    overview = [("Path", facts["path"]), ("Size", format_size(facts["bytes"])), ("Graphs", len(dataset))]
    if facts["num_shards"]:
        overview.append(("Shards", f"{facts['num_shards']:,}" + (", not all pulled" if "partial" in facts else "")))
    if task := facts["task"]:
        overview.append(("Task", f"{task['level']} {task['type']}, by {task['metric']}"))
    if facts["files"]:
        overview.append(("Files", ", ".join(facts["files"])))
    types = [(nodes["type"], nodes["count"], "") for nodes in facts["nodes"]]
    types += [(edges["type"], edges["count"], _order(edges["order"])) for edges in facts["edges"]]
    types += [(f"history of {edges['type']}", edges["count"], "") for edges in facts["history"]]
    parts = [(at, part["nodes"], part["edges"], part["cut"], part["halo"]) for at, part in enumerate(facts["parts"])]
    columns = ("Shape", "Stored as", "Size")
    tables: list[tuple[str, tuple[str, ...], list[Any]]] = [
        (dataset.name, ("", ""), overview),
        ("", ("Type", "Count", "Layout"), types),
        ("", ("Of", "Attribute", *columns), [(a["of"], a["name"], *_column(a)) for a in facts["attributes"]]),
        ("", ("Split", *columns), [(split["name"], *_column(split)) for split in facts["splits"]]),
        ("", ("Task", "Of", "Rows", "Times", "Label", "Sees"), [row for t in facts["tasks"] for row in _task_rows(t)]),
        ("", ("Part", "Nodes", "Edges in", "From other parts", "Halo"), parts),
        *(("", (f"In-degree ({e['type']})", "Nodes", ""), _bars(e["in_degrees"])) for e in facts["edges"]),
        *(stats_tables(facts["stats"]) if "stats" in facts else ()),
        (
            "",
            ("Step", "Parameters", "Report"),
            [(s["name"], _pairs(s["params"]), _pairs(s["report"])) for s in facts["steps"]],
        ),
    ]
    for title, header, rows in (table for table in tables if table[2]):
        output.table(title, header, rows, result=True)


@command("list")
def list_() -> None:
    """List the catalogue, and the datasets in the root with their sources.

    \b
    Example: gprep list
    """
    from gprep.inventory.describe import list_datasets

    root = output.settings().root
    found = list_datasets(root)
    if output.settings().json:
        output.print_json(None, **found)
        return
    known = [(d["name"], d["level"], d["task"], d["metric"], "yes" if d["local"] else "") for d in found["catalogue"]]
    output.table("Catalogue", ("Name", "Level", "Task", "Metric", "Here"), known, result=True)
    local = [
        (
            d["name"],
            d["source"],
            " ".join(d["steps"]),
            d["num_nodes"],
            d["num_edges"],
            format_size(d["bytes"]),
            d["path"],
        )
        for d in found["local"]
    ]
    if local:
        header = ("Name", "Source", "Steps", "Nodes", "Edges", "Size", "Path")
        output.table(f"In {root.path}", header, local, result=True)


@command()
@_dry_run_option
@click.option("--downloads", is_flag=True, help="Remove downloaded archives and files too.")
def clean(dry_run: bool, downloads: bool) -> None:
    """Free intermediate results and what killed jobs left.

    A result is intermediate if a later one in the root was made from it. What fetch, import, pull, prepare and run
    made stays, and so does whatever a running job uses or gprep did not write. `gprep remove` takes a name.

    \b
    Example: gprep clean --dry-run
    """
    _show_freed(gprep.clean(root=output.settings().root.path, dry_run=dry_run, downloads=downloads), dry_run)


@command()
@click.argument("target", metavar="NAME|PATH", type=click.Path(readable=False))
@_dry_run_option
def remove(target: str, dry_run: bool) -> None:
    """Remove a dataset from the root.

    A name stands for all its results, and a path or NAME@latest for one. Nothing goes if a job has one of them open,
    or if one holds a file that gprep did not write. Your own files, downloads and exports stay.

    \b
    Example: gprep fetch demo; gprep remove demo
    """
    _show_freed(gprep.remove(target, root=output.settings().root.path, dry_run=dry_run), dry_run)


def _show_freed(freed: dict[Path, int], dry_run: bool) -> None:
    if output.settings().json:
        removed = [{"path": str(path), "bytes": size} for path, size in freed.items()]
        output.print_json(None, removed=removed, bytes=sum(freed.values()), dry_run=dry_run)
        return
    if freed:
        output.table("", ("Path", "Frees"), [(path, format_size(size)) for path, size in freed.items()], result=True)
    output.say(f"{'Would free' if dry_run else 'Freed'} {format_size(sum(freed.values()))}")


def _task_rows(task: dict[str, Any]) -> list[tuple[Any, ...]]:
    sees = ["up to its time" if task["inclusive"] else "before its time"]
    sees += [] if task["until"] is None else [f"until {task['until']}"]
    sees += [f"no {name}" for name in task["remove_columns"]]
    return [
        (
            f"{task['name']}/{split['name']}",
            task["type"],
            split["count"],
            " to ".join(map(str, split["times"])),
            _column(split["label"])[1] if split["label"] else "",
            ", ".join(sees) if split is task["splits"][0] else "",
        )
        for split in task["splits"]
    ]


def _order(order: dict[str, Any] | None) -> str:
    if order is None:
        return "pairs, unsorted"
    words = [f"CSR by {order['rows']}"]
    if order["keys"]:
        words.append(f"then by {', '.join(order['keys'])}")
    if order["distinct"]:
        words.append("distinct")
    return ", ".join(words)


def _column(column: dict[str, Any]) -> tuple[str, str, str]:
    stored = {"dense": column["dtype"], "sparse": f"sparse {column['dtype']}"}.get(column["kind"], column["kind"])
    if column.get("time") == "dates":
        stored = "dates"
    if "num_categories" in column:
        stored = f"category ({column['num_categories']:,})"
    return " x ".join(f"{size:,}" for size in column["shape"]), stored, format_size(column["bytes"])


def _bars(bins: list[dict[str, int]]) -> list[tuple[str, int, str]]:
    most = max([1, *(item["nodes"] for item in bins)])
    labels = [f"{b['min']:,} to {b['max']:,}" if b["max"] > b["min"] else f"{b['min']:,}" for b in bins]
    return [(label, b["nodes"], "#" * -(-_BAR * b["nodes"] // most)) for label, b in zip(labels, bins, strict=True)]


def _pairs(values: dict[str, Any]) -> str:
    """The settings that say something, and are short enough for a table."""
    return " ".join(f"{name}={value}" for name, value in values.items() if value and len(str(value)) <= 64)
