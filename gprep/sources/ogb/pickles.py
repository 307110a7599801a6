"""Reading the pickles in which OGB keeps link splits, without running anything in them."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gprep.errors import DataError
from gprep.sources.ogb.tree import what_instead


def load_pickle(path: Path, name: str) -> Any:
    """What `torch.save` wrote to `path`, if it is only arrays, tensors and plain containers."""
    import torch

    rebuilders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.int64(0).__reduce__()[0]}
    allowed: list[Any] = [np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdUO"}]
    # NumPy 2 moved these, and a file names them as the NumPy that wrote it did.
    allowed += [(f, f"numpy.{core}.multiarray.{n}") for n, f in rebuilders.items() for core in ("core", "_core")]
    permission = torch.serialization.safe_globals(allowed)
    try:
        with permission, warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:  # A damaged pickle can fail in any way at all.
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise DataError(
                f"{name} was refused and not run: it names {named[1]}, and a split may hold only arrays and plain "
                "containers."
            ) from error
        with path.open("rb") as file:
            raise DataError(f"{name} {what_instead(file.read(200), 'a whole torch.save file of arrays')}") from error
