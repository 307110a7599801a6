"""A generated graph, written in a random dialect, comes back equal. Damage gives that graph, another, or an error."""

import bz2
import csv
import gzip
import io
import re
import warnings
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep.readers.missing import MISSING
from tests.support.files import lists, named_pairs, pairs

PACKINGS = st.sampled_from([bytes, gzip.compress, bz2.compress, lambda data: pa.compress(data, "zstd", asbytes=True)])
WEIGHTS = st.integers(-999, 999).map(lambda n: n / 4 + 0.0625)
NAMES = st.text("abcé図 ,;|\"'", max_size=4).map(lambda inner: f"n{inner}x")
FILLERS = ["", "\n", "# a note\n", "% 1 2 3\n"]


def edge_lists(ids):
    return st.lists(st.tuples(ids, ids, WEIGHTS), min_size=3, max_size=25)


class Dialect(NamedTuple):
    delimiter: str
    ending: str
    quoting: int
    filler: str
    decimal_comma: bool
    encoding: str
    pack: object

    def write(self, header, rows):
        def line(cells):
            cells = [str(c).replace(".", ",") if isinstance(c, float) and self.decimal_comma else c for c in cells]
            csv.writer(text := io.StringIO(), delimiter=self.delimiter, quoting=self.quoting).writerow(cells)
            return text.getvalue().removesuffix("\r\n") + "\n" + self.filler

        text = "".join(map(line, [header, *rows] if header else rows))
        return self.pack(text.replace("\n", self.ending).encode(self.encoding))

    @property
    def options(self):
        return {"encoding": "utf-16"} if self.encoding == "utf-16" else {}


DIALECTS = st.builds(
    Dialect,
    st.sampled_from(",;\t| "),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(FILLERS),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    PACKINGS,
)


