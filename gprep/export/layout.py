"""What the tables of an export hold, which their files' names cannot say exactly."""

import msgspec

from gprep.format.split_fields import Ids
from gprep.model.names import EdgeType


class GroupTable(msgspec.Struct, frozen=True, omit_defaults=True):
    """The rows of a node type, of an edge type or, if `type` is None, of the graphs."""

    file: str
    type: str | EdgeType | None
    keys: tuple[str, ...] = ()
    """The attributes that tell parallel edges apart."""
    renamed: dict[str, str] = {}
    """The attribute in each column that has another name."""
    undirected: bool = False
    reverse: str | None = None
    static: bool = False
    """These three, like `keys`, are an edge type's declarations, as in the manifest."""


class SplitTable(msgspec.Struct, frozen=True):
    """One array of a split, as `ds.splits` shows it."""

    file: str
    scheme: str
    name: str
    field: str | None
    ids: Ids | None


class HistoryTables(msgspec.Struct, frozen=True):
    """As in the manifest."""

    time: str
    since: int | float
    edges: list[GroupTable] = []


class TaskTables(msgspec.Struct, frozen=True):
    """A task, with the file of each split. The other fields are those in the manifest."""

    files: dict[str, str]
    type: str
    inclusive: bool
    until: int | None
    remove_columns: tuple[tuple[str, str], ...]


class Layout(msgspec.Struct, frozen=True):
    """All are in the dataset's order, so the first split's scheme is the default."""

    groups: list[GroupTable] = []
    splits: list[SplitTable] = []
    history: HistoryTables | None = None
    partial: bool = False
    """Whether it has only the tables of some attributes, which are no graph."""
    tasks: dict[str, TaskTables] = {}
