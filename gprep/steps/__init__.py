"""One module for each step. `steps/drop_hubs.py` has the class `DropHubs`, and makes the function `drop_hubs` from it.

Any such module is a command and a step of recipes. Listing them imports none, so that `gprep --help` is quick.
"""

import ast
import pkgutil
from importlib import import_module, util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gprep.pipeline.stage import Transform


def step_names() -> list[str]:
    """Of the modules here, all but those that only help steps."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return [name for name in names if f"\nclass {_class_name(name)}(" in _source(name)]


def load_step(name: str) -> type["Transform"]:
    return getattr(import_module(f"{__name__}.{name}"), _class_name(name))


def docstring_of(name: str) -> str:
    """That of the step's class, read from its source."""
    tree = ast.parse(_source(name))
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    return ast.get_docstring(classes[_class_name(name)]) or ""


def _source(name: str) -> str:
    spec: Any = util.find_spec(f"{__name__}.{name}")
    return spec.loader.get_source(spec.name)


def _class_name(name: str) -> str:
    return name.title().replace("_", "")
