"""The rules that a dataset's content must keep. Those within the manifest are checked on opening it."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import DataError, Problem
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.edges import EdgeReader, find_owner, outside
from gprep.format.integrity import damaged_files
from gprep.format.manifest import Column, History
from gprep.format.reader import ArrayReader, take_rising
from gprep.format.snapshot import Snapshot
from gprep.format.split_fields import fields_of
from gprep.model.edge_index import no_such_node
from gprep.model.indexing import spans
from gprep.model.names import describe, end_type, opposite
from gprep.model.splits import Split
from gprep.model.times import is_late
from gprep.ops.budget import row_work
from gprep.ops.split_ids import wrong_split_ids
from gprep.steps.validate.tasks import task_problems

Check = Callable[[], list[Problem]]

# Unpacking a row of text makes a Python object, and a few copies of its bytes.
_OBJECT_BYTES = 16
_UNPACKED = 4


def find_problems(snapshot: Snapshot, engine: Engine) -> list[Problem]:
    """Every kind of problem, each once, with its count and its first place."""
    found = [Problem(f"{error.state} files", 1, str(error)) for error in damaged_files(snapshot, engine)]
    results = list(engine.map(_attempt, _checks(snapshot, engine)))
    results += [_attempt(partial(_split, snapshot, split, engine)) for split in snapshot.manifest.splits]
    if snapshot.manifest.history:
        for problems, obstacle in engine.map(_attempt, _history_checks(snapshot, snapshot.manifest.history, engine)):
            results.append(([each._replace(first=f"in the history, {each.first}") for each in problems], obstacle))
    results += [_attempt(partial(task_problems, snapshot, name, engine)) for name in snapshot.manifest.tasks]
    found += [problem for problems, _ in results for problem in problems]
    # What stops one check has been reported by another, with a better name.
    found = found or [Problem("unreadable data", 1, obstacle) for _, obstacle in results if obstacle]
    kinds: dict[str, Problem] = {}
    for problem in found:
        first = kinds.get(problem.kind)
        kinds[problem.kind] = first._replace(count=first.count + problem.count) if first else problem
    return list(kinds.values())


def _attempt(check: Check) -> tuple[list[Problem], str | None]:
    try:
        return check(), None
    except DataError as error:
        return [], str(error)


def _checks(snapshot: Snapshot, engine: Engine, nodes: bool = True) -> Iterator[Check]:
    """Unless `nodes`, those of the edges alone."""
    manifest, step = snapshot.manifest, engine.block_rows(8)
    if not nodes:
        manifest = structs.replace(manifest, nodes={}, graph={})
    for name, rows in manifest.nodes.items():
        yield partial(_offsets, f"ptr of {name}", snapshot.reader(rows.ptr), rows.count, step)
    for edges in map(snapshot.edges, manifest.edges):
        yield partial(_offsets, f"ptr of {describe(edges.type)}", edges.ptr, edges.count, step)
        keys = [snapshot.columns[edges.type][key] for key in edges.order.keys] if edges.order else []
        if edges.order:
            yield partial(_offsets, f"indptr of {describe(edges.type)}", edges.arrays["indptr"], edges.count, step)
            yield from (partial(_rows_by_graph, edges, *span) for span in spans(len(edges.ptr), step))
        blocks = row_blocks(keys, edges.count, engine.block_bytes, overhead=8)
        yield from (partial(_edges, edges, keys, *span) for span in blocks)
    columns = [(f"{describe(g)} attribute {n!r}", c) for g, _, found in manifest.groups() for n, c in found.items()]
    columns += [(f"split {f.label}", f.column) for split in manifest.splits for f in fields_of(split, manifest)]
    names = {
        column.names.arrays["bytes"]: (f"names of the {what}", column.names) for what, column in columns if column.names
    }
    for what, column in (*columns, *names.values()):
        attribute = snapshot.column(column)
        if attribute.offsets is not None:
            yield partial(_offsets, f"offsets of the {what}", attribute.offsets, attribute.entries, step)
            blocks = row_blocks([attribute], len(attribute), engine.block_bytes / _UNPACKED, _OBJECT_BYTES)
            yield from (row_work(partial(_entries, what, attribute), [attribute], s, 2 * _UNPACKED) for s in blocks)
    yield partial(_shards, snapshot)


def _history_checks(snapshot: Snapshot, history: History, engine: Engine) -> Iterator[Check]:
    later = snapshot.history
    yield from _checks(later, engine, nodes=False)
    for edges in later.manifest.edges:
        if (times := later.columns[edges.type].get(history.time)) is not None:
            blocks = spans(edges.count, engine.block_rows(times.row_bytes))
            yield from (partial(_early, later.edges(edges), times, history.since, span) for span in blocks)


def _early(edges: EdgeReader, times: ColumnReader, since: float, span: tuple[int, int]) -> list[Problem]:
    early = np.flatnonzero(~is_late(np.asarray(times.rows(*span)).reshape(-1), since)) + span[0]
    return _found("edges from before the cut", early, partial(_place, edges))


def _found(kind: str, places: np.ndarray, describe_first: Callable[[int], str]) -> list[Problem]:
    return [Problem(kind, len(places), describe_first(int(places[0])))] if len(places) else []


def _offsets(what: str, offsets: ArrayReader, total: int, step: int) -> list[Problem]:
    def at(row: int) -> int:
        return int(offsets.read(row, row + 1)[0])

    problems = [
        Problem("wrong offsets", 1, f"{what}, entry {row}: it is {at(row)}; expected {expected}.")
        for row, expected in ((0, 0), (len(offsets) - 1, total))
        if at(row) != expected
    ]
    for start, stop in spans(len(offsets) - 1, step):
        block = offsets.read(start, stop + 1)
        falls = np.flatnonzero(block[1:] < block[:-1]) + start + 1
        problems += _found("wrong offsets", falls, lambda row: f"{what}, entry {row}: it falls to {at(row)}.")
    for before, after in pairwise(offsets.parts):
        if before.stop > after.start and offsets.read(after.start - 1, before.stop)[1] != at(after.start):
            problems.append(Problem("wrong offsets", 1, f"{after.path} does not start where {before.path} ends."))
    return problems


def _rows_by_graph(edges: EdgeReader, start: int, stop: int) -> list[Problem]:
    """A graph's edges are those of its rows."""
    assert edges.order
    rows = edges.node_ptr[edges.order.rows].read(start, stop)
    firsts = take_rising(edges.arrays["indptr"], np.maximum.accumulate(rows), stop - start + 1024)
    wrong = np.flatnonzero(firsts != edges.ptr.read(start, stop)) + start
    return _found("wrong offsets", wrong, lambda at: f"{describe(edges.type)}, graph {at}: ptr and indptr disagree.")


