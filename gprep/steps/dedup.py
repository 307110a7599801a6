"""Remove duplicate edges."""

from collections import Counter
from collections.abc import Mapping, Sequence
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import UsageError, unknown
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.manifest import EdgeSet, Manifest
from gprep.format.snapshot import Snapshot
from gprep.model.meaning import NO_TIME
from gprep.model.names import IS_REVERSE, ORIGINAL_ID, describe
from gprep.model.packed import Packed, blank, pack
from gprep.model.times import DATES, TIME, as_dates
from gprep.ops.choosing import has_reverse_marks, other_attributes
from gprep.ops.times import check_comparable, parse_date
from gprep.options import Option, assignments
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary, Transform
from gprep.units import counted

if TYPE_CHECKING:
    from gprep.ops.sorting.job import Job

RULES = ("first", "last", "sum", "mean", "min", "max")
OTHERS = "*"
"""In `reduce`, it stands for every attribute that is neither named there nor a key."""


def _parse_rules(texts: Sequence[str]) -> dict[str, str]:
    if len(bare := sorted({text for text in texts if "=" not in text})) > 1:
        raise UsageError(f"{' and '.join(bare)} cannot both be the rule for the rest. Write NAME=RULE.")
    return assignments([text if "=" in text else f"{OTHERS}={text}" for text in texts])


def _plain_rules(reduce: Any) -> str | dict[str, str]:
    if not isinstance(reduce, str | Mapping):
        raise UsageError(f"--reduce is {reduce!r}; give one rule, or one for each attribute: `--reduce weight=sum`.")
    return reduce if isinstance(reduce, str) else dict(reduce)


def _plain_fill(fill: Any) -> dict[str, Any]:
    if not isinstance(fill, Mapping) or any(np.size(value) != 1 for value in fill.values()):
        raise UsageError(f"--fill is {fill!r}; give one value for each attribute, as in `--fill weight=1`.")
    return {name: _plain(value) for name, value in fill.items()}


