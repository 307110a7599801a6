"""The source that reads a user's files, and its options. docs/import-export.md says what each means."""

import os
from pathlib import Path
from typing import Any, Literal, TypedDict

import msgspec
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import MAX_COUNT, Manifest
from gprep.pipeline.stage import Source

STDIN = "-"
_DELIMITERS = {"comma": ",", "semicolon": ";", "space": " ", "tab": "\t", "\\t": "\t"}


class FileOptions(TypedDict, total=False):
    """How to read a user's files. What is left out is worked out from the files, or asked for."""

    src: str | int | None
    dst: str | int | None
    delimiter: str | None
    header: bool | None
    skip_rows: int | None
    comment: str | None
    decimal: Literal[".", ","] | None
    edges: str | None
    edges_in: Literal["rows", "columns"] | None
    relabel: bool
    string_ids: bool
    num_nodes: int | None
    nodes: str | None
    node_id: str | int | None
    label: str | int | None
    node_attr: dict[str, str]
    edge_attr: dict[str, str]
    split: dict[str, str]


class Files(Source, frozen=True, kw_only=True):
    """One graph from the edges in `path`, which is "-" for stdin. `dataset` names the result."""

    name = "import"

    path: str
    dataset: str | None = None
    src: str | int | None = None
    dst: str | int | None = None
    delimiter: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    comment: str | None = None
    decimal: Literal[".", ","] | None = None
    edges: str | None = None
    edges_in: Literal["rows", "columns"] | None = None
    relabel: bool = False
    string_ids: bool = False
    num_nodes: int | None = None
    nodes: str | None = None
    node_id: str | int | None = None
    label: str | int | None = None
    node_attr: dict[str, str] = {}
    edge_attr: dict[str, str] = {}
    split: dict[str, str] = {}

    def __post_init__(self) -> None:
        for field, value in structs.asdict(self).items():
            structs.force_setattr(self, field, _plain(value))
        try:
            msgspec.convert(structs.asdict(self), FileOptions)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise UsageError(f"An import option is wrong: {error}.") from error
        if self.delimiter is not None:
            delimiter = _DELIMITERS.get(self.delimiter.lower(), self.delimiter)
            if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '\0\r\n"':
                raise UsageError(f"--delimiter is {delimiter!r}; give one ASCII character, or 'tab' or 'space'.")
            structs.force_setattr(self, "delimiter", delimiter)
        if self.comment and not all("!" <= mark <= "~" and not mark.isdigit() for mark in self.comment):
            raise UsageError(f"--comment is {self.comment!r}; list the ASCII marks that start a comment, as in '#%'.")
        for flag, count in (("--num-nodes", self.num_nodes), ("--skip-rows", self.skip_rows)):
            if count is not None and not 0 <= count <= MAX_COUNT:
                raise UsageError(f"{flag} is {count}; it must lie between 0 and {MAX_COUNT:,}.")
        if (self.src is None) != (self.dst is None):
            raise UsageError("Give both --src and --dst, or neither.")
        if self.num_nodes is not None and (self.relabel or self.string_ids):
            raise UsageError("--num-nodes is for integer ids that stay as they are; relabelling counts the nodes.")
        if self.nodes is None and (self.node_id is not None or self.label is not None):
            raise UsageError("--node-id and --label choose columns of a node table. Name it with --nodes.")
        if self.path == self.nodes == STDIN:
            raise UsageError("The edges and the node table cannot both come from stdin.")
        if "" in (*self.node_attr, *self.edge_attr, *self.split):
            raise UsageError("An attached array needs a name, as in feat=x.npy.")

    def dataset_name(self) -> str:
        stem = "stdin" if self.path == STDIN else Path(Path(self.path).name.removesuffix(".gz")).stem
        return printable(self.dataset or stem or "graph")

    def identity(self) -> Any:
        stamps = []
        # An attached array that is no file is a member of `path`.
        attached = [*self.node_attr.values(), *self.edge_attr.values(), *self.split.values()]
        for name in filter(None, (self.path, self.nodes, *filter(os.path.exists, attached))):
            path = Path(name)
            if name == STDIN or not path.is_file():
                return None
            stamps.append([printable(str(path.resolve())), path.stat().st_size, path.stat().st_mtime_ns])
        return stamps

    def params(self) -> dict[str, Any]:
        return super().params() | {"path": printable(self.path)}

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        from gprep.sources.files.build import build

        return build(self, draft, engine)


def printable(text: str) -> str:
    """A file name that JSON can hold, even if its bytes are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _plain(value: Any) -> Any:
    """Paths as strings and NumPy's integers as Python's, as callers of the library may pass either."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value