def _edges(edges: EdgeReader, keys: list[ColumnReader], start: int, stop: int) -> list[Problem]:
    first = max(start - 1, 0)  # The edge before, to compare the order across blocks.
    ends, problems = edges.read_unchecked(first, stop), []
    for side, (ids, low, high) in ends.items():
        wrong = outside(ids, low, high)
        for at in (wrong := wrong[wrong >= start - first])[:1]:
            base, end = (int(np.broadcast_to(bound, len(ids))[at]) for bound in (low, high))
            owner = f"graph {find_owner(edges.ptr, first + at)}" if edges.num_graphs > 1 else "the graph"
            message = no_such_node(int(ids[at]) - base, end - base, owner, end_type(edges.type, side))
            problems.append((at, Problem("ids out of range", len(wrong), f"{_place(edges, first + at)}: {message}")))
    if problems or not edges.order:
        return [problem for _, problem in sorted(problems)]
    rows, columns = ends[edges.order.rows][0], ends[opposite(edges.order.rows)][0]
    same_row = rows[1:] == rows[:-1]
    early, new = same_row & (columns[1:] < columns[:-1]), np.append(True, ~same_row | (columns[1:] != columns[:-1]))
    if keys and not new.all():
        from gprep.ops.sorting.merge import order_by_keys

        order, new = order_by_keys(new, [key.read(first, stop) for key in keys])
        early |= order[1:] < order[:-1]
    repeats = np.flatnonzero(~new[1:] if edges.order.distinct else [])
    return [
        *_found("edges out of order", np.flatnonzero(early) + first + 1, partial(_place, edges)),
        *_found("duplicates among edges declared distinct", repeats + first + 1, partial(_place, edges)),
    ]


def _place(edges: EdgeReader, position: int) -> str:
    return f"{describe(edges.type)} {position}"


def _entries(what: str, attribute: ColumnReader, span: tuple[int, int]) -> list[Problem]:
    """Text is UTF-8, and a sparse entry lies within its row."""
    start, stop = span
    rows = attribute.read(start, stop)

    def is_readable(ids: np.ndarray) -> bool:
        try:
            rows.take(ids).unpack()
        except ValueError:
            return False
        return True

    ids = np.arange(stop - start)
    wrong = ids[:0] if is_readable(ids) else np.flatnonzero([not is_readable(ids[i : i + 1]) for i in ids])
    kind = (
        "sparse rows with an index out of range" if attribute.encoding.kind == "sparse" else "rows that are not UTF-8"
    )
    return _found(kind, wrong + start, lambda row: f"the {what}, row {row}")


def _shards(snapshot: Snapshot) -> list[Problem]:
    """A shard's nodes and edges start where the offsets say that its graphs, or its rows, do."""
    manifest, problems = snapshot.manifest, []
    for number, shard in enumerate(manifest.shards):
        claims = [(nodes.ptr, shard.graphs[0], shard.nodes[name][0]) for name, nodes in manifest.nodes.items()]
        claims += [
            (edges.ptr, shard.graphs[0], span[0]) for edges, span in zip(manifest.edges, shard.edges, strict=True)
        ]
        if snapshot.num_graphs == 1:
            claims = [
                (edges.arrays["indptr"], shard.nodes[end_type(edges.type, edges.order.rows)][0], span[0])
                for edges, span in zip(manifest.edges, shard.edges, strict=True)
                if edges.order
            ]
        if any(snapshot.reader(offsets).read(row, row + 1)[0] != start for offsets, row, start in claims):
            problems.append(Problem("shards that disagree with the offsets", 1, f"shard {number}"))
    return problems


def _split(snapshot: Snapshot, split: Split[Column], engine: Engine) -> list[Problem]:
    fields = fields_of(split, snapshot.manifest)
    return [
        Problem("split ids out of range", count, f"{field.label}, row {row}: {why}")
        for field in fields
        for row, count, why in wrong_split_ids(field, fields, snapshot.manifest, snapshot.column, engine)
    ]
