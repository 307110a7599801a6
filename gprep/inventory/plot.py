"""A dataset's statistics as one figure."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gprep.errors import UsageError
from gprep.optional import require

SUFFIXES = (".png", ".svg", ".pdf")
_COLUMNS = 3
_PANEL_INCHES = 5, 3.4
# Of each kind of panel, and of the classes in one.
_MAX_PANELS = 6
_MAX_BARS = 20
_MAX_TEXT = 40


def check_plot(path: Path) -> None:
    """Fail before the statistics are worked out."""
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path} does not say what to draw. End its name in {', '.join(SUFFIXES)}.")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent} to draw {path.name} in.")
    require("matplotlib", "plot")


def draw_stats(name: str, stats: dict[str, Any], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    types = list(dict.fromkeys(entry["type"] for entry in stats["degrees"]))[:_MAX_PANELS]
    panels: list[Callable[[Any], None]] = [partial(_degrees, stats["degrees"], each) for each in types]
    panels.append(partial(_components, stats["components"]))
    panels += [partial(_classes, entry) for entry in stats["classes"][:_MAX_PANELS]]
    if shares := [entry for entry in stats["homophily"] if entry["homophily"] is not None]:
        panels.append(partial(_homophily, shares[:_MAX_BARS]))
    panels += [partial(_ranges, entry) for entry in stats["ranges"] if len(entry["low"]) > 1][:_MAX_PANELS]
    columns = min(_COLUMNS, len(panels))
    rows = -(-len(panels) // columns)
    # A name with dollar signs is no formula.
    with rc_context(
        {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = Figure((columns * _PANEL_INCHES[0], rows * _PANEL_INCHES[1]), layout="constrained")
        figure.suptitle(_text(name))
        for number, panel in enumerate(panels, 1):
            panel(figure.add_subplot(rows, columns, number))
        figure.savefig(path)


def _degrees(entries: list[dict[str, Any]], edge_type: str, axes: Any) -> None:
    ours = [entry for entry in entries if entry["type"] == edge_type]
    series = {entry["direction"]: [item["nodes"] for item in entry["histogram"]] for entry in ours}
    _bars(axes, _bins(max((entry["histogram"] for entry in ours), key=len)), series)
    _count_by_powers(axes)
    axes.set(title=f"Degrees: {_text(edge_type)}", xlabel="Degree", ylabel="Nodes")


def _components(components: dict[str, Any], axes: Any) -> None:
    filled = [item for item in components["histogram"] if item["components"]]
    _bars(axes, _bins(filled), {"": [item["components"] for item in filled]})
    _count_by_powers(axes)
    axes.set(title=f"Components: {components['count']:,}", xlabel="Nodes", ylabel="Components")


def _classes(entry: dict[str, Any], axes: Any) -> None:
    shown = np.sort(np.argsort(-np.array(entry["splits"][0]["counts"]), kind="stable")[:_MAX_BARS])
    series = {
        split["name"]: 100 * np.array(split["counts"])[shown] / max(sum(split["counts"]), 1)
        for split in entry["splits"][1:] or entry["splits"]
    }
    _bars(axes, [entry["names"][at] for at in shown], series)
    which = "Classes" if len(shown) == len(entry["names"]) else f"The {len(shown)} largest classes"
    axes.set(title=f"{which}: {_text(entry['of'])}", ylabel="% of the split")


def _homophily(entries: list[dict[str, Any]], axes: Any) -> None:
    _bars(axes, [entry["type"] for entry in entries], {"": [entry["homophily"] for entry in entries]})
    axes.set(title="Homophily", ylabel="Share of edges within a class", ylim=(0, 1))


def _ranges(entry: dict[str, Any], axes: Any) -> None:
    low, high = (np.array(entry[end], float) for end in ("low", "high"))
    axes.vlines(np.arange(len(low)), low, high)
    axes.plot(np.flatnonzero(low == high), low[low == high], ".", color="C3")
    axes.locator_params(axis="x", integer=True)
    axes.set(title=f"Ranges: {_text(entry['of'])} {_text(entry['name'])}", xlabel="Column")


def _bars(axes: Any, labels: list[str], series: dict[str, Any]) -> None:
    width = 0.8 / len(series)
    bars = [axes.bar(np.arange(len(v)) + (at + 0.5) * width - 0.4, v, width) for at, v in enumerate(series.values())]
    axes.set_xticks(range(len(labels)), map(_text, labels), rotation=45, ha="right", rotation_mode="anchor")
    axes.set_xlim(-1, len(labels))
    if len(series) > 1:
        axes.legend(bars, list(map(_text, series)), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _count_by_powers(axes: Any) -> None:
    """With plain numbers, since Matplotlib's own labels for powers are formulas."""
    top = max(10, 2 * axes.get_ylim()[1])
    axes.set(ylim=(0.5, top), yscale="log")
    axes.minorticks_off()
    axes.yaxis.set_major_formatter("{x:,.0f}")


def _bins(histogram: list[dict[str, int]]) -> list[str]:
    return [
        f"{item['min']:,}-{item['max']:,}" if item["max"] > item["min"] else f"{item['min']:,}" for item in histogram
    ]


def _text(text: str) -> str:
    """Short, and without the control characters that an SVG file cannot hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:_MAX_TEXT])
