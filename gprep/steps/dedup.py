"""Remove duplicate edges."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

import numpy as np
from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.manifest import EdgeSet, Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.names import ORIGINAL_ID, describe
from gprep.model.packed import Encoding, Packed, blank, pack
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Options, Transform
from gprep.units import counted

if TYPE_CHECKING:
    from gprep.ops.sorting.sort import Outcome

RULES = ("first", "last", "sum", "mean", "min", "max")
SELF_LOOPS = ("keep", "drop", "add")


def dedup(
    dataset: Dataset | PathLike,
    *,
    keys: Sequence[str] | None = None,
    reduce: Mapping[str, str] | None = None,
    undirected: bool = False,
    self_loops: str = "keep",
    fill: Mapping[str, float | str] | None = None,
    keep_ids: bool = False,
    **options: Unpack[Options],
) -> Dataset:
    """Merge edges that agree in graph, type, source, destination and `keys`. The result is sorted, as by `csr`.

    `keys` defaults to the catalogue's, such as `year` for ogbl-collab; pass `()` for none. Other attributes keep
    their first value unless `reduce` names a rule: first, last, sum, mean, min or max. `undirected` adds the
    reverses that are missing; min, max and mean then cover both directions. `self_loops` is "keep", "drop" or
    "add"; added ones take their attributes from `fill`. `keep_ids` stores each edge's position in the input as the
    attribute "orig_id".
    """
    return produce(dataset, [Dedup.of(keys, reduce, undirected, self_loops, fill, keep_ids)], options)


class Dedup(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "dedup"
    version: ClassVar[int] = 2
    keys: tuple[str, ...] | None = None
    reduce: dict[str, str] = {}
    undirected: bool = False
    self_loops: str = "keep"
    fill: dict[str, bool | int | float | str] = {}
    keep_ids: bool = False

    @classmethod
    def of(cls, keys: Any, reduce: Any, undirected: bool, self_loops: str, fill: Any, keep_ids: bool) -> Self:
        """From the looser types that callers of the library may pass."""
        if not isinstance(reduce, Mapping | None):
            raise UsageError(f"reduce is {reduce!r}; give a rule for each attribute, as in {{'weight': 'sum'}}.")
        if not isinstance(fill, Mapping | None) or any(np.size(value) != 1 for value in (fill or {}).values()):
            raise UsageError(f"fill is {fill!r}; give one value for each attribute, as in {{'weight': 1}}.")
        return cls(
            keys=None if keys is None else (keys,) if isinstance(keys, str) else tuple(keys),
            reduce=dict(reduce or {}),
            undirected=bool(undirected),
            self_loops=self_loops,
            fill={name: np.asarray(value).item() for name, value in (fill or {}).items()},
            keep_ids=bool(keep_ids),
        )

    def __post_init__(self) -> None:
        for rule in self.reduce.values():
            if rule not in RULES:
                raise unknown("rule", rule, RULES)
        if self.self_loops not in SELF_LOOPS:
            raise unknown("treatment of self-loops", self.self_loops, SELF_LOOPS)
        if self.fill and self.self_loops != "add":
            raise UsageError("Fill values are for added self-loops. Ask for those too, with --self-loops add.")

    def params(self) -> dict:
        # As text, because JSON would make one null of NaN and both infinities.
        return super().params() | {"fill": {name: str(value) for name, value in self.fill.items()}}

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        manifest = snapshot.manifest
        self._check(manifest)
        edges, added, disagreed, lopsided = list(manifest.edges), 0, Counter[str](), Counter[str]()
        for at, old in enumerate(edges):
            if outcome := self._dedup(snapshot, old, draft, engine):
                edges[at], added = outcome.edges, added + outcome.added
                disagreed += outcome.disagreed
                lopsided += outcome.lopsided
        draft.report.update(removed=snapshot.num_edges + added - sum(e.count for e in edges), added=added)
        for name, count in disagreed.items():
            draft.warnings.append(
                f"The copies of {counted(count, 'edge')} disagreed in {name!r}, and the first value was kept. "
                f"Pass --key {name} to keep them apart, or --reduce {name}=RULE to choose."
            )
        for name, count in lopsided.items():
            draft.warnings.append(
                f"The two directions of {counted(count // 2, 'edge')} disagree in {name!r}, and each kept its own "
                f"value. --reduce {name}=min, max or mean gives both the same."
            )
        return structs.replace(manifest, edges=tuple(edges), shards=())

    def _keys(self, manifest: Manifest, edges: EdgeSet) -> tuple[str, ...]:
        if self.keys is None:
            return manifest.dedup_keys(edges)
        return tuple(key for key in self.keys if key in edges.attributes)

    def _check(self, manifest: Manifest) -> None:
        known = {name for edges in manifest.edges for name in edges.attributes}
        for name in (*(self.keys or ()), *self.reduce, *self.fill):
            if name not in known:
                raise unknown("edge attribute", name, sorted(known))
        for edges in manifest.edges:
            if self.undirected and edges.type[0] != edges.type[2]:
                raise UsageError(f"{describe(edges.type)} joins two node types, so it cannot be made undirected.")
            keys = self._keys(manifest, edges)
            for name, column in edges.attributes.items():
                if name in keys and name in self.reduce:
                    raise UsageError(
                        f"{name!r} is a key, so duplicates agree in it and there is nothing to reduce. "
                        "Name other keys with --key, or none with --no-key."
                    )
                if name in keys and column.kind in ("sparse", "string_list"):
                    raise UsageError(f"{name!r} is a {column.kind} attribute, which cannot be a key.")
                kind = "category" if column.categories else column.kind
                if kind != "dense" and self.reduce.get(name, "first") not in ("first", "last"):
                    raise UsageError(f"{name!r} is a {kind} attribute; its rules are first and last.")

    def _dedup(self, snapshot: Snapshot, edges: EdgeSet, draft: Draft, engine: Engine) -> "Outcome | None":
        """None if the edges are already as they should be."""
        keys, order = self._keys(snapshot.manifest, edges), edges.order
        # Between two node types, an edge from id 3 to id 3 is no loop.
        loops = self.self_loops if edges.type[0] == edges.type[2] else "keep"
        add_ids = self.keep_ids and ORIGINAL_ID not in edges.attributes
        changes = self.undirected or loops != "keep" or add_ids or self.reduce
        if order and order.distinct and order.keys in (keys, ()) and not changes:
            return None

        from gprep.ops.sorting.job import Job
        from gprep.ops.sorting.sort import write_sorted

        job = Job.of(
            snapshot,
            edges,
            keys=keys,
            rules=self.reduce,
            undirected=self.undirected,
            drop_loops=loops == "drop",
            loop_values=self._loop_values(edges, add_ids) if loops == "add" else None,
            add_ids=add_ids,
        )
        return write_sorted(job, draft, engine, distinct=True)

    def _loop_values(self, edges: EdgeSet, add_ids: bool) -> dict[str, Packed]:
        fill = {ORIGINAL_ID: -1} | self.fill
        if missing := [name for name in edges.attributes if name not in fill]:
            flags = " ".join(f"--fill {name}=VALUE" for name in missing)
            raise UsageError(f"Added self-loops need a value for each edge attribute. Pass {flags}.")
        values = {name: _one_row(name, fill[name], column.encoding) for name, column in edges.attributes.items()}
        return values | ({ORIGINAL_ID: pack(np.array([-1]))} if add_ids else {})


def _one_row(name: str, value: float | str, encoding: Encoding) -> Packed:
    if encoding.kind == "string":
        return pack(np.array([str(value)], object))
    if encoding.categories and str(value) != "-1":
        if str(value) not in encoding.categories:
            raise unknown(f"category of {name!r}", str(value), encoding.categories)
        value = encoding.categories.index(str(value))
    if encoding.kind != "dense":
        if value not in (0, "0", ""):
            raise UsageError(f"{name!r} is a {encoding.kind} attribute, which can be filled only with 0 (nothing).")
        return blank(encoding, 1)
    dtype = np.dtype(encoding.dtype)
    text = {"true": "1", "false": "0"}.get(str(value).lower(), str(value))
    try:
        with np.errstate(over="raise"):
            number = float(text) if dtype.kind == "f" else int(text.removesuffix(".0"))
            row = np.full((1, *encoding.shape), np.array(number, dtype))
        if dtype.kind == "f" or (row == number).all():
            return pack(row)
    except (ValueError, ArithmeticError):
        pass
    raise UsageError(f"The fill value {value!r} does not fit {name!r}, which holds {dtype}.")
