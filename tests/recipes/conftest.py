from tests.support.tables import file  # noqa: F401
