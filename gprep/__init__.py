"""Prepare graph datasets for GNN training.

The names in `__all__` are the public interface; every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gprep.adapters.convert import convert as convert
    from gprep.adapters.export import export as export
    from gprep.aggregate.spmm import spmm as spmm
    from gprep.errors import DamagedError as DamagedError
    from gprep.errors import DataError as DataError
    from gprep.errors import DownloadError as DownloadError
    from gprep.errors import GprepError as GprepError
    from gprep.errors import GprepWarning as GprepWarning
    from gprep.errors import InvalidError as InvalidError
    from gprep.errors import UsageError as UsageError
    from gprep.features.store import FeatureStore as FeatureStore
    from gprep.inventory.clean import clean as clean
    from gprep.model.batch import Batch as Batch
    from gprep.model.batch import collate as collate
    from gprep.model.csr import CSR as CSR
    from gprep.model.graph import Graph as Graph
    from gprep.model.sparse import Sparse as Sparse
    from gprep.recipes.prepare import prepare as prepare
    from gprep.recipes.run import run as run
    from gprep.sources.fetch import fetch as fetch
    from gprep.sources.importing import import_ as import_
    from gprep.sources.write import write as write
    from gprep.steps.cast import cast as cast
    from gprep.steps.csr import csr as csr
    from gprep.steps.dedup import dedup as dedup
    from gprep.steps.reorder import reorder as reorder
    from gprep.steps.shard import shard as shard
    from gprep.steps.validate import validate as validate
    from gprep.storage.dataset import Dataset as Dataset
    from gprep.storage.dataset import open as open

# Names load on first use, so that `import gprep` costs nothing and never brings in torch or Numba.
_HOMES = {
    "Batch": "model.batch",
    "CSR": "model.csr",
    "DamagedError": "errors",
    "DataError": "errors",
    "Dataset": "storage.dataset",
    "DownloadError": "errors",
    "FeatureStore": "features.store",
    "GprepError": "errors",
    "GprepWarning": "errors",
    "Graph": "model.graph",
    "InvalidError": "errors",
    "Sparse": "model.sparse",
    "UsageError": "errors",
    "cast": "steps.cast",
    "clean": "inventory.clean",
    "collate": "model.batch",
    "convert": "adapters.convert",
    "csr": "steps.csr",
    "dedup": "steps.dedup",
    "export": "adapters.export",
    "fetch": "sources.fetch",
    "import_": "sources.importing",
    "open": "storage.dataset",
    "prepare": "recipes.prepare",
    "reorder": "steps.reorder",
    "run": "recipes.run",
    "shard": "steps.shard",
    "spmm": "aggregate.spmm",
    "validate": "steps.validate",
    "write": "sources.write",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gprep' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"gprep.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
