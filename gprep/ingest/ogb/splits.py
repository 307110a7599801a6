"""OGB's split folders, stored as plain arrays that declare what their ids refer to."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.draft import Draft
from gprep.format.manifest import Column, Manifest
from gprep.format.split_fields import Ids, SplitField, guess_ids, splits_from
from gprep.ingest.given_splits import as_split_rows
from gprep.ingest.ogb.csv_table import CsvTable
from gprep.ingest.ogb.pickles import PickledArray, load_pickle
from gprep.ingest.ogb.tree import Tree
from gprep.model.indexing import spans
from gprep.model.packed import Encoding, pack
from gprep.model.splits import Split, rank
from gprep.ops.split_ids import wrong_split_ids

# What a short string takes while it is packed.
_TEXT_BYTES = 64

Placed = tuple[SplitField, Callable[[int], str]]
"""A field of a split, and the place in its file of each row."""


class SplitReader:
    """`of_graphs` says that a plain list of ids counts graphs rather than nodes."""

    def __init__(self, tree: Tree, manifest: Manifest, of_graphs: bool, draft: Draft, engine: Engine) -> None:
        self._tree, self._manifest, self._of_graphs = tree, manifest, of_graphs
        self._draft, self._engine = draft, engine

    def read(self, default: str | None) -> tuple[Split[Column], ...]:
        """Every scheme's splits, those of `default` first, with their ids checked."""
        schemes = {name.split("/")[0] for name in self._tree.under("split") if "/" in name}
        ordered = sorted(schemes, key=lambda scheme: (scheme != default, scheme))
        return self.checked([item for scheme in ordered for item in self._scheme(scheme)])

    def checked(self, placed: list[Placed]) -> tuple[Split[Column], ...]:
        fields = [field for field, _ in placed]
        for field, place in placed:
            if wrong := next(wrong_split_ids(field, fields, self._manifest, self._draft.attribute, self._engine), None):
                raise DataError(f"{place(wrong[0])}: {wrong[2]}")
        return splits_from(fields, self._manifest)

    def _scheme(self, scheme: str) -> Iterator[Placed]:
        folder = f"split/{scheme}"
        files = sorted(self._tree.under(folder), key=lambda file: rank(file.rpartition("/")[2].partition(".")[0]))
        if "split_dict.pt" in files:
            file = f"{folder}/split_dict.pt"
            for name, value in load_mapping(self._tree, file, self._draft, self._engine).items():
                yield from self.from_pickle(scheme, name, value, file)
            return
        for file in files:
            node_type, _, name = file.rpartition("/")
            if name.endswith(".pt") and not node_type:
                value = _load(self._tree, f"{folder}/{file}", self._draft, self._engine)
                yield from self.from_pickle(scheme, name[:-3], value, f"{folder}/{file}")
            elif name.endswith(".csv.gz") and not name.startswith("nodetype-has-"):
                yield self._from_csv(scheme, name.removesuffix(".csv.gz"), node_type or None, f"{folder}/{file}")

    def _from_csv(self, scheme: str, name: str, node_type: str | None, file: str) -> Placed:
        table = CsvTable(self._tree, file, self._engine)
        writer = self._draft.split_column(scheme, name, node_type, Encoding("dense", "int64"))
        for ids in table.ids():
            writer.append(pack(ids))
        split = SplitField(
            scheme=scheme, name=name, field=node_type, ids=self._ids(node_type, ()), column=writer.close()
        )
        return split, table.place

    def from_pickle(self, scheme: str, name: str, value: Any, file: str) -> Iterator[Placed]:
        fields: Mapping[Any, Any] = _mapping(value, file) if isinstance(value, Mapping) else {None: value}
        for field, item in fields.items():
            where = f"{file}: {field or name}"
            yield self.from_blocks(scheme, name, field, fields, _blocks(item, where, self._engine.block_bytes), where)

    def from_blocks(
        self, scheme: str, name: str, field: str | None, siblings: Any, blocks: Iterable[Any], where: str
    ) -> Placed:
        """`siblings` are the split's fields. There is at least one block."""
        ids, writer = self._ids(field, siblings), None
        for values in blocks:
            rows = pack(as_split_rows(values, ids, where))
            writer = writer or self._draft.split_column(scheme, name, field, rows.encoding)
            writer.append(rows)
        assert writer is not None
        split = SplitField(scheme=scheme, name=name, field=field, ids=ids, column=writer.close())
        return split, partial("{}, row {}".format, where)

    def _ids(self, field: str | None, siblings: Any) -> Ids | None:
        return guess_ids(field, siblings, list(self._manifest.nodes), self._of_graphs)


def load_mapping(tree: Tree, file: str, draft: Draft, engine: Engine) -> dict[str, Any]:
    """What a pickle holds by name, with train, valid and test first."""
    found = _mapping(_load(tree, tree.need(file), draft, engine), file)
    return {name: found[name] for name in sorted(found, key=rank)}


def _load(tree: Tree, file: str, draft: Draft, engine: Engine) -> Any:
    return load_pickle(tree.on_disk(file, draft.scratch, engine), file, draft.scratch, engine)


def _blocks(item: Any, where: str, block_bytes: int) -> Iterator[Any]:
    if isinstance(item, list) and item and isinstance(item[0], str):
        yield from (item[start:stop] for start, stop in spans(len(item), block_bytes // _TEXT_BYTES + 1))
    elif isinstance(item, PickledArray):
        try:
            yield from item.blocks(block_bytes)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise DataError(f"{where} is not an array with rows: {error}.") from error
    else:
        yield item


def _mapping(value: Any, file: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise DataError(f"{file} should hold a mapping from names to arrays.")
    return value
