"""gprep info --stats"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gprep.cli import output

if TYPE_CHECKING:
    from gprep.dataset.dataset import Dataset

Table = tuple[str, tuple[str, ...], list[Any]]

_MAX_CLASSES = 50


def find_stats(dataset: "Dataset", plot: str | None, run: dict[str, Any]) -> dict[str, Any]:
    from gprep.dataset.dataset import snapshot_of
    from gprep.inventory.plot import check_plot, draw_stats
    from gprep.inventory.stats import dataset_stats
    from gprep.pipeline.produce import engine_for
    from gprep.storage.urls import local_path

    if plot is not None:
        check_plot(local_path(plot, "The plot"))
    with engine_for(run) as engine:  # type: ignore[arg-type]
        stats = dataset_stats(snapshot_of(dataset), engine)
    if plot is not None:
        draw_stats(dataset.name, stats, Path(plot))
        output.say(f"Drew {plot}")
    return stats


def stats_tables(stats: dict[str, Any]) -> Iterator[Table]:
    degrees = [
        (f"{d['direction']} ({d['type']})", d["min"], _number(d["median"]), f"{d['mean']:,.2f}", d["max"])
        for d in stats["degrees"]
    ]
    yield "", ("Degree", "Min", "Median", "Mean", "Max"), degrees
    found = stats["components"]
    yield "", ("Components", "Largest", "Single nodes"), [(found["count"], found["largest"], found["single_nodes"])]
    yield from map(_classes, stats["classes"])
    shares = [(h["type"], f"{h['homophily']:.3f}") for h in stats["homophily"] if h["homophily"] is not None]
    yield "", ("Edges", "Homophily"), shares
    ranges = [
        (
            r["of"],
            r["name"],
            *r.get("dates", (_number(r["min"]), _number(r["max"]))),
            r["nonfinite"],
            r["constant_columns"],
        )
        for r in stats["ranges"]
    ]
    yield "", ("Of", "Attribute", "Min", "Max", "NaN or infinite", "Constant columns"), ranges


def _classes(entry: dict[str, Any]) -> Table:
    """The largest classes in their own order, and the others in one row."""
    names, splits = entry["names"], entry["splits"]
    by_size = sorted(range(len(names)), key=lambda at: -splits[0]["counts"][at])
    groups = [(names[at], [at]) for at in sorted(by_size[:_MAX_CLASSES])]
    if others := by_size[_MAX_CLASSES:]:
        groups.append((f"({len(others):,} others)", others))
    rows: list[Any] = [(name, *(_share(split["counts"], places) for split in splits)) for name, places in groups]
    if splits[0]["unlabelled"]:
        rows.append(("(unlabelled)", *(split["unlabelled"] for split in splits)))
    return "", (f"Class ({entry['of']})", *(split["name"] for split in splits)), rows


def _share(counts: list[int], places: list[int]) -> str:
    count = sum(counts[at] for at in places)
    return f"{count:,} {count / max(sum(counts), 1):6.1%}"


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"
