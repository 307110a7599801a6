"""Rows and cells, in files of many blocks and by each parser."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError, GprepWarning
from gprep.readers.text import delimited as text_module
from tests.support.files import lists, named_pairs, pairs, table

# More rows than the layout is worked out from.
RING = [(node % 9, (node + 1) % 9) for node in range(1200)]


@pytest.fixture
def kernel(monkeypatch):
    """Small files go to the kernel too. The value lists whether it took each block."""
    taken, parse = [], text_module.integer_columns
    monkeypatch.setattr(text_module, "KERNEL_FROM_BYTES", 0)

    def spy(*args):
        taken.append((columns := parse(*args)) is not None)
        return columns

    monkeypatch.setattr(text_module, "integer_columns", spy)
    return taken


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_kernel_reads_clean_integers(read, kernel, small_blocks, delimiter, ending):
    rows = [(*edge, (-7) ** (index % 18)) for index, edge in enumerate(RING[:60])]
    graph = read(table([("src", "dst", "t"), *rows], delimiter).replace("\n", ending).rstrip())
    assert (pairs(graph), lists(graph.edge)) == (RING[:60], {"t": [row[2] for row in rows]})
    assert kernel and all(kernel)


def test_the_kernel_leaves_other_blocks_to_the_other_parsers(read, kernel, small_blocks):
    graph = read(table(RING, "\t") + f"# note\n\n{2**62}\t+1\n" + table(RING[:40], "\t"), relabel=True)
    assert named_pairs(graph) == [*RING, (2**62, 1), *RING[:40]]
    assert set(kernel) == {True, False}
    with pytest.raises(DataError, match="line 1201: '3,4' has 1 cell"):
        read(table(RING, "\t") + "3,4\n")


@pytest.mark.parametrize("delimiter", ",;\t ")
def test_a_clean_file_is_never_read_row_by_row(read, monkeypatch, delimiter):
    monkeypatch.delattr(text_module.Text, "_parse_rows")
    graph = read("# note\r\n" + table([("u", "v", "w"), *((*edge, 0.5) for edge in RING)], delimiter))
    assert pairs(graph) == RING


@given(
    rows=st.lists(
        st.tuples(st.integers(-(2**63), 2**63 - 1), st.integers(0, 9), st.floats(allow_nan=False)), min_size=1
    ),
    delimiter=st.sampled_from(",\t "),
    filler=st.sampled_from(["", "\n", "# note\n"]),
)
def test_what_pandas_writes_is_read_exactly(read, small_blocks, rows, delimiter, filler):
    text = pd.DataFrame(rows, columns=["src", "dst", "w"]).to_csv(sep=delimiter, index=False)
    graph = read(text.replace("\n", "\n" + filler), relabel=True)
    assert named_pairs(graph) == [row[:2] for row in rows]
    assert lists(graph.edge) == {"w": [row[2] for row in rows]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1", "'1' has 1 cell; the other rows have 2"),
        ("1,2,3", "'1,2,3' has 3 cells"),
        ("1,", "the id in column 'dst' is missing"),
        ("#DIV/0!,1", "the id in column 'src' is missing"),
        ("#N/A,1", "the id in column 'src' is missing"),
        ("1,2.5", "'2.5' in column 'dst' is not an exact 64-bit integer"),
        ("1,0x10", "'0x10' in column 'dst' is not an exact"),
        ("1,1.000", "'1.000' in column 'dst' is not an exact.*thousands separators"),
        ("1,1.23457E+11", r"'1.23457E\+11' in column 'dst' is not an exact"),
        (f"1,{2**63}", "'9223372036854775808' in column 'dst' is not an exact.*`string_ids=True`"),
        ("Total,45", "'Total' in column 'src' is not an exact"),
        ("src,dst", "'dst' in column 'dst' is not an exact"),
        ("-1,2", "node -1 is negative"),
        ('"1,2', "a cell is too long or badly quoted"),
    ],
)
def test_a_bad_row_far_down_is_named_by_its_line(read, row, message):
    with pytest.raises(DataError, match=f"line 1203: {message}"):
        read("# note\nsrc,dst\n" + table(RING) + row + "\n")


def test_one_error_counts_every_kind_of_bad_row(read, small_blocks):
    with pytest.raises(DataError) as error:
        read(table(RING) + "7\n" + table(RING) + "1,\n8\n")
    _, short, missing = str(error.value).splitlines()
    assert "line 1201" in short and "(2 rows of the wrong length in all.)" in short
    assert "line 2402" in missing


@pytest.mark.parametrize("grouped", ['"1,033"', "1.033", "1\xa0033", "1 033", "1'033", "1.033.000"])
def test_ids_with_thousands_separators_are_neither_names_nor_fractions(read, grouped):
    with pytest.raises(DataError, match="thousands"):
        read(f"src,dst\n35,{grouped}\n36,{grouped}\n37,2\n")


def test_ids_that_a_spreadsheet_rounded_are_refused(read):
    with pytest.raises(DataError, match=r"line 2: '1.23457E\+11' .* not an exact"):
        read("src,dst\n1.23457E+11,1\n1.23458E+11,2\n", relabel=True)


def test_a_repeated_header_among_names_is_not_an_edge(read):
    with pytest.raises(DataError, match="line 3: the header is repeated"):
        read("src,dst\nann,bob\nsrc,dst\nbob,cy\n")


def test_an_attribute_widens_when_a_fraction_or_a_gap_comes_late(read, small_blocks):
    graph = read(table([*((*edge, 3, 4, 2**60 + 1) for edge in RING), (0, 1, 0.5, "", 5)]), src=0, dst=1)
    np.testing.assert_array_equal(graph.edge["column_2"], [3.0] * 1200 + [0.5], strict=True)
    np.testing.assert_array_equal(graph.edge["column_3"], [4.0] * 1200 + [np.nan], strict=True)
    np.testing.assert_array_equal(graph.edge["column_4"], [2**60 + 1] * 1200 + [5], strict=True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", '"2,004.4"'], "'2,004.4' in line 3 is not a number. If it has thousands separators"),
        (["1", "0xFFFFFFFFFFFFFFFF"], "'0xFFFFFFFFFFFFFFFF' in line 3 is not a number"),
        ([2**60 + 1, 0.5], "would be rounded"),
        ([2**60 + 1, "NA"], "would be rounded"),
    ],
)
def test_a_column_with_a_dirty_cell_is_kept_as_text(read, cells, message):
    with pytest.warns(GprepWarning, match=f"kept column 'x' as text: .*{message}"):
        graph = read(table([("src", "dst", "x"), (0, 1, cells[0]), (1, 0, cells[1])]))
    assert (pairs(graph), lists(graph.edge)) == ([(0, 1), (1, 0)], {"x": [str(c).strip('"') for c in cells]})


def test_a_dirty_cell_far_down_leaves_every_cell_as_it_was_spelled(read, small_blocks):
    rows = [*((*edge, "1.50") for edge in RING), (0, 1, "n.a."), (1, 0, "")]
    with pytest.warns(GprepWarning, match="kept column 'w' as text: 'n.a.' in line 1202"):
        assert lists(read(table([("src", "dst", "w"), *rows])).edge) == {"w": [row[2] for row in rows]}


def test_an_empty_column_is_mentioned(read):
    with pytest.warns(GprepWarning, match="left out column 'x': it is empty"):
        assert not read("src,dst,x\n0,1,\n1,0,\n").edge
    assert lists(read("src,dst,region\n0,1,NA\n1,0,\n").edge) == {"region": ["NA", ""]}


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_a_padded_id_far_down_is_found_by_each_parser(read, kernel, monkeypatch, delimiter):
    text = table([*RING, ("07", 7)], delimiter)
    for threshold in (0, 1 << 40):
        monkeypatch.setattr(text_module, "KERNEL_FROM_BYTES", threshold)
        assert named_pairs(read(text)) == [(str(src), str(dst)) for src, dst in [*RING, ("07", 7)]]


UNTIDY = {
    "comments": lambda rows: "".join(f"{a},{b}\n#note {a}\n\n  % more\r\n" for a, b in rows),
    "aligned": lambda rows: "".join(f"{a:5} {b:{3 + a}}\t \r\n" for a, b in rows),
    "tabs and spaces": lambda rows: "".join(f"{a}\t{b}\n" if a % 3 else f"{a}  {b}\n# c\n" for a, b in rows),
}


@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_text_is_never_read_row_by_row(read, monkeypatch, form):
    monkeypatch.setattr(text_module, "TIDY_FROM_BYTES", 0)
    monkeypatch.setattr(text_module, "BLOCK_BYTES", 1000)
    monkeypatch.delattr(text_module.Text, "_parse_rows")
    text = UNTIDY[form](RING)
    assert pairs(read(text)) == RING
    with pytest.raises(DataError, match=f"line {len(text.splitlines()) + 1}: node -1 is negative"):
        read(text + UNTIDY[form]([(1, -1)]))


def test_tidying_takes_no_row_for_a_comment(read, monkeypatch, small_blocks):
    monkeypatch.setattr(text_module, "TIDY_FROM_BYTES", 0)
    with pytest.raises(DataError, match="line 1202: the id in column 0 is missing"):
        read(table(RING) + "# note\n#N/A,1\n")
    with pytest.raises(DataError, match="line 32: '#tag,n1' may be a comment or a row"):
        read(table((f"n{a}", f"n{b}") for a, b in RING[2:32]) + "# note\n#tag,n1\n")


def test_a_quoted_line_break_may_lie_between_blocks(read, small_blocks):
    graph = read(table([("src", "dst", "note"), *((*edge, '"see\n5,6,x\nabove"') for edge in RING[:50])]))
    assert (pairs(graph), lists(graph.edge)) == (RING[:50], {"note": ["see\n5,6,x\nabove"] * 50})


def test_threads_and_memory_do_not_change_the_bytes(file, small_blocks):
    path = file(table((f"n{src * 7 % 9}", f"n{dst}", src / 4) for src, dst in RING[:200]))
    one, other = gprep.import_(path, threads=1, memory="384MiB"), gprep.import_(path, threads=4, force=True)
    assert list(one._snapshot.manifest.all_files()) == list(other._snapshot.manifest.all_files())