class Dedup(Transform, frozen=True, kw_only=True):
    """Remove duplicate edges.

    Two edges are duplicates if their graph, type, source and destination agree, and so does every attribute that has no
    --reduce rule. The result is sorted. The report counts removed and added edges, and parallel ones, which join the
    same nodes as an earlier edge.

    Example: gprep fetch demo | gprep dedup --undirected --self-loops drop
    """

    name: ClassVar[str] = "dedup"
    version: ClassVar[int] = 5
    keeps_nodes: ClassVar[bool] = True

    keys: Annotated[
        Sequence[str] | None,
        Option(
            "Edge attribute that tells parallel edges apart.",
            "NAME",
            default="all without a rule",
            in_python="Give all of them, or () for none. Others without a rule then keep their first value.",
            flag="--key",
            repeat=True,
            empty_flag=("--no-key", "Keep one edge for each pair of nodes, whatever its attributes."),
        ),
    ] = None
    reduce: Annotated[
        str | Mapping[str, str] | None,
        Option(
            "Merge an attribute by first, last, sum, mean, min or max. Without a name, all but the edge keys.",
            "[NAME=]RULE",
            in_python='Beside other rules, that one goes by the name "*".',
            parse=_parse_rules,
            convert=_plain_rules,
        ),
    ] = None
    undirected: Annotated[bool, Option("Add each edge's reverse, unless there is one with the same edge keys.")] = False
    self_loops: Annotated[Literal["keep", "drop", "add"], Option("What to do about edges from a node to itself.")] = (
        "keep"
    )
    fill: Annotated[
        Mapping[str, bool | float | str] | None,
        Option("An attribute of added self-loops.", "NAME=VALUE", convert=_plain_fill),
    ] = None
    keep_ids: Annotated[bool, Option("Store each edge's position in the input as orig_id.")] = False

    def __post_init__(self) -> None:
        for rule in self._reduce.values():
            if rule not in RULES:
                error = unknown("rule", rule, RULES)
                raise type(error)(f"{error} A rule for one attribute is written `--reduce NAME=RULE`.")
        if self.fill and self.self_loops != "add":
            raise UsageError("Fill values are for added self-loops. Ask for those too, with `--self-loops add`.")

    def params(self) -> dict:
        # As text, because JSON would make one null of NaN and both infinities.
        fill = {name: str(value) for name, value in self._fill.items()}
        return super().params() | {"reduce": self._reduce, "fill": fill}

    def summary(self, result: Dataset) -> Summary:
        removed, added, parallel = (result.report[name] for name in ("removed", "added", "parallel"))
        line = f"Removed {counted(removed, 'edge')}" + (f" and added {added:,}" if added else "")
        line += f", leaving {result.num_edges:,}"
        if parallel:
            line += f", with {counted(parallel, 'parallel edge')} whose attributes differ"
        return Summary([line], {"removed": removed, "added": added, "parallel": parallel})

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        self._check(snapshot.manifest)
        manifest = self._merged(snapshot, draft, engine)
        if not manifest.history:
            return manifest
        # The history is merged on its own, so that no later event changes an edge of the graph.
        loops = "keep" if self.self_loops == "add" else self.self_loops
        later = structs.replace(self, self_loops=loops, fill=None)._merged(snapshot.history, draft.history, engine)
        return manifest.with_history(later.edges)

    def _merged(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        manifest = snapshot.manifest
        edges, added, parallel = list(manifest.edges), 0, 0
        disagreed, asymmetric = Counter[str](), Counter[tuple[str, ...]]()
        for at, old in enumerate(edges):
            if self._is_done(manifest, old):
                parallel += _count_parallel(snapshot, old, engine)
                continue
            from gprep.ops.sorting.sort import write_sorted

            job = self._job(snapshot, old)
            outcome = write_sorted(job, draft, engine)
            edges[at] = structs.replace(outcome.edges, undirected=old.undirected or self.undirected)
            tally = outcome.tally
            added, parallel = added + tally.added, parallel + outcome.edges.count - tally.pairs
            disagreed += tally.disagreed
            asymmetric += Counter(
                {job.compared: tally.unmatched} | {(n,): count for n, count in tally.asymmetric.items()}
            )
        removed = snapshot.num_edges + added - sum(e.count for e in edges)
        draft.report.update(removed=removed, added=added, parallel=parallel)
        for name, count in sorted(disagreed.items()):
            draft.warnings.append(
                f"The copies of {counted(count, 'edge')} disagreed in {name!r}, and the first value was kept. "
                f"Pass `--key {quote(name)}` to keep them apart, or `--reduce {quote(name)}=RULE` to choose."
            )
        for names, count in sorted(asymmetric.items()):
            draft.warnings.append(
                f"The two directions of {counted(count // 2, 'edge')} disagree in {' or '.join(map(repr, names))}, and "
                f"each kept its own value. `--reduce {quote(names[0]) if len(names) == 1 else 'NAME'}=min`, max or "
                "mean gives both the same."
            )
        return structs.replace(manifest, edges=tuple(edges), shards=())

    @property
    def _reduce(self) -> dict[str, str]:
        return {OTHERS: self.reduce} if isinstance(self.reduce, str) else dict(self.reduce or {})

    @property
    def _fill(self) -> dict[str, float | str]:
        return dict(self.fill or {})

    def _keys(self, manifest: Manifest, edges: EdgeSet) -> tuple[str, ...]:
        if self.keys is not None:
            return tuple(key for key in self.keys if key in edges.attributes)
        keys = manifest.dedup_keys(edges)
        # Every event gets its reverse. Otherwise a later event in that direction would decide whether it does.
        if self.undirected and OTHERS not in self._reduce and TIME in edges.attributes and TIME not in keys:
            keys += (TIME,) if edges.attributes[TIME].kind == "dense" else ()
        return tuple(key for key in keys if key not in self._reduce)

    def _rules(self, manifest: Manifest, edges: EdgeSet) -> dict[str, str]:
        rules = {name: rule for name, rule in self._reduce.items() if name in edges.attributes}
        if OTHERS not in self._reduce:
            return rules
        return dict.fromkeys(other_attributes(edges, self._keys(manifest, edges)), self._reduce[OTHERS]) | rules

    def _compared(self, manifest: Manifest, edges: EdgeSet) -> tuple[str, ...]:
        """The attributes that duplicates agree in, besides the keys."""
        if self.keys is not None:
            return ()
        return other_attributes(edges, [*self._keys(manifest, edges), *self._rules(manifest, edges)])

    def _check(self, manifest: Manifest) -> None:
        known = {name for edges in manifest.edges for name in edges.attributes}
        for name in (*(self.keys or ()), *(name for name in self._reduce if name != OTHERS), *self._fill):
            if name not in known:
                raise unknown("edge attribute", name, sorted(known))
        for edges in manifest.edges:
            if self.undirected and edges.type[0] != edges.type[2]:
                raise UsageError(f"{describe(edges.type)} joins two node types, so it cannot be made undirected.")
            keys, rules = self._keys(manifest, edges), self._rules(manifest, edges)
            for name, column in edges.attributes.items():
                if name in keys and name in rules:
                    raise UsageError(
                        f"{name!r} is an edge key, so duplicates agree in it and there is nothing to reduce. "
                        f"Leave out `--key {quote(name)}` or its rule."
                    )
                if name in keys and column.kind in ("sparse", "string_list"):
                    raise UsageError(
                        f"{name!r} is a {column.kind} attribute, which cannot be an edge key. Leave out --key: "
                        "every attribute without a --reduce rule then tells edges apart."
                    )
                if column.time == "dates" and rules.get(name) == "sum":
                    raise UsageError(
                        f"{name!r} holds dates, which have no sum. Pass `--reduce {quote(name)}=min` or max."
                    )
                kind = "category" if column.categories else column.kind
                if kind != "dense" and rules.get(name, "first") not in ("first", "last"):
                    raise UsageError(
                        f"{name!r} is a {kind} attribute; its rules are first and last. "
                        f"Pass `--reduce {quote(name)}=first`."
                    )

    def _loops(self, edges: EdgeSet) -> str:
        """Between two node types, an edge from id 3 to id 3 is no loop."""
        return self.self_loops if edges.type[0] == edges.type[2] else "keep"

    def _adds_ids(self, edges: EdgeSet) -> bool:
        return self.keep_ids and ORIGINAL_ID not in edges.attributes

    def _marks_reverses(self, manifest: Manifest, edges: EdgeSet) -> bool:
        """Edges that a time tells apart are events, whose direction a split by time must be able to give back."""
        telling = (*self._keys(manifest, edges), *self._compared(manifest, edges))
        are_events = any(name == TIME or edges.attributes[name].time == "dates" for name in telling)
        return self.undirected and manifest.num_graphs == 1 and (are_events or has_reverse_marks(edges))

    def _is_done(self, manifest: Manifest, edges: EdgeSet) -> bool:
        """Whether the edges are already as they should be."""
        widens = not {"sum", "mean"}.isdisjoint(self._rules(manifest, edges).values())
        if self.undirected or self._loops(edges) != "keep" or self._adds_ids(edges) or widens:
            return False
        keys, order = self._keys(manifest, edges), edges.order
        return order is not None and order.distinct and order.keys in (keys, ())

    def _job(self, snapshot: Snapshot, edges: EdgeSet) -> "Job":
        from gprep.ops.sorting.job import Job

        manifest, loops, add_ids = snapshot.manifest, self._loops(edges), self._adds_ids(edges)
        marks = self._marks_reverses(manifest, edges)
        return Job.of(
            snapshot,
            edges,
            keys=self._keys(manifest, edges),
            rules=self._rules(manifest, edges),
            compared=self._compared(manifest, edges),
            undirected=self.undirected,
            mark_reverses=marks,
            drop_loops=loops == "drop",
            loop_values=self._loop_values(snapshot, edges, add_ids, marks) if loops == "add" else None,
            add_ids=add_ids,
        )

    def _loop_values(self, snapshot: Snapshot, edges: EdgeSet, add_ids: bool, marks: bool) -> dict[str, Packed]:
        fill = {ORIGINAL_ID: -1} | ({IS_REVERSE: 0} if has_reverse_marks(edges) else {}) | self._fill
        if missing := [name for name in edges.attributes if name not in fill]:
            flags = " ".join(f"--fill {quote(name)}=VALUE" for name in missing)
            raise UsageError(f"Added self-loops need a value for each edge attribute. Pass `{flags}`.")
        columns = snapshot.columns[edges.type]
        values = {name: _one_row(name, fill[name], column) for name, column in columns.items()}
        if marks:
            values[IS_REVERSE] = pack(np.array([False]))
        return values | ({ORIGINAL_ID: pack(np.array([-1]))} if add_ids else {})


dedup = function_of(Dedup)


def _count_parallel(snapshot: Snapshot, edges: EdgeSet, engine: Engine) -> int:
    """Among sorted edges that are distinct."""
    if not (edges.order and edges.order.keys):
        return 0
    from gprep.ops.sorting.job import Job
    from gprep.ops.sorting.sort import count_distinct

    return edges.count - count_distinct(Job.of(snapshot, edges, rules={}, keys=(), attributes={}), engine)


def _plain(value: Any) -> Any:
    """One of Python's numbers, or text. A date becomes ISO text."""
    dates = as_dates(np.asarray(value))
    return np.asarray(value).item() if dates is None else str(dates.astype(DATES).reshape(()))


def _fill_time(name: str, text: str, column: ColumnReader) -> int | str:
    """An ISO date as it is stored, and NaN or NaT as no time. Anything else stays as it was given."""
    if text.lower() in ("nan", "nat"):
        return NO_TIME
    if (whole := text.removesuffix(".0")).removeprefix("-").isdecimal():
        check_comparable(np.array(int(whole)), None, [column], "The fill value", name)
    elif (date := parse_date(text)) is not None:
        check_comparable(np.array(date), "dates", [column], "The fill value", name)
        return date
    return text


def _one_row(name: str, value: float | str, column: ColumnReader) -> Packed:
    encoding = column.encoding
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
    if encoding.time and dtype == np.int64:
        value = _fill_time(name, str(value), column)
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
