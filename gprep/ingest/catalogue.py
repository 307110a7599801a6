"""OGB's catalogue, read from the installed ogb package without importing it, and its large-scale challenge."""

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

MAG240M, WIKIKG90MV2, PCQM4MV2 = "mag240m", "wikikg90mv2", "pcqm4mv2"
_LSC_URL = "https://dgl-data.s3-accelerate.amazonaws.com/dataset/OGB-LSC"


@dataclass(frozen=True)
class Published:
    """An archive of the large-scale challenge: its MD5, and roughly its size and that of the dataset it makes."""

    md5: str
    archive_bytes: int
    stored_bytes: int

    def converted(self, archive_bytes: int) -> int:
        """About what an archive of this size takes as a dataset."""
        return archive_bytes * self.stored_bytes // self.archive_bytes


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
    lsc: Published | None = None

    @property
    def archive(self) -> str:
        return self.url.rsplit("/", 1)[-1]

    @property
    def folder(self) -> str:
        """What OGB's own loaders call the unpacked dataset."""
        return self.download_name if self.lsc else self.name.replace("-", "_")


def _large_scale(task: Task, folder: str, split: str, published: Published) -> Entry:
    return Entry(task.name, f"{_LSC_URL}/{folder}.zip", folder, False, split, (), (), task, published)


# ogb has these facts only in the code and comments of ogb.lsc.
_LARGE_SCALE = (
    _large_scale(
        Task(name=MAG240M, level="node", type="multiclass classification", metric="acc", num_tasks=1, num_classes=153),
        "mag240m_kddcup2021",
        "time",
        Published("bd61c9446f557fbe4430d9a7ce108b34", 167 << 30, 189 << 30),
    ),
    _large_scale(
        Task(name=WIKIKG90MV2, level="link", type="KG completion", metric="mrr", dedup_keys=("reltype",)),
        "wikikg90m-v2",
        "time",
        Published("bfd6257134b7eb59e2edc0a4af21faa8", 89 << 30, 160 << 30),
    ),
    _large_scale(
        Task(name=PCQM4MV2, level="graph", type="regression", metric="mae", num_tasks=1),
        "pcqm4m-v2",
        "cid",
        Published("65b742bafca5670be4497499db7d361b", 59 << 20, 8 << 30),
    ),
)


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
    return {entry.name: entry for entry in (*entries, *_LARGE_SCALE)}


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
