"""Prepare graph datasets for GNN training.

The names in `__all__`, which `__init__.pyi` lists, are the public interface; every submodule is private.
"""

import lazy_loader

__version__ = "0.1.0"

# Names load on first use, so that `import gprep` costs nothing and never brings in torch or Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
