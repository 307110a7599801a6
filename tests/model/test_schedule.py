import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gprep.model.schedule import Batching


@settings(max_examples=500)
@given(count=st.integers(0, 40), size=st.integers(1, 7), ranks=st.integers(1, 6), drop_last=st.booleans())
def test_every_rank_takes_the_same_steps_and_the_ranks_cover_the_graphs(count, size, ranks, drop_last):
    order = np.arange(count) * 3
    steps = count // (size * ranks) if drop_last else -(-count // (size * ranks))
    seen = []
    for rank in range(ranks):
        share, offsets = Batching(size, False, 0, rank, ranks, drop_last).assign(order)
        assert len(offsets) - 1 == steps
        assert all((size if drop_last else 1) <= length <= size for length in np.diff(offsets))
        seen += share[offsets[0] : offsets[-1]].tolist()
    if drop_last:
        assert sorted(seen) == order[: steps * size * ranks].tolist()
    else:
        assert set(seen) == set(order)
        # A graph is repeated only where a step would otherwise be empty.
        assert len(seen) == max(count, steps * ranks)
