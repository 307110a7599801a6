import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gprep.format import gather


@given(
    sizes=st.lists(st.sampled_from([0, 1, 2, 50, 700]), min_size=1, max_size=9),
    width=st.sampled_from([1, 4, 8, 30, 64, 400, 5000]),
    count=st.sampled_from([0, 1, 63, 2048, 2500]),
    first=st.sampled_from([0, 1000]),
    offset=st.integers(0, 63),
    stray=st.booleans(),
    stream=st.booleans(),
    threads=st.sampled_from([1, 3]),
)
def test_rows_are_those_of_the_joined_arrays(sizes, width, count, first, offset, stray, stream, threads):
    random = np.random.default_rng(0)
    arrays = [random.integers(256, size=(size, width), dtype=np.uint8) for size in sizes]
    joined = np.concatenate(arrays)
    ids = random.integers(-stray, max(len(joined) + stray, 1), count)
    exists = (ids >= 0) & (ids < len(joined))
    memory = np.full(count * width + 128, 7, np.uint8)
    expected = memory.copy()
    out, rows = (each[offset : offset + count * width].reshape(count, width) for each in (memory, expected))
    rows[exists] = joined[ids[exists]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gather, "STREAM_ABOVE", 0 if stream else 1 << 40)
        hits = gather.Segments(arrays, first).gather(ids + first, out, threads)
    assert np.array_equal(memory, expected)
    assert hits == (np.sum(exists & (ids < sizes[0])), np.sum(exists & (ids >= sizes[0])))