def saved(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


def imported(path, **options):
    """The dataset, and all its warnings as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset = gprep.import_(path, threads=1, **options)
    return dataset, "\n".join(str(warning.message) for warning in caught)


def triples(graph):
    ends = named_pairs(graph) if "orig_id" in graph.node else pairs(graph)
    return [(*pair, weight) for pair, weight in zip(ends, lists(graph.edge)["weight"], strict=True)]


def as_matrix(edges):
    src, dst, weights = zip(*edges, strict=True)
    return scipy.sparse.coo_array((weights, (src, dst)), (10, 10))


def as_columns(edges):
    return dict(zip(("src", "dst", "weight"), map(np.array, zip(*edges, strict=True)), strict=True))


WRITERS = {
    "text": lambda edges: "".join(f"{a} {b} {w}\n" for a, b, w in edges).encode(),
    "mtx": lambda edges: saved(lambda s: scipy.io.mmwrite(s, as_matrix(edges), symmetry="general")),
    "npy": lambda edges: saved(lambda s: np.save(s, np.array(edges))),
    "npz": lambda edges: saved(lambda s: np.savez(s, **as_columns(edges))),
    "sparse": lambda edges: saved(lambda s: scipy.sparse.save_npz(s, as_matrix(edges))),
    "parquet": lambda edges: saved(lambda s: pq.write_table(pa.table(as_columns(edges)), s, row_group_size=7)),
}
OPTIONS = {"npy": {"src": 0, "dst": 1}}


@given(edges=edge_lists(st.integers(0, 50)), dialect=DIALECTS, header=st.booleans())
def test_integer_ids_in_any_dialect(file, edges, dialect, header):
    path = file(dialect.write(("src", "dst", "weight") if header else None, edges))
    assert triples(imported(path, **dialect.options)[0][0]) == edges


@given(edges=edge_lists(NAMES), dialect=DIALECTS, ages=st.randoms())
def test_string_ids_and_a_node_table_in_any_dialect(file, edges, dialect, ages):
    nodes = [(name, ages.randrange(99)) for name in dict.fromkeys(end for edge in edges for end in edge[1::-1])]
    path, table = file(dialect.write(("from", "to", "weight"), edges)), file(dialect.write(("id", "age"), nodes))
    graph = imported(path, nodes=table, **dialect.options)[0][0]
    assert triples(graph) == edges
    assert lists(graph.node) == {"orig_id": [name for name, _ in nodes], "feat": [[age] for _, age in nodes]}


@pytest.mark.parametrize("format", WRITERS)
@given(edges=edge_lists(st.integers(0, 9)), pack=PACKINGS, place=st.floats(0, 1), noise=st.binary(max_size=3))
def test_any_format_whole_and_then_damaged(file, format, edges, pack, place, noise):
    data, options = bytearray(WRITERS[format](edges)), OPTIONS.get(format, {})
    assert triples(imported(file(pack(bytes(data))), **options)[0][0]) == edges
    start = int(place * len(data))
    data[start : start + 2] = noise
    try:
        graph = imported(path := file(bytes(data)), **options)[0][0]
    except gprep.GprepError as error:
        assert path.name in str(error)
    else:
        assert ((graph.edge_index >= 0) & (graph.edge_index < graph.num_nodes)).all()


CELLS = [
    st.integers(-(2**64), 2**64).map(str),
    st.integers(0, 99).map("{:03}".format),
    st.floats(allow_nan=False).map(repr),
    st.sampled_from(["1700000001.0", "1700000003.5", "16777217", "0.5", "1"]),
    st.sampled_from(["2024-01-02", "2024-01-02T03:04:05Z", "true", "false", "1;2", "3;4.5", "1,234.50", "0x10"]),
    st.sampled_from(["", *MISSING]),
    NAMES,
]
COLUMNS = st.lists(st.sampled_from(CELLS), min_size=1, max_size=2).flatmap(
    lambda kinds: st.lists(st.one_of(kinds), min_size=4, max_size=4)
)


def holds(value, cell, tolerance):
    if isinstance(value, str):
        return value == cell
    if isinstance(value, list):
        return all(holds(item, part, 0) for item, part in zip(value, (cell.split(";") * 2)[:2], strict=True))
    if cell in ("", *MISSING):
        return np.isnan(value)
    if isinstance(value, int):
        return value == {"true": 1, "false": 0}.get(cell, int(cell) if cell[-1].isdigit() else None)
    number = float({"true": 1, "false": 0}.get(cell, cell))
    return value == number or abs(value - number) <= tolerance


@pytest.mark.parametrize("of_nodes", [False, True])
@given(columns=st.lists(COLUMNS, min_size=1, max_size=4))
def test_every_cell_is_in_the_dataset_or_a_message_names_its_column(file, of_nodes, columns):
    names = [f"c{index}" for index in range(len(columns))]
    keys = [("id",), (0,), (1,), (2,), (3,)] if of_nodes else [("src", "dst"), (0, 1), (1, 2), (2, 3), (3, 0)]
    csv.writer(text := io.StringIO()).writerows(
        [*key, *row] for key, row in zip(keys, [names, *zip(*columns, strict=True)], strict=True)
    )
    path = file(text.getvalue())
    try:
        dataset, said = imported(file("0,1\n"), nodes=path) if of_nodes else imported(path)
    except gprep.DataError as error:
        (name,) = re.findall(r"column '(c.)' holds numbers, but cannot go into feat", str(error))
        assert of_nodes and not all(cell.isdigit() for cell in columns[names.index(name)])
        dataset, said = imported(file("0,1\n"), nodes=path, features=[])
    stored = lists(dataset[0].node if of_nodes else dataset[0].edge)
    in_feat = dict(zip(dataset.report.get("feat_columns", ()), zip(*stored.get("feat", ()), strict=True), strict=True))
    for name, cells in zip(names, columns, strict=True):
        # float32 may round what goes into feat, but not by a whole unit.
        values, tolerance = (stored[name], 0) if name in stored else (in_feat.get(name), 0.5)
        if values is None:
            assert f"left out column '{name}': it is empty" in said and set(cells) <= {"", *MISSING}
        else:
            assert all(holds(value, cell, tolerance) for value, cell in zip(values, cells, strict=True))


def test_a_damaged_parquet_schema_gives_an_error_and_does_not_abort_the_process(file):
    data = saved(lambda stream: pq.write_table(pa.table({"a": [0], "b": [1]}), stream, store_schema=False))
    footer, outcomes = len(data) - 8 - int.from_bytes(data[-8:-4], "little"), []
    for place in range(footer, footer + 60):  # The schema, which must agree with each column's statistics.
        try:
            outcomes.append(pairs(imported(file(data[:place] + b"\0" + data[place + 1 :]))[0][0]))
        except gprep.DataError:
            outcomes.append(None)
    assert None in outcomes and [(0, 1)] in outcomes
