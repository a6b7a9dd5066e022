"""Shows the options of a Python call to `help`, `inspect.signature` and completion in notebooks."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from streamcov.errors import in_python
from streamcov.options import DECLARED, Options

Call = TypeVar("Call", bound=Callable[..., Any])
DEFAULTS = {name: None if value == [] else value for name, value in Options().recorded().items()}


def keyword(name: str) -> inspect.Parameter:
    annotation = DECLARED[name].parser.annotation + (" | None" if DEFAULTS[name] is None else "")
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=DEFAULTS[name], annotation=annotation)


def description(name: str) -> str:
    option = DECLARED[name]
    return in_python(option.help).replace("OUT", "`out`") + " Give several as a list." * option.repeatable


def _numpydoc(name: str) -> str:
    default = "optional" if DEFAULTS[name] is None else f"default {DEFAULTS[name]!r}"
    text = textwrap.fill(description(name), 100, initial_indent="    ", subsequent_indent="    ")
    return f"{name} : {DECLARED[name].parser.annotation}, {default}\n{text}\n"


def with_options(names: Iterable[str]) -> Callable[[Call], Call]:
    """Put these options in the place of `**options`, in a call's signature and in its docstring."""

    def decorate(call: Any) -> Any:
        signature = inspect.signature(call)
        own = [each for each in signature.parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        call.__signature__ = signature.replace(parameters=[*own, *map(keyword, names)])
        entries = "".join(map(_numpydoc, names))
        call.__doc__ = re.sub(r"\*\*options\n(    .*\n)+", entries, inspect.getdoc(call) or "")
        return call

    return decorate
