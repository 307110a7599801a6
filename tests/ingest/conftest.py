from tests.support.tables import file, npy, read, small_blocks  # noqa: F401
