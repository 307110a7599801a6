"""MovieLens' double colons."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep.readers.text.colons import ONE_BYTE, with_one_byte

RATINGS = "1::2::5::100\n1::1::3::200\n2::3::4::300\n"
MOVIES = '1::Star Wars: Episode IV (1977)::Action|Sci-Fi\n2::"Great" Cats, The (1998)::Musical\n3::Re:::Drama\n'
TYPES = {"src_type": "user", "dst_type": "movie"}


@pytest.mark.parametrize("options", [{}, {"delimiter": "::"}])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_ratings_and_titles(file, options, ending):
    movies = file(MOVIES.replace("\n", ending), "movies.dat")
    graph = gprep.import_(file(RATINGS.replace("\n", ending)), nodes={"movie": movies}, **TYPES, **options)[0]
    edges = graph["user", "to", "movie"]
    assert edges.edge_index.tolist() == [[0, 0, 1], [1, 0, 2]]
    assert (edges.edge["column_2"][:].tolist(), edges.edge["column_3"][:].tolist()) == ([5, 3, 4], [100, 200, 300])
    titles = ["Star Wars: Episode IV (1977)", '"Great" Cats, The (1998)', "Re:"]
    assert graph["movie"].node["column_1"][:].tolist() == titles


def test_the_summary_says_that_both_ends_share_their_ids(read, caplog):
    with caplog.at_level("INFO", "gprep"):
        assert read(RATINGS).num_nodes == 4
    assert "share one set of ids" in caplog.text and "src_type" in caplog.text


@pytest.mark.parametrize(
    "ids", [["Gene::21", "Compound::7", "Gene::4"], ["2001::1", "2001::2", "2001::a"], ["std::a", "std::b", "std::c"]]
)
@pytest.mark.parametrize("delimiter", ",\t ")
def test_colons_within_ids_separate_nothing(read, ids, delimiter):
    rows = "".join(f"{ids[src]}{delimiter}{ids[dst]}\n" for src, dst in [(0, 1), (1, 2), (2, 0)])
    assert read(rows, header=False).node["orig_id"][:].tolist() == sorted(ids)


def test_a_short_row_is_named(read, small_blocks):
    with pytest.raises(gprep.DataError, match="line 31: '4::5' has 2 cells"):
        read(RATINGS * 10 + "4::5\n" + RATINGS)


@given(st.lists(st.from_regex(r"([a-z1]:?)*", fullmatch=True), min_size=1))
def test_cells_come_back(cells):
    assert with_one_byte("::".join(cells).encode()).decode().split(ONE_BYTE) == cells
