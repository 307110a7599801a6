"""Delimiters, headers, titles, comments and decimal marks."""

import gzip

import pytest

from gprep import DataError, GprepWarning, UsageError
from tests.support.files import lists, named_pairs, pairs, table

EDGES = [(0, 1), (1, 2), (2, 0), (3, 1)]
WEIGHTS = [0.5, 2.0, 1.25, -3.0]
ROWS = [(*edge, weight) for edge, weight in zip(EDGES, WEIGHTS, strict=True)]
BARE = table(ROWS)
CLEAN = "src,dst,weight\n" + BARE

SAME = {
    "clean": CLEAN,
    "no header": BARE,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": BARE.replace(",", " "),
    "aligned": "".join(f"{a:5} {b:5}\t{w:8}  \n" for a, b, w in ROWS),
    "spaces after commas": CLEAN.replace(",", ", "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "bom before a number": "\ufeff" + BARE,
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "capitals": "SOURCE,Target,Weight\n" + BARE,
    "padded names": " src , dst , weight \n" + BARE,
    "other names": "cited,citing,weight\n" + BARE,
    "commented header": "# A graph\n# FromNodeId\tToNodeId\tweight\n" + BARE.replace(",", "\t"),
    "comments throughout": "% one\n" + CLEAN.replace("\n", "\n# 7,7,7\n"),
    "comment in quotes": CLEAN + '"% sym unweighted"\n',
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "quoted": table([f'"{cell}"' for cell in line.split(",")] for line in CLEAN.split()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "columns reversed": table(line.split(",")[::-1] for line in CLEAN.split()),
    "row numbers of pandas": ",src,dst,weight\n" + table((i, *row) for i, row in enumerate(ROWS)),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas among spaces": BARE.replace(",", " ").replace(".", ","),
    "decimal commas in quotes": table((a, b, f'"{w}"'.replace(".", ",")) for a, b, w in ROWS),
    "ids with a point": table((float(a), float(b), w) for a, b, w in ROWS),
    "as savetxt writes": table(([f"{cell:.18e}" for cell in row] for row in ROWS), " "),
}


@pytest.mark.parametrize("name", SAME)
def test_everyday_forms_give_the_same_graph(read, name):
    graph = read(SAME[name])
    assert (graph.num_nodes, pairs(graph), lists(graph.edge)) == (4, EDGES, {"weight": WEIGHTS})


@pytest.mark.parametrize("body", [CLEAN, BARE, BARE.replace(",", " ")])
@pytest.mark.parametrize(
    "title", ["My network\n\n", "All edges of 2024,,\n", "sep=,\n", "Report\nExported: 2024-01-02\n"]
)
def test_a_title_is_skipped_and_mentioned(read, title, body):
    with pytest.warns(GprepWarning, match=r"took line 1.* for a title"):
        graph = read(title + body)
    assert (pairs(graph), lists(graph.edge)) == (EDGES, {"weight": WEIGHTS})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("# nothing\n", "only comments"),
        ("src,dst\n", "has no edges"),
        ("1\n2\n3\n", "does not split into cells.*`delimiter`"),
        ('{"edges": [[0, 1]]}\n', "looks like JSON"),
        ("0,1\n".encode("utf-16"), "not UTF-8"),
        ("0,1\ncafé,2\n".encode("cp1252"), "line 2: the byte 0xe9 is not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot be read"),
        ("35  1033\n35,7\n35,8\n36,7\n", "line 1: '35  1033' has 1 cell"),
        ("4\n0 1\n1 2\n2 3\n", "line 1: '4' has 1 cell"),
        ("src,dst\n0,1,0,5\n1,2,1,5\n2,0,2,5\n", "line 1: .*header of 2 names, but the rows have 4"),
        ("src;dst;w\n0;1;1,500\n1;2;2,250\n", "line 2: in '1,500', ',' may mark decimals or thousands"),
        ("src;dst;w\n0;1;1.500\n1;2;2.250\n", "line 2: in '1.500', '.' may mark decimals or thousands"),
        ("giver,taker\nAnn1,Bob2\nCy3,Ann1\n", "line 1: .*may be a header or a row of data"),
        ("ann,bob\n#tag,ann\nbob,cy\n", "line 2: '#tag,ann' may be a comment or a row"),
        ("id,a,b\n0,5,6\n1,6,7\n", "not clear which are the ends"),
        ("2B,410,AER,2965,KZN\n2B,410,ASF,2966,KZN\n", "not clear which are the ends"),
        ("friend,score\nann,0.5\nbob,1.5\n", "not clear which are the ends"),
        ("Edges 2024\n0 1\n1 2\n", "line 1: 'Edges' .*If the line is a title or a header, pass `skip_rows=1`"),
        ("src,dst,w,w\n0,1,2,3\n", "two columns named 'w'"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_dates_beside_two_columns_of_names_are_no_third_end(read):
    graph = read("user,item,time,rating\nann,pen,2024-01-02,5\nbob,pen,2024-01-03,3\n")
    assert (graph.num_nodes, graph.num_edges, set(graph.edge)) == (3, 2, {"time", "rating"})


def test_options_settle_what_is_ambiguous(read):
    assert lists(read("src;dst;w\n0;1;1,500\n", decimal=",").edge) == {"w": [1.5]}
    assert lists(read("src;dst;w\n0;1;1.500\n", decimal=".").edge) == {"w": [1.5]}
    assert named_pairs(read("giver,taker\nAnn1,Bob2\n", header=True)) == [("Ann1", "Bob2")]
    assert named_pairs(read("src,dst\nann,bob\n", header=False)) == [("src", "dst"), ("ann", "bob")]
    assert named_pairs(read("ann,bob\n#tag,ann\n", comment="")) == [("ann", "bob"), ("#tag", "ann")]
    assert named_pairs(read("ann,bob\n#tag,ann\nbob,ann\n", comment="#")) == [("ann", "bob"), ("bob", "ann")]
    assert pairs(read("4\n0 1\n1 2\n", skip_rows=1)) == [(0, 1), (1, 2)]
    assert pairs(read("0:1\n1:2\n", delimiter=":")) == [(0, 1), (1, 2)]


def test_columns_are_chosen_by_name_or_position(read):
    text = "n,a,b\n9,0,1\n8,1,2\n"
    for src, dst in (("b", "a"), ("B", "A"), (2, 1), ("2", "1")):
        graph = read(text, src=src, dst=dst)
        assert (pairs(graph), lists(graph.edge)) == ([(1, 0), (2, 1)], {"n": [9, 8]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"src": "src"}, "both `src` and `dst`"),
        ({"src": "scr", "dst": "dst"}, "Unknown column 'scr'. Did you mean src"),
        ({"src": 0, "dst": 3}, "`dst` is 3, but .* has columns 0 to 2"),
        ({"src": 0, "dst": "src"}, "both choose column 'src'"),
        ({"delimiter": "||"}, "one ASCII character"),
        ({"edges_in": "rows"}, "`edges_in` does not apply"),
        ({"relabel": True, "num_nodes": 9}, "relabelling counts the nodes"),
        ({"label": "y"}, "Name it with `nodes`"),
        ({"header": "yes"}, "An import option is wrong"),
    ],
)
def test_wrong_options_are_refused(read, options, message):
    with pytest.raises(UsageError, match=message):
        read(CLEAN, **options)


def test_names_with_spaces_and_commas_stay_whole(read):
    assert named_pairs(read("Ann Lee,Bob Ray\nBob Ray,Cy Young\n")) == [("Ann Lee", "Bob Ray"), ("Bob Ray", "Cy Young")]
    assert named_pairs(read("from to\na;b c;d\nc;d a;b\n")) == [("a;b", "c;d"), ("c;d", "a;b")]
    assert named_pairs(read('from,to\n"Lee, Ann","say ""hi"""\n')) == [("Lee, Ann", 'say "hi"')]
    assert named_pairs(read("Lee, Ann\tBob\nBob\tLee, Ann\n")) == [("Lee, Ann", "Bob"), ("Bob", "Lee, Ann")]


def test_a_header_survives_a_bad_first_value(read):
    with pytest.warns(GprepWarning, match="kept column 'cost' as text: 'about 3' in line 2"):
        graph = read("a,b,cost,n\n0,1,about 3,7\n1,2,4,8\n2,0,5,9\n")
    assert lists(graph.edge) == {"cost": ["about 3", "4", "5"], "n": [7, 8, 9]}


def test_a_first_row_that_may_give_the_size_is_refused(read):
    ring = [(node, (node + 1) % 40) for node in range(40)]
    text = table([(40, 40), *ring], " ")
    with pytest.raises(
        DataError, match=r"line 1: this may be an edge or the graph's size.*`skip_rows=1`.*`header=False`"
    ):
        read(text)
    edges = [(0, 40), *((node + 1, node + 50) for node, _ in ring)]  # Its first row cannot be a count of nodes.
    assert pairs(read(table(edges, " "))) == edges
    assert pairs(read(text, skip_rows=1)) == ring
    assert pairs(read(text, header=False)) == [(40, 40), *ring]


def test_words_above_many_codes_are_a_header(read):
    rows = [f"c{node},c{node + 1}\n" for node in range(30)]
    assert read("caller,callee\n" + "".join(rows)).num_edges == 30
    with pytest.raises(DataError, match="may be a header"):
        read("caller,callee\n" + "".join(rows[:3]))
