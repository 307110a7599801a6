from tests.support.tables import file, read, small_blocks  # noqa: F401
