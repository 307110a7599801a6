"""Recognising the folders whose layout says what their files are."""

import zipfile
from contextlib import suppress
from pathlib import Path

from gprep.export import receipt

_INDICATOR = "_graph_indicator.txt"


def is_export(path: Path) -> bool:
    return path.is_dir() and receipt.read(path) is not None


def tudataset_stems(path: Path) -> list[str]:
    """What the files of each TUDataset in a folder or zip begin with, such as "MUTAG/raw/MUTAG"."""
    names = []
    if path.is_dir():
        names = [
            str(file.relative_to(path)) for depth in ("", "*/", "*/raw/") for file in path.glob(f"{depth}*{_INDICATOR}")
        ]
    else:
        with suppress(zipfile.BadZipFile, NotImplementedError, OSError, ValueError), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    return sorted(n.removesuffix(_INDICATOR) for n in names if n.endswith(_INDICATOR) and Path(n).name[0] != ".")
