import numpy as np
import torch

from gprep.engine.recycling import Recycler, empty

SHAPE = (1000, 100)


def address_of_next():
    return empty(SHAPE, np.float32).ctypes.data


def test_memory_is_lent_again_only_once_nothing_refers_to_it():
    with Recycler().active():
        first = address_of_next()
        for share in (lambda rows: rows[5:].T, lambda rows: torch.from_numpy(rows)[5:], memoryview):
            rows = empty(SHAPE, np.float32)
            assert (rows.ctypes.data, rows.shape, rows.flags.carray) == (first, SHAPE, True)
            kept = share(rows)
            del rows
            assert address_of_next() != first
            del kept


def test_an_array_outlives_its_recycler():
    with Recycler().active():
        rows = empty(SHAPE, np.int64)
    rows[:] = 1
    assert rows.sum() == rows.size and empty(SHAPE, np.int64).flags.owndata
