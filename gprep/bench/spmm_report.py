"""The report of `bench_spmm` for people: as text and as a chart."""

from pathlib import Path
from typing import Any

from gprep.bench.hardware import summarise_hardware
from gprep.bench.spmm_contenders import OURS
from gprep.errors import UsageError
from gprep.optional import require

HEADER = ("contender", "median", "spread", "GB/s", "gprep's speed-up", "set-up", "error", "")


def summary(report: dict[str, Any]) -> list[str]:
    matrix, edge_type = report["matrix"], "/".join(report["edge_type"])
    size = f"{matrix['rows']:,} by {matrix['columns']:,}, {matrix['entries']:,} entries"
    lines = [summarise_hardware(report["hardware"]), f"{edge_type}: {size}"]
    if matrix["duplicates"]:
        lines.append(
            f"{matrix['duplicates']:,} edges are duplicates, which count each time. `gprep dedup` removes them."
        )
    return lines


def title(report: dict[str, Any], case: dict[str, Any]) -> str:
    passes = "forward and backward" if report["backward"] else "forward"
    return f"{case['reduce']}, width {case['dim']}, {report['dtype']}, {passes}; {case['checked_rows']:,} rows checked"


def cells(result: dict[str, Any]) -> list[str]:
    """One row under `HEADER`."""
    if result["skipped"]:
        return [result["name"], *[""] * 6, result["skipped"]]
    figures = _duration(result["median_seconds"]), f"{result['spread']:.0%}", f"{result['gb_per_s']:,.1f}"
    speedup = "" if result["name"] == OURS else f"{result['speedup']:.2f}x"
    return [result["name"], *figures, speedup, _duration(result["setup_seconds"]), f"{result['error']:.0e}", ""]


def check_chart(path: Path) -> None:
    """Raise now what `draw` would raise after the benchmark."""
    formats = require("matplotlib.backend_bases", "plot").FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise UsageError(f"{path} does not end in the suffix of a chart format, such as .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise UsageError(f"The chart cannot be written to {path}: {path.parent} is not a folder.")


def draw(report: dict[str, Any], name: str, path: Path) -> None:
    """A panel of bars for each case."""
    cases = report["cases"]
    figure = require("matplotlib.figure", "plot").Figure((9, 0.7 + 2.3 * len(cases)), layout="constrained")
    figure.suptitle(f"SpMM on {name}\n{summarise_hardware(report['hardware'])}", fontsize=10, parse_math=False)
    for axes, case in zip(figure.subplots(len(cases), squeeze=False)[:, 0], cases, strict=True):
        results = case["results"][::-1]
        bars = axes.barh(
            [result["name"] for result in results],
            [1e3 * (result["median_seconds"] or 0) for result in results],
            color=["tab:blue" if result["name"] == OURS else "silver" for result in results],
        )
        labels = [result["skipped"] or "  ".join(cells(result)[1:5:3]) for result in results]
        axes.bar_label(bars, [label[:90] for label in labels], padding=4, fontsize=8, parse_math=False)
        axes.set_title(title(report, case), fontsize=10, loc="left")
        axes.set_xlabel("median time in ms (shorter is faster)")
        axes.margins(x=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=150)


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
