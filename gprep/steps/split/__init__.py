"""Split nodes, graphs or edges for training, validation and testing."""

import math
from collections.abc import Sequence
from itertools import count
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Column, EdgeSet, Manifest
from gprep.format.snapshot import Snapshot
from gprep.format.split_fields import is_directed
from gprep.format.split_writer import LinkWriter, put_members
from gprep.model import splits
from gprep.model.names import describe
from gprep.model.splits import PARTS, TRAIN
from gprep.model.times import TIME
from gprep.ops.choosing import TypeName, choose_edges, choose_nodes, domain, require_one_number, title, type_name
from gprep.ops.labels import LABEL, labelled
from gprep.ops.times import timed_rows
from gprep.options import Option
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary, Transform
from gprep.progress import log
from gprep.steps.propagate.recompute import with_fresh_hops
from gprep.steps.split import checks
from gprep.steps.split.cuts import as_texts, key_of, shown, time_of, times_at
from gprep.units import counted

if TYPE_CHECKING:
    from gprep.steps.split.link_table import Links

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
    with no value of --by. Held-out edges leave the graph, with their duplicates and reverses. By time, the later edges
    of every type become history, which only sampling with `before` sees.

    Example: gprep prepare demo | gprep split --on edges --ratios 0.85,0.05,0.1 --negatives 1
    """

    name: ClassVar[str] = "split"
    version: ClassVar[int] = 5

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
    at: Annotated[
        Any,
        Option(
            "Start valid and test at these times, in place of shares. With one, there is no valid.",
            "TIME,TIME",
            in_python="They are numbers or dates.",
            parse=as_texts,
            convert=as_texts,
        ),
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
    corrupt: Annotated[Literal["dst", "src", "both"], Option("The end of a link that its negatives replace.")] = "dst"
    seen: Annotated[bool, Option("Keep each node's last link in training.")] = False

    def __post_init__(self) -> None:
        ratios = self._ratios
        if len(ratios) != len(PARTS) or min(ratios) < 0 or not math.isclose(sum(ratios), 1, abs_tol=1e-6):
            raise UsageError(
                f"The ratios are {','.join(f'{ratio:g}' for ratio in ratios)}; give three shares that add up to 1, "
                "for train, valid and test. A share may be 0."
            )
        if self.at is not None and (self.ratios is not None or self.by == SCAFFOLD):
            raise UsageError("--at cuts at times, so it takes neither --ratios nor `--by scaffold`.")
        if self.folds is not None and (self.ratios is not None or self._by is not None):
            raise UsageError("Folds are random and of equal size, so they take neither --ratios nor --by nor --at.")
        if self.seen and self._by is not None:
            raise UsageError("--seen would move later links into training. Leave it out, or split at random.")
        if self.corrupt != "dst" and not self.negatives:
            raise UsageError("--corrupt says how to draw negatives. Ask for some, as with `--negatives 1`.")
        if self._by is not None and self.stratify is not None:
            kind = SCAFFOLD if self.by == SCAFFOLD else "time"
            raise UsageError(f"A split by {kind} cannot be stratified too. Give --by or --stratify.")
        if self.on == "edges" and (self.folds is not None or self.stratify is not None):
            raise UsageError("Edges are split at random or by time; --folds and --stratify are for nodes and graphs.")
        if self.on != "edges" and (self.undirected or self.negatives or self.reverse or self.seen):
            raise UsageError("--reverse, --undirected, --seen and --negatives are for links. Add `--on edges`.")

    def params(self) -> dict[str, Any]:
        return structs.asdict(self) | {
            "ratios": self._ratios if self.folds is None and not self.at else None,
            "by": self._by,
        }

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
        if "since" in report:
            lines.append(f"Kept as history, from {report['since']} on: {counted(report['history'], 'edge')}")
        if unseen := report.get("unseen"):
            advice = "" if "since" in report else "; --seen prevents that"
            lines.append(f"With a node that is in no training link: {counted(unseen, 'held-out link')}{advice}")
        if lacking := report.get("no_negatives"):
            lines.append(f"Left out, since they can have no negative: {counted(lacking, 'held-out link')}")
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
        expected = (True, len(self.at) > 1, True) if self.at else self._ratios
        for name, wanted in zip(PARTS, expected, strict=True):
            if wanted and not sizes[name]:
                reason = f"too few {on}" if self.by is None else f"too few {on}, or too many that share one {self.by!r}"
                reason = f"no {on} in its span of time" if self.at else reason
                draft.warnings.append(f"The split {name} is empty: there are {reason}.")
        return manifest

    @property
    def _ratios(self) -> tuple[float, ...]:
        return RATIOS if self.ratios is None else tuple(self.ratios)

    @property
    def _by(self) -> str | None:
        return TIME if self.by is None and self.at else self.by

    def _schemes(self, manifest: Manifest, on: str) -> list[str]:
        """Names that no scheme has yet."""
        if self.folds is not None:
            stems = [f"fold{number}" for number in range(self.folds)]
        elif self.by == SCAFFOLD and on == "graphs":
            stems = [SCAFFOLD]
        else:
            stems = ["random" if self._by is None else "time"]
        taken = {split.scheme for split in manifest.splits}
        choices = (stems if number == 1 else [f"{stem}-{number}" for stem in stems] for number in count(1))
        return next(names for names in choices if taken.isdisjoint(names))

    def _group(self, snapshot: Snapshot, on: str) -> str | None:
        if on == "nodes":
            wanted = self.stratify or self._by or LABEL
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
        by = self._by
        if group is not None:
            checks.check_labels_unspread(snapshot.manifest, group)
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
        if by is not None and (by != SCAFFOLD or group is not None):
            require_one_number(columns[by], title(group, by), "a time")
            known &= timed_rows(columns[by], engine.block_rows(columns[by].dtype.itemsize))
            if size and not known.any():
                raise DataError(f"None of the {noun} to split has a {by!r}, so they cannot be put in order.")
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
        elif by is not None and self.at:
            assigned = [assigning.at_times(columns[by], ids, times_at(self.at, columns[by], by), engine)]
        elif by is not None:
            assigned = [assigning.by_time(columns[by], ids, self._ratios, engine)]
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
            edges = max(types, key=lambda edges: (self._by in edges.attributes, len(edges.attributes)))
            return edges, [other for other in types if other is not edges]
        edges = choose_edges(snapshot.manifest, self.type)
        reverses = reverses_of(snapshot, edges, engine)
        for other in () if reverses else types:
            if other.type[::2] == edges.type[::-2] and other is not edges and other.reverse is None:
                log.info("%s is no mirror of %s, so it keeps its edges", describe(other.type), describe(edges.type))
        return edges, reverses

    def _edges(self, snapshot: Snapshot, scheme: str, draft: Draft, engine: Engine) -> Manifest:
        from gprep.steps.split.holdout import without_held_out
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
        by, report = self._by, draft.report["split"]
        if by is not None:
            checks.check_times(snapshot, edges, by)
            draft.warnings += checks.uncut_warnings(snapshot.manifest, edges, by)
        links = find_links(snapshot, edges, Rule(by, self.seed, one_type), self.undirected, draft, engine)
        if self.seen:
            links = links.with_last_links_first(snapshot, draft, engine)
        cuts, since = self._cuts(links, engine)
        held = without_held_out(snapshot, links, reverses, cuts[0], since, draft, engine)
        checks.check_not_fitted(snapshot, held, engine)
        report["duplicates"] = links.table.merged
        report["removed"] = {
            describe(old.type): old.count - new.count
            for old, new in zip(snapshot.manifest.edges, held.edges, strict=True)
            if old.type == edges.type or new.count < old.count
        }
        if by is not None and held.history:
            report["since"] = shown(held.history.since, links.table.attributes[by])
            report["history"] = sum(each.count for each in held.history.edges)
        new = self._link_splits(snapshot, links, cuts, scheme, draft, engine)
        return with_fresh_hops(snapshot, structs.replace(held, splits=(*new, *held.splits)), draft, engine)

    def _cuts(self, links: "Links", engine: Engine) -> tuple[list[np.uint64], float | None]:
        """The first keys of valid and of test and, in a split by time, the time at which valid starts."""
        from gprep.steps.split.quantiles import find_cuts

        by = links.rule.by
        if by is None:
            cuts = find_cuts(links.keys, links.blocks(engine), self._ratios, engine)
            return [max(cut, np.uint64(self.seen)) for cut in cuts], None
        column = links.table.attributes[by]
        if self.at:
            times = times_at(self.at, column, by)
        else:
            times = [
                time_of(cut, column.dtype) for cut in find_cuts(links.keys, links.blocks(engine), self._ratios, engine)
            ]
        return [key_of(time, column.dtype) for time in times], times[0]

    def _link_splits(
        self, snapshot: Snapshot, links: "Links", cuts: list[np.uint64], scheme: str, draft: Draft, engine: Engine
    ) -> list[splits.Split[Column]]:
        from gprep.steps.split.holdout import count_unseen, list_links
        from gprep.steps.split.negatives import Negatives

        edge_type, encodings, report = links.table.edges.type, links.encodings, draft.report["split"]
        directed = not self.undirected and is_directed(edge_type, encodings, snapshot.manifest)

        def writer(target: Draft, name: str, negatives: int = 0) -> LinkWriter:
            return LinkWriter.of_type(target, scheme, name, edge_type, encodings, directed, negatives)

        # Links that get negatives are written again with those.
        targets = {name: draft.temporary("links") if self.negatives and name != TRAIN else draft for name in PARTS}
        writers = {name: writer(target, name) for name, target in targets.items()}
        list_links(links, cuts, list(writers.values()), engine)
        written = {name: each.close() for name, each in writers.items()}
        listed = {name: each.map(targets[name].attribute) for name, each in written.items()}
        report["unseen"] = count_unseen(snapshot, listed, engine)
        if self.negatives:
            negatives = Negatives(snapshot, listed[TRAIN], self.negatives, self.corrupt, self._by, self.seed, engine)
            for name in PARTS[1:]:
                negatives.write(listed[name], final := writer(draft, name, self.negatives))
                written[name] = final.close()
            wanted, left = (sum(each[name].count for name in PARTS[1:]) for each in (listed, written))
            report["no_negatives"] = wanted - left
            if wanted and not left:
                raise DataError(
                    f"None of the {counted(wanted, 'held-out link')} can have a negative: every pair that "
                    f"`--corrupt {self.corrupt}` allows is a link too. Try another --corrupt, or leave out --negatives."
                )
            if left < wanted:
                draft.warnings.append(f"Left out {counted(wanted - left, 'held-out link')} that can have no negative.")
        return [splits.Split(scheme=scheme, name=name, links=each) for name, each in written.items()]


split = function_of(Split)
