import tempfile
from pathlib import Path

import numpy as np
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from gprep.format import writer
from gprep.format.mapping import HUGE_PAGE


@given(st.lists(st.integers(0, 300), max_size=12), st.lists(st.integers(0, 1500), max_size=3))
def test_shards_have_every_row_however_blocks_and_pages_fall(sizes, cuts):
    rows = np.arange(sum(sizes) * 3, dtype=np.int16).reshape(-1, 3)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "HUGE_PAGE", 256)
        patch.setattr(writer, "_LEAST_HELD", 32)
        shards = writer.ShardWriter(Path(folder), "rows.npy", rows.dtype, (3,), sorted(cuts))
        for block in np.split(rows.copy(), np.cumsum(sizes, dtype=int)[:-1]):
            shards.append(block)
            block[:] = -1  # A caller may use its memory again.
        parts = shards.close().parts
        assert (parts[0].start, parts[-1].stop) == (0, len(rows))
        for part in parts:
            own = rows[part.start : part.stop]
            np.testing.assert_array_equal(np.load(Path(folder, part.path)), own)
            assert part.digest == xxhash.xxh3_128(own.tobytes()).hexdigest()


def test_large_blocks_reach_the_file_in_whole_huge_pages(tmp_path):
    array, sizes = writer.ArrayWriter(tmp_path, "rows.npy", np.uint8, paged=True), []
    for _ in range(5):
        array.append(np.zeros(1_500_000, np.uint8))
        sizes.append((tmp_path / "rows.npy").stat().st_size)
    assert sizes[1:] == [HUGE_PAGE, 2 * HUGE_PAGE, 2 * HUGE_PAGE, 3 * HUGE_PAGE]
