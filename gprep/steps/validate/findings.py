"""What `validate` counts that is no fault, and the gate that fails on a choice of it."""

from collections.abc import Iterable, Mapping

from gprep.errors import FindingsError, Problem, unknown
from gprep.units import counted

FINDINGS = {
    "duplicates": "duplicate edge",
    "self_loops": "self-loop",
    "isolated_nodes": "isolated node",
    "nan_labels": "NaN label",
    "nonfinite_features": "NaN or infinite feature",
    "constant_columns": "constant column",
    "overlapping_ids": "overlapping split id",
    "leaked_edges": "leaked held-out edge",
    "false_negatives": "false negative",
}
"""Each key of the report, and what it counts."""
GROUPS = {"leaks": ("overlapping_ids", "leaked_edges", "false_negatives"), "all": tuple(FINDINGS)}


def chosen_findings(names: str | Iterable[str]) -> tuple[str, ...]:
    """The keys that these names stand for. A name may have dashes, and be several with commas between."""
    words = ",".join([names] if isinstance(names, str) else map(str, names)).replace("-", "_").split(",")
    chosen: set[str] = set()
    for word in filter(None, map(str.strip, words)):
        if word not in (*FINDINGS, *GROUPS):
            raise unknown("finding", word, [*FINDINGS, *GROUPS])
        chosen.update(GROUPS.get(word, [word]))
    return tuple(key for key in FINDINGS if key in chosen)


def fail_on_findings(what: str, report: Mapping[str, int], keys: Iterable[str]) -> None:
    if found := [Problem(key, report[key], counted(report[key], FINDINGS[key])) for key in keys if report[key]]:
        raise FindingsError(f"{what} has {', '.join(problem.first for problem in found)}.", found)
