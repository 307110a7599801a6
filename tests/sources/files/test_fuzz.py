"""Whatever the bytes, import gives a sound graph or an error of its own."""

import gzip
import io
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import gprep

PAIRS = np.array([[0, 1], [1, 2], [2, 0]])
TOKENS = [
    *("0", "1", "12", "-1", "1.5", "1,000", "1e400", "9" * 20, "nan", "NA", "a", "é", "id", "src", "dst", "label"),
    *("split", "train_mask", "feat", ",", ",", ";", "\t", " ", '"', "#", "%", "\n", "\n", "\r", "\ufeff", "#N/A"),
]


def saved(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


SOUND = {
    "text": b'# note\nsrc,dst,weight\n0,1,0.5\n"1",2,\n2,0,1e3\n',
    "gzip": gzip.compress(b"0 1\n1 2\n2 0\n", mtime=0),
    "mtx": b"%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 0.5\n3 1 2\n",
    "npy": saved(lambda stream: np.save(stream, PAIRS)),
    "npz": saved(lambda stream: np.savez(stream, edges=PAIRS, x=np.eye(3), train_mask=[True, False, True])),
    "sparse": saved(lambda stream: scipy.sparse.save_npz(stream, scipy.sparse.csr_array(np.eye(3)))),
    "parquet": saved(lambda stream: pq.write_table(pa.table({"a": [0, 1], "b": [1, 2], "w": [[1], [2]]}), stream)),
}


def check(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            graph = gprep.import_(path, threads=1, **options)[0]
        except gprep.GprepError as error:
            assert str(error).strip()
        else:
            assert ((graph.edge_index >= 0) & (graph.edge_index < graph.num_nodes)).all()


@pytest.mark.parametrize("format", SOUND)
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=3))
def test_a_damaged_file(file, format, edits):
    data = bytearray(SOUND[format])
    for place, removed, added in edits:
        start = int(place * len(data))
        data[start : start + removed] = added
    check(file(bytes(data)))


@given(tokens=st.lists(st.sampled_from(TOKENS), max_size=30))
def test_any_text_as_edges_and_as_nodes(file, tokens):
    path = file("".join(tokens))
    check(path)
    check(file("0,1\n"), nodes=path)


def test_a_damaged_parquet_schema_does_not_abort_the_process(file):
    data = saved(lambda stream: pq.write_table(pa.table({"a": [0], "b": [1]}), stream, store_schema=False))
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    for place in range(footer, footer + 60):  # The schema, which must agree with each column's statistics.
        check(file(data[:place] + b"\0" + data[place + 1 :]))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array([{"a": 1}]),
        pa.array([["a"]]),
        pa.array([b"\xff"]),
    ],
)
def test_a_parquet_column_of_any_type_is_left_out(file, column):
    path = file(saved(lambda stream: pq.write_table(pa.table({"src": [0], "dst": [1], "x": column}), stream)))
    with pytest.warns(gprep.GprepWarning, match="left out column 'x'"):
        assert not gprep.import_(path)[0].edge
