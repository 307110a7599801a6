"""Work that holds something for each node, and so cannot be cut into blocks."""

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.units import format_size


def require_memory(engine: Engine, needed: int, work: str) -> None:
    if needed > engine.budget:
        total = format_size(engine.memory - engine.budget + needed)
        raise UsageError(
            f"{work} needs {total} of memory, and the budget is {format_size(engine.memory)}. Raise --memory."
        )
