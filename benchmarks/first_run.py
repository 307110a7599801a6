"""Time the README's pipe with no kernel compiled yet, and again with them.

    python -m benchmarks.first_run [CHECKOUT]

CHECKOUT is another version of gprep to time beside this one. Python's own bytecode is compiled first, as pip does.
"""

import compileall
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import Usage, measure, median

PIPE = " | ".join(
    f"python -P -c 'from gprep.cli import main; main()' {step} -q"
    for step in ("fetch demo", "validate", "dedup", "csr", "shard", "load")
)
REPEAT = 3


def cold_and_warm(checkout: Path) -> list[Usage]:
    with tempfile.TemporaryDirectory() as work:
        script = f"export PYTHONPATH={{}} NUMBA_CACHE_DIR={{}} GPREP_ROOT={{}}; {PIPE}"
        return [measure(script, checkout, f"{work}/kernels", f"{work}/{run}") for run in ("cold", "warm")]


def main() -> None:
    checkouts = [Path(__file__).parents[1], *(Path(path).resolve() for path in sys.argv[1:])]
    for checkout in checkouts:
        compileall.compile_dir(checkout / "gprep", quiet=1)
    rounds = [{checkout: cold_and_warm(checkout) for checkout in checkouts} for _ in range(REPEAT)]
    for checkout in checkouts:
        cold, warm = (median([runs[checkout][at] for runs in rounds]) for at in range(2))
        print(f"{checkout}\n  first run {cold}\n  later     {warm}")


if __name__ == "__main__":
    main()
