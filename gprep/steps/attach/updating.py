"""A dataset's attributes and splits, with the values that a table gives for some of its nodes or graphs."""

from collections.abc import Collection, Iterator
from typing import NoReturn

import numpy as np

from gprep.columns.attributes import FEAT
from gprep.columns.conform import Common
from gprep.columns.context import Context
from gprep.errors import DataError, UsageError
from gprep.format.column import row_blocks
from gprep.format.manifest import Column
from gprep.format.snapshot import Snapshot
from gprep.ingest.given_splits import SCHEME
from gprep.ingest.tables import splits
from gprep.model.indexing import spans
from gprep.model.meaning import Feature
from gprep.model.names import describe
from gprep.model.packed import Encoding, Packed, concat, pack
from gprep.model.splits import TRAIN, Split, in_order


class Updater:
    """`listed` says which nodes of the type `group`, or which graphs if that is None, have a row in the table."""

    def __init__(self, snapshot: Snapshot, group: str | None, listed: np.ndarray, context: Context) -> None:
        self._snapshot, self._group, self._listed, self._context = snapshot, group, listed, context

    def attribute(self, name: str, new: Column) -> Column:
        """`new` has a row for every node. Those that are not listed keep their old ones, and categories their codes."""
        old, added, where = self._snapshot.columns[self._group][name], self._context.reader(new), self._where(name)
        if old.encoding.scalings:
            self._refuse_raw_values(name)
        if old.encoding.cast:
            raise UsageError(f"Rows cannot be added to {where}, which has been cast. Add them before `cast`.")
        common = Common(old.encoding, new.encoding, where, self._context)

        def blocks() -> Iterator[Packed]:
            for start, stop in row_blocks([old, added], len(old), self._context.engine.block_bytes / 4):
                both = [common.of_old(old.read(start, stop)), common.of_new(added.read(start, stop))]
                yield concat(both).take(np.arange(stop - start) + self._listed[start:stop] * (stop - start))

        return self._context.store(blocks(), common.encoding._replace(propagation=None))

    def feat(self, new: Column, sources: Collection[str | int]) -> Column:
        """The old columns, updated where `new` has them too, and then its others.

        `sources` are the table's columns that `new` was made of. A listed node loses their old one-hot entries.
        """
        old = self._snapshot.columns[self._group][FEAT]
        if old.encoding.kind != "dense" or old.encoding.rounded or len(old.encoding.shape) != 1:
            raise UsageError(
                f"Columns cannot be added to {self._where(FEAT)}, which is {old.encoding}. Pass --replace to make it "
                "anew, or leave out --features to attach the columns under their own names."
            )
        known = old.encoding.columns or [Feature(source=FEAT, index=index) for index in range(old.encoding.shape[0])]
        by_key = {feature.key: feature for feature in (*known, *new.columns)}
        merged, position = tuple(by_key.values()), {key: place for place, key in enumerate(by_key)}
        places = np.array([position[feature.key] for feature in new.columns], np.int64)
        one_hot = np.array([feature.category is not None and feature.source in sources for feature in merged], bool)
        updated = one_hot | np.isin(np.arange(len(merged)), places)
        scalings = old.encoding.scalings
        scaled = updated[: max((scaling.width for scaling in scalings), default=0)]
        if scaled.all() and self._listed.all():
            scalings = ()
        elif scaled.any():
            self._refuse_raw_values(FEAT)
        dtype = np.float64 if old.dtype == np.float64 else np.float32

        def blocks() -> Iterator[Packed]:
            for start, stop in spans(len(old), self._context.engine.block_rows(16 * len(merged))):
                rows = np.empty((stop - start, len(merged)), dtype)
                rows[:] = np.where(one_hot, 0, np.nan)
                rows[:, : len(known)] = old.read(start, stop).arrays["values"]
                listed = np.flatnonzero(self._listed[start:stop])
                rows[np.ix_(listed, one_hot)] = 0
                rows[np.ix_(listed, places)] = self._context.values(new, start, stop)[listed]
                yield pack(rows)

        encoding = Encoding("dense", np.dtype(dtype).name, (len(merged),), columns=merged, scalings=scalings)
        return self._context.store(blocks(), encoding)

    def all_splits(
        self, given: splits.Members, stated: dict[str, np.ndarray], replace: bool
    ) -> tuple[Split[Column], ...]:
        """All the dataset's splits, with each node of `given` in that split of its scheme and no other.

        `stated` has, for a split's name or else for "", the nodes whose old membership no longer counts. Without a
        whole training split, the dataset's default scheme is updated. The scheme that is written becomes the default.
        """
        old = self._snapshot.manifest.splits
        is_whole = replace or ((SCHEME, TRAIN) in given and stated[TRAIN].all())
        default = old[0].scheme if old and not is_whole and self._lists_rows(old[0].scheme) else SCHEME
        if not self._lists_rows(default):
            default = "graphs" if self._group is None else "nodes"
        given = {(default if scheme == SCHEME else scheme, name): ids for (scheme, name), ids in given.items()}
        members = dict(given)
        schemes = dict.fromkeys([scheme for scheme, _ in given] or [default])
        taken = {scheme: self._taken(scheme, given) for scheme in schemes}
        for split in old:
            key = split.scheme, split.name
            column = split.members(self._group)
            if split.scheme not in schemes or column is None or not self._lists_rows(split.scheme):
                continue
            ids = np.asarray(self._snapshot.column(column)[:])
            gone = taken[split.scheme] | stated.get(split.name, stated.get("", False))
            staying = ids[~gone[ids]]
            if key in given:
                if len(staying) and not replace:
                    members[key] = np.union1d(staying, given[key])
            elif len(staying) < len(ids):
                members[key] = staying
        found = splits.with_members(old, members, self._group, self._context.draft)
        written = {scheme for scheme, _ in members}
        return in_order(sorted(found, key=lambda split: split.scheme not in written))

    def _taken(self, scheme: str, given: splits.Members) -> np.ndarray:
        """The nodes that are given a split in a scheme."""
        owner, names = np.full(len(self._listed), -1, np.int32), [name for own, name in given if own == scheme]
        for number, name in enumerate(names):
            ids = given[scheme, name]
            if (twice := ids[owner[ids] >= 0]).size:
                raise DataError(
                    f"The splits {names[owner[twice[0]]]!r} and {name!r} have {len(twice):,} ids in common. "
                    "Give each id one split."
                )
            owner[ids] = number
        return owner >= 0

    def _lists_rows(self, scheme: str) -> bool:
        """Whether a scheme has nothing but lists of nodes, or of graphs. Held-out links must not be written over."""
        own = [split for split in self._snapshot.manifest.splits if split.scheme == scheme]
        if any(split.links or split.extras or split.unknown for split in own):
            return False
        return all((split.graphs is None) == (self._group is not None) for split in own)

    def _refuse_raw_values(self, name: str) -> NoReturn:
        raise UsageError(
            f"Raw values cannot go into some rows of {self._where(name)}, which has been normalized. "
            "Attach them before `normalize`."
        )

    def _where(self, name: str) -> str:
        return f"the {describe(self._group)} attribute {name!r}"
