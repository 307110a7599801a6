"""From the declaration of a step, which is its `Transform`, to its public function."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, Unpack

from gprep.dataset.dataset import Dataset
from gprep.errors import unknown
from gprep.format.snapshot import PathLike
from gprep.options import EXAMPLE, Parameter
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Options, Transform
from gprep.spelling import Keywords, public

P = ParamSpec("P")

_Kind = inspect.Parameter


class StepFunction(Protocol[P]):
    def __call__(self, dataset: Dataset | PathLike, *args: P.args, **kwargs: P.kwargs) -> Dataset: ...


def function_of(declaration: Callable[P, Transform]) -> StepFunction[P]:
    """The function that takes a dataset, the step's parameters and `Options`, and runs the step."""
    step: Any = declaration
    parameters = step.parameters()
    dataset = _Kind("dataset", _Kind.POSITIONAL_OR_KEYWORD, annotation=Dataset | PathLike)
    options = _Kind("options", _Kind.VAR_KEYWORD, annotation=Unpack[Options])
    signature = inspect.Signature([dataset, *map(keyword, parameters), options], return_annotation=Dataset)

    def function(*args: Any, **kwargs: Any) -> Dataset:
        values = signature.bind(*args, **kwargs).arguments
        dataset, options = values.pop("dataset"), values.pop("options", {})
        if stray := [name for name in options if name not in Options.__annotations__]:
            raise unknown("option", stray[0], [*(each.name for each in parameters), *Options.__annotations__])
        return produce(dataset, [step.of(**values)], options)

    function.__name__ = function.__qualname__ = step.name
    function.__module__, function.__doc__ = step.__module__, _docstring(step)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return public(function, parameters)


def with_keywords(parameters: Sequence[Parameter]) -> Callable[[Callable[P, Dataset]], Callable[P, Dataset]]:
    """Make a function public whose `**options` takes these and `Options`, with them in its signature and docstring."""

    def decorate(function: Callable[P, Dataset]) -> Callable[P, Dataset]:
        signature = inspect.signature(function)
        *own, options = signature.parameters.values()
        listed = [*own, *map(keyword, parameters), options.replace(annotation=Unpack[Options])]
        function.__signature__ = signature.replace(parameters=listed)  # type: ignore[attr-defined]
        function.__doc__ = f"{inspect.getdoc(function)}\n\n{described(parameters)}"
        return public(function, parameters)

    return decorate


def keyword(parameter: Parameter) -> inspect.Parameter:
    kind = _Kind.POSITIONAL_OR_KEYWORD if parameter.option.positional else _Kind.KEYWORD_ONLY
    return _Kind(parameter.name, kind, default=parameter.default, annotation=parameter.type)


def described(parameters: Sequence[Parameter]) -> str:
    """The section of a docstring."""
    lines, spell = ["Args:"], Keywords(lambda: parameters)
    for each in parameters:
        default = each.option.default and f"Default: {each.option.default}."
        text = spell(" ".join(filter(None, [f"{each.name}:", each.option.help, each.option.in_python, default])))
        lines += textwrap.wrap(text, 116, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)
    return "\n".join(lines)


def _docstring(step: type[Transform]) -> str:
    text = inspect.cleandoc(step.__doc__ or "").partition(EXAMPLE)[0].rstrip()
    return f"{Keywords(step.parameters)(text)}\n\n{described(step.parameters())}"
