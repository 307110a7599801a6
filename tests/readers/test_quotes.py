"""Quotes that enclose cells, and quotes that are part of the text."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError
from tests.support.cli import invoke_json
from tests.support.files import lists, pairs, table

HEADER = ("src", "dst", "title")
SONGS = [(1, 2, '"Heroes'), (2, 3, "Low"), (3, 4, 'Single 12"'), (4, 5, "x")]
PLAIN = [(node % 5, node % 3, "x") for node in range(1200)]


@pytest.mark.parametrize("delimiter", "\t,|")
@pytest.mark.parametrize("before", [[], PLAIN], ids=["early", "late"])
def test_a_stray_quote_swallows_no_rows(file, delimiter, before):
    path = file(table([HEADER, *before, *SONGS], delimiter))
    with pytest.raises(
        DataError, match=f"line {len(before) + 2}: a quoted cell runs on.*`quotes=False`.*`quotes=True`"
    ):
        gprep.import_(path)
    graph = gprep.open(invoke_json("import", path, "--no-quotes")["path"])[0]
    assert lists(graph.edge)["title"] == [row[2] for row in before + SONGS]
    assert pairs(gprep.import_(path, quotes=True)[0])[len(before) :] == [(1, 2), (4, 5)]


@pytest.mark.parametrize("name", ['"Weird Al" Yankovic', '"Heroes', '12" single', 'The "Boss"'])
def test_quotes_that_enclose_no_cell_between_tabs_are_text(read, name):
    assert lists(read(table([HEADER, (0, 1, name), (1, 2, "Low")], "\t")).edge) == {"title": [name, "Low"]}


@pytest.mark.parametrize("delimiter", "\t,")
def test_a_quoted_word_far_down_does_not_lose_its_quotes(read, delimiter):
    text = table([HEADER, *PLAIN, (0, 1, '"Weird Al" Yankovic')], delimiter)
    with pytest.raises(DataError, match=r"line 1202: .*`quotes=False`"):
        read(text)
    assert lists(read(text, quotes=False).edge)["title"][-1] == '"Weird Al" Yankovic'


def test_a_name_in_the_header_may_be_wrapped(read):
    assert lists(read('src,dst,"Amount\n(USD)"\n0,1,5\n1,0,6\n').edge) == {"Amount\n(USD)": [5, 6]}


@given(
    titles=st.lists(st.text('ab ,\t"\n', max_size=6).map("x{}x".format), min_size=1, max_size=6),
    delimiter=st.sampled_from(",\t"),
)
def test_what_pandas_quotes_is_read_exactly(read, titles, delimiter):
    text = pd.DataFrame({"src": 0, "dst": 1, "title": titles}).to_csv(sep=delimiter, index=False)
    assert lists(read(text, delimiter=delimiter).edge) == {"title": titles}
