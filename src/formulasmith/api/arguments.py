"""The `public` decorator, which checks a function's arguments and shows its settings to `help()`."""

import difflib
import functools
import inspect
import os
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.kinds import settings_of
from formulasmith.evaluate.registry import described

PathText = str | os.PathLike[str]
_CHECKED = {
    int: (int, "a whole number"),
    float: (float, "a number"),
    bool: (bool, "True or False"),
    str: (str, "text"),
    PathText: (Path, "a path"),
}
_CHECKED |= {hint | None: check for hint, check in _CHECKED.items()}  # type: ignore[operator]
_adapter = functools.cache(TypeAdapter)


def checked(name: str, value: Any, hint: Any) -> Any:
    """Convert `value` to the type `hint`, or raise a FormulasmithError. Only the types in `_CHECKED` are checked."""
    if hint not in _CHECKED:
        return value
    kind, words = _CHECKED[hint]
    try:
        return _adapter(kind).validate_python(os.fspath(value) if isinstance(value, os.PathLike) else value)
    except ValidationError:
        raise FormulasmithError(f"{name} must be {words}, not {repr(value)[:60]}.") from None


def public[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a public function so that its arguments are checked, and a keyword given as None takes its default.

    Editors read the settings from `**settings: Unpack[...]`. `help()` and Jupyter do not, so the settings are also
    written into the signature and the docstring.
    """
    signature = inspect.signature(function)
    named = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}
    known = list(named)

    @functools.wraps(function)
    def checking(*positional: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - known:
            # A problem would answer with its own settings alone, among which the intended keyword may not be.
            for guess in difflib.get_close_matches(name, known, n=1, cutoff=0.85):
                raise FormulasmithError(
                    f"{function.__name__}() has no keyword {name!r}. Did you mean {guess!r}?"
                )
        try:
            bound = signature.bind(
                *positional, **{name: value for name, value in keywords.items() if value is not None}
            )
        except TypeError as error:
            raise FormulasmithError(f"{function.__name__}() was called wrongly: {error}.") from None
        for name in bound.arguments.keys() & named:
            if (value := bound.arguments[name]) is not named[name].default:
                bound.arguments[name] = checked(name, value, named[name].annotation)
        try:
            return function(*bound.args, **bound.kwargs)
        except FormulasmithError as error:
            if re.search(r" --[a-z]", str(error)) and not hasattr(error, "__notes__"):
                error.add_note(
                    "In Python an option is a keyword: --max-size 9 is max_size=9, and --resume is resume=True."
                )
            raise

    if "settings" in signature.parameters:
        (fields,) = get_args(signature.parameters["settings"].annotation)
        known += fields.__annotations__
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint.__origin__)
            for name, hint in fields.__annotations__.items()
        ]
        checking.__signature__ = signature.replace(parameters=[*named.values(), *added])  # type: ignore[attr-defined]
        checking.__doc__ = f"{inspect.getdoc(function)}\n\n{_settings_help(fields)}"
    return checking


@functools.cache
def _settings_help(fields: type) -> str:
    lines = ["Settings. Those of a problem default to its own values, which `problems(...)` shows."]
    for name, setting in settings_of(fields).items():
        text = described(name, setting)
        lines += textwrap.wrap(f"{name}: {text}", 100, initial_indent="    ", subsequent_indent="        ")
    return "\n".join(lines)
