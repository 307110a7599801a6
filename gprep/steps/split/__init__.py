"""Split nodes, graphs or edges for training, validation and testing."""

import math
from collections.abc import Sequence
from itertools import count
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Column, EdgeSet, Manifest
from gprep.format.snapshot import Snapshot
from gprep.format.split_writer import put_members
from gprep.model import splits
from gprep.model.names import describe
from gprep.model.splits import PARTS
from gprep.ops.choosing import TypeName, choose_edges, choose_nodes, domain, require_one_number, title, type_name
from gprep.ops.labels import LABEL, labelled
from gprep.ops.times import timed_rows
from gprep.options import Option
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary, Transform
from gprep.progress import log
from gprep.steps.propagate.recompute import with_fresh_hops
from gprep.units import counted

SCAFFOLD = "scaffold"
RATIOS = (0.8, 0.1, 0.1)
MIN_FOLDS, MAX_FOLDS = 3, 1000


def _parse_ratios(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise UsageError(f"{text!r} is not of the form 0.8,0.1,0.1.") from None


def _plain_ratios(ratios: Any) -> tuple[float, ...]:
    if not all(isinstance(ratio, Real) for ratio in np.ravel(ratios)):
        raise UsageError(f"--ratios is {ratios!r}; give three numbers, such as 0.8, 0.1 and 0.1.")
    return tuple(map(float, np.ravel(ratios)))


class Split(Transform, frozen=True, kw_only=True):
    """Split nodes, graphs or edges into train, valid and test.

    The new scheme becomes the default, and others stay. Unlabelled nodes and graphs are in no split, nor are those
    with no value of --by. Held-out edges leave the graph, with their duplicates and reverses.

    Example: gprep prepare demo | gprep split --on edges --ratios 0.85,0.05,0.1 --negatives 1
    """

    name: ClassVar[str] = "split"
    version: ClassVar[int] = 3

    on: Annotated[
        Literal["nodes", "graphs", "edges"] | None,
        Option("What to split.", default="a collection's graphs, or one graph's nodes"),
    ] = None
    ratios: Annotated[
        Sequence[float] | None,
        Option(
            "Shares of train, valid and test.",
            "A,B,C",
            default="0.8,0.1,0.1",
            parse=_parse_ratios,
            convert=_plain_ratios,
        ),
    ] = None
    stratify: Annotated[str | None, Option("Give each split its share of each class of this attribute.", "NAME")] = None
    by: Annotated[
        str | None, Option("Split in the order of this attribute, such as a time; or molecules by scaffold.", "NAME")
    ] = None
    folds: Annotated[
        int | None, Option("Make N schemes for cross-validation.", "N", least=MIN_FOLDS, most=MAX_FOLDS)
    ] = None
    seed: Annotated[int, Option("Decides a random split, and the negatives.", least=0, most=2**63 - 1)] = 0
    type: Annotated[
        TypeName | None, Option("The node type, or the edge type as in user,buys,item.", "TYPE", convert=type_name)
    ] = None
    reverse: Annotated[
        TypeName | None,
        Option(
            "The edge type that holds the same links the other way, if it is neither declared nor an exact mirror.",
            "TYPE",
            convert=type_name,
        ),
    ] = None
    undirected: Annotated[bool, Option("List a link once for both its directions.")] = False
    negatives: Annotated[int, Option("Draw K non-edges for each held-out link.", "K", least=0, most=2**20)] = 0

    def __post_init__(self) -> None:
        ratios = self._ratios
        if len(ratios) != len(PARTS) or min(ratios) < 0 or not math.isclose(sum(ratios), 1, abs_tol=1e-6):
            raise UsageError(
                f"The ratios are {','.join(f'{ratio:g}' for ratio in ratios)}; give three shares that add up to 1, "
                "for train, valid and test. A share may be 0."
            )
        if self.folds is not None and (self.ratios is not None or self.by is not None):
            raise UsageError("Folds are random and of equal size, so they take neither --ratios nor --by.")
        if self.by is not None and self.stratify is not None:
            kind = SCAFFOLD if self.by == SCAFFOLD else "time"
            raise UsageError(f"A split by {kind} cannot be stratified too. Give --by or --stratify.")
        if self.on == "edges" and (self.folds is not None or self.stratify is not None):
            raise UsageError("Edges are split at random or by time; --folds and --stratify are for nodes and graphs.")
        if self.on != "edges" and (self.undirected or self.negatives or self.reverse):
            raise UsageError("--reverse, --undirected and --negatives are for links. Add `--on edges`.")

    def params(self) -> dict[str, Any]:
        return structs.asdict(self) | {"ratios": self._ratios if self.folds is None else None}

    def summary(self, result: Dataset) -> Summary:
        report = result.report["split"]
        sizes = [f"{report[name]:,} {name}" for name in (*PARTS, "unlabelled", "untimed") if report.get(name)]
        schemes = report["schemes"]
        label = schemes[0] if len(schemes) == 1 else f"{schemes[0]} to {schemes[-1]}"
        lines = [f"Split {report['on']} ({label}): {', '.join(sizes) or 'none'}"]
        if duplicates := report.get("duplicates"):
            lines.append(f"A link is listed once: {counted(duplicates, 'duplicate edge')} merged")
        for name, removed in report.get("removed", {}).items():
            lines.append(f"Left the graph: {counted(removed, 'edge')}" + ("" if name == "edge" else f" of {name}"))
        return Summary(lines, {"split": report})

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        on = self.on or ("nodes" if snapshot.num_graphs == 1 else "graphs")
        manifest, schemes = snapshot.manifest, self._schemes(snapshot.manifest, on)
        draft.report["split"] = {"on": on, "schemes": schemes}
        if on == "edges":
            manifest = self._edges(snapshot, schemes[0], draft, engine)
            sizes = {name: split.links.count for name, split in manifest.default_scheme().items() if split.links}
        else:
            group = self._group(snapshot, on)
            new = self._members(snapshot, group, schemes, draft, engine)
            manifest = structs.replace(manifest, splits=(*new, *manifest.splits))
            sizes = {split.name: next(split.all_arrays()).shape[0] for split in new[: len(PARTS)]}
        draft.report["split"] |= sizes
        for name, ratio in zip(PARTS, self._ratios, strict=True):
            if ratio and not sizes[name]:
                reason = f"too few {on}" if self.by is None else f"too few {on}, or too many that share one {self.by!r}"
                draft.warnings.append(f"The split {name} is empty: there are {reason}.")
        return manifest

    @property
    def _ratios(self) -> tuple[float, ...]:
        return RATIOS if self.ratios is None else tuple(self.ratios)

    def _schemes(self, manifest: Manifest, on: str) -> list[str]:
        """Names that no scheme has yet."""
        if self.folds is not None:
            stems = [f"fold{number}" for number in range(self.folds)]
        elif self.by == SCAFFOLD and on == "graphs":
            stems = [SCAFFOLD]
        else:
            stems = ["random" if self.by is None else "time"]
        taken = {split.scheme for split in manifest.splits}
        choices = (stems if number == 1 else [f"{stem}-{number}" for stem in stems] for number in count(1))
        return next(names for names in choices if taken.isdisjoint(names))

    def _group(self, snapshot: Snapshot, on: str) -> str | None:
        if on == "nodes":
            wanted = self.stratify or self.by or LABEL
            likely = [name for name in snapshot.node_types if wanted in snapshot.columns[name]]
            return choose_nodes(snapshot.manifest, self.type, likely)
        if snapshot.num_graphs == 1:
            raise UsageError(f"{snapshot.name} is one graph. Split its nodes or its edges.")
        if self.type is not None:
            raise UsageError(
                "--type is for nodes and edges, but a collection's graphs are being split. Add `--on nodes`."
            )
        return None

    def _members(
        self, snapshot: Snapshot, group: str | None, schemes: list[str], draft: Draft, engine: Engine
    ) -> list[splits.Split[Column]]:
        from gprep.steps.split import assigning

        columns, noun = snapshot.columns[group], f"{domain(group)}s"
        total = snapshot.num_graphs if group is None else snapshot.manifest.nodes[group].count
        classes = None if self.stratify is None else columns[self.stratify]
        labels = columns.get(LABEL, classes)
        engine.require_memory(total, f"Splitting {total:,} {noun}")
        known = np.ones(total, bool) if labels is None else labelled(labels, engine)
        size = int(np.count_nonzero(known))
        engine.require_memory(total + assigning.ITEM_BYTES * size, f"Splitting {size:,} {noun}")
        if total and not size:
            raise DataError(f"None of the {total:,} {noun} has a label, so there is nothing to split.")
        draft.report["split"]["unlabelled"] = total - size
        if self.by is not None and (self.by != SCAFFOLD or group is not None):
            require_one_number(columns[self.by], title(group, self.by), "a time")
            known &= timed_rows(columns[self.by], engine.block_rows(columns[self.by].dtype.itemsize))
            if size and not known.any():
                raise DataError(f"None of the {noun} to split has a {self.by!r}, so they cannot be put in order.")
            draft.report["split"]["untimed"] = size - int(np.count_nonzero(known))
        ids = np.flatnonzero(known)
        if self.folds is not None:
            folds = assigning.in_folds(ids, classes, self.folds, self.seed, engine)
            # Fold n is scheme n's test split, and the fold after it is its valid split.
            roles = np.full(self.folds, PARTS.index("train"), np.int8)
            roles[:2] = PARTS.index("test"), PARTS.index("valid")
            assigned: Any = (np.roll(roles, fold)[folds] for fold in range(self.folds))
        elif self.by == SCAFFOLD and group is None:
            from gprep.steps.split.scaffolds import scaffold_keys

            needed = total + (assigning.ITEM_BYTES + assigning.GROUPING_BYTES) * total
            engine.require_memory(needed, f"Splitting {total:,} molecules")
            assigned = [assigning.by_group(scaffold_keys(snapshot, draft, engine)[ids], self._ratios)]
        elif self.by is not None:
            assigned = [assigning.by_time(columns[self.by], ids, self._ratios, engine)]
        else:
            assigned = [assigning.at_random(ids, classes, self._ratios, self.seed, engine)]
        return [
            put_members(draft, scheme, name, group, ids[parts == number])
            for scheme, parts in zip(schemes, assigned, strict=True)
            for number, name in enumerate(PARTS)
        ]

    def _edge_type(self, snapshot: Snapshot, engine: Engine) -> tuple[EdgeSet, list[EdgeSet]]:
        """The type to split, and its reverses. Of a type and its reverse, the one that says more is taken."""
        from gprep.ops.links.reverses import reverses_of

        types = snapshot.manifest.edges
        if self.reverse is not None:
            reverse = choose_edges(snapshot.manifest, self.reverse)
            opposite = [edges for edges in types if edges.type[::2] == reverse.type[::-2] and edges is not reverse]
            edges = choose_edges(snapshot.manifest, self.type, opposite)
            if edges not in opposite:
                raise UsageError(f"{describe(reverse.type)} does not run the other way than {describe(edges.type)}.")
            return edges, [reverse]
        if self.type is None and len(types) == 2 and reverses_of(snapshot, types[0], engine):
            edges = max(types, key=lambda edges: (self.by in edges.attributes, len(edges.attributes)))
            return edges, [other for other in types if other is not edges]
        edges = choose_edges(snapshot.manifest, self.type)
        reverses = reverses_of(snapshot, edges, engine)
        for other in () if reverses else types:
            if other.type[::2] == edges.type[::-2] and other is not edges and other.reverse is None:
                log.info("%s is no mirror of %s, so it keeps its edges", describe(other.type), describe(edges.type))
        return edges, reverses

    def _edges(self, snapshot: Snapshot, scheme: str, draft: Draft, engine: Engine) -> Manifest:
        from gprep.steps.split.holdout import hold_out
        from gprep.steps.split.link_table import Rule, find_links

        if snapshot.num_graphs != 1:
            raise UsageError(f"{snapshot.name} has {snapshot.num_graphs:,} graphs, and a link split is for one graph.")
        edges, reverses = self._edge_type(snapshot, engine)
        one_type = edges.type[0] == edges.type[2]
        if self.undirected and not one_type:
            raise UsageError(
                f"{describe(edges.type)} joins two node types, so it is not undirected. Leave --undirected out: "
                "the reverses of held-out links leave the graph anyway."
            )
        if self.by is not None:
            require_one_number(snapshot.columns[edges.type][self.by], title(edges.type, self.by), "a time")
        links = find_links(snapshot, edges, Rule(self.by, self.seed, one_type), self.undirected, draft, engine)
        draft.report["split"]["duplicates"] = links.table.merged
        held = hold_out(snapshot, links, reverses, scheme, self._ratios, self.negatives, draft, engine)
        pairs = zip(snapshot.manifest.edges, held.edges, strict=True)
        draft.report["split"]["removed"] = {
            describe(old.type): old.count - new.count
            for old, new in pairs
            if old.type == edges.type or new.count < old.count
        }
        return with_fresh_hops(snapshot, held, draft, engine)


split = function_of(Split)
