"""OGB's catalogue, read from the installed ogb package without importing it."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from gprep.errors import GprepError, unknown
from gprep.format.manifest import Task

DEMO = "demo"
_LEVELS: tuple[Literal["node", "link", "graph"], ...] = ("node", "link", "graph")
# Edge attributes under which parallel edges are separate facts.
_KEYS = ("year", "reltype")
# OGB lists features that the archive does not have.
_WITHOUT_FEATURES = {("ogbl-vessel", "edge")}


@dataclass(frozen=True)
class Entry:
    name: str
    url: str
    download_name: str
    add_inverse_edges: bool
    default_split: str
    node_attributes: tuple[str, ...]
    edge_attributes: tuple[str, ...]
    task: Task

    @property
    def archive(self) -> str:
        return self.url.rsplit("/", 1)[-1]

    @property
    def folder(self) -> str:
        """What OGB's own loaders call the unpacked dataset."""
        return self.name.replace("-", "_")


@cache
def catalogue() -> dict[str, Entry]:
    package = find_spec("ogb")
    if package is None or package.origin is None:
        raise GprepError("The catalogue comes from the ogb package, which is not installed.")
    entries = []
    for level in _LEVELS:
        with (Path(package.origin).parent / f"{level}proppred" / "master.csv").open(newline="") as file:
            fields, *columns = zip(*csv.reader(file), strict=True)
        entries += [_entry(level, dict(zip(fields, column, strict=True))) for column in columns]
    return {entry.name: entry for entry in entries}


def find(name: str) -> Entry | None:
    """The entry with this name, or with this name for its folder, in any letter case."""
    wanted = name.lower().replace("_", "-")
    return next((entry for entry in catalogue().values() if entry.name.lower() == wanted), None)


def lookup(name: str) -> Entry:
    if entry := find(name):
        return entry
    containing = [known for known in catalogue() if name and name.lower() in known.lower()]
    raise unknown("dataset", name, containing or [*catalogue(), DEMO])


def _entry(level: Literal["node", "link", "graph"], facts: dict[str, str]) -> Entry:
    def attributes(owner: str) -> tuple[str, ...]:
        files = facts[f"additional {owner} files"].split(",")
        if facts[f"has_{owner}_attr"] == "True" and (facts[""], owner) not in _WITHOUT_FEATURES:
            files.insert(0, f"{owner}_feat")
        return tuple(file.removeprefix(f"{owner}_") for file in files if file != "None")

    def number(field: str) -> int | None:
        return int(facts[field]) if facts.get(field, "").isdecimal() else None

    task = Task(
        name=facts[""],
        level=level,
        type=facts["task type"],
        metric=facts["eval metric"],
        num_tasks=number("num tasks"),
        num_classes=number("num classes"),
        dedup_keys=tuple(name for name in attributes("edge") if name in _KEYS),
    )
    inverse = facts["add_inverse_edge"] == "True"
    url, top, split = facts["url"], facts["download_name"], facts["split"]
    return Entry(task.name, url, top, inverse, split, attributes("node"), attributes("edge"), task)
