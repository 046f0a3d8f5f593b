"""A formula as Python source that needs only the standard library."""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from formulasmith.errors import printable
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.operators import ABS, ADD, DIV, INV, MUL, NEG, SQUARE, SUB, Operator
from formulasmith.formulas.printing import ARITHMETIC, ATOM, POWER, Form, Style, number_text, render

_BUILT_INTO_PYTHON = (ADD, SUB, MUL, NEG, ABS)
_IMPORT_NUMPY = "import numpy as _np"
_NUMPY_IF_INSTALLED = f"""
try:
    {_IMPORT_NUMPY}
except ImportError:
    pass  # `formula` works without it, and `Policy` does not.
"""


def _call(op: Operator) -> str:
    return ("abs" if op is ABS else f"_{op.apply.__name__}") + "({})"


_QUICK = Style({**ARITHMETIC, INV.name: Form("(1.0/({}))")}, str, repr, _call)
_IEEE = Style({name: form for name, form in ARITHMETIC.items() if name != DIV.name}, str, repr, _call)


def comment(lines: Sequence[str], mark: str) -> str:
    """Comment out each line with `mark`. Line breaks and control characters in a user's text cannot end a comment."""
    return "".join(f"{mark} {printable(line)}".rstrip() + "\n" for line in lines)


def python_function(formula: Formula, parameters: Sequence[str]) -> str:
    """The source of `formula(...)` and its helpers, which expects `import math` above it."""
    plain = formula.expand()
    used = dict.fromkeys(node for node in plain.nodes if isinstance(node, Operator))
    body = [f"def formula({', '.join(parameters)}):", f'    """{formula}"""']
    if parameters:
        # Arguments become floats, because integers would not round and overflow as the scorer's doubles do.
        body.append(f"    {', '.join(parameters)} = {', '.join(f'{name}*1.0' for name in parameters)}")
    if DIV in used or INV in used:
        body += ["    try:", f"        return {render(plain, _QUICK)}"]
        body += ["    except ZeroDivisionError:", f"        return {render(plain, _IEEE)}"]
    else:
        body.append(f"    return {render(plain, _QUICK)}")
    helpers = [
        inspect.getsource(op.apply).replace("def ", "def _", 1) for op in used if op not in _BUILT_INTO_PYTHON
    ]
    return "\n\n".join(["\n".join(body) + "\n", *helpers])


class Standalone(NamedTuple):
    """What an exported policy class is made from: a base class, and the attributes that suit it to a problem.

    The modules of `base` and its ancestors are copied into the export, so they may import nothing else of ours.
    """

    base: type
    settings: Mapping[str, object]
    variants: Mapping[str, Mapping[str, object]] = {}
    """For each further problem that the formula was scored on, its description and the settings that differ."""
    joint: Callable[[Sequence[Mapping[str, Any]]], dict[str, Any]] = lambda each: {}
    """Merges the settings of several problems into settings with which one class serves them all."""
    takes_arrays: bool = False
    """Whether the class uses NumPy, and gets the formula as a function of arrays too."""
    is_baseline: bool = False
    """Whether `base` shares its module with other baselines, so that only the classes it needs are copied."""
    has_formula: bool = True


class Functions(NamedTuple):
    """What an export without a class is made from: a module of functions, and the constants for one problem."""

    module: ModuleType
    settings: Mapping[str, object]
    needs: Sequence[ModuleType | Callable[..., Any]]
    """The modules and single functions that `module` uses, which are copied into the export with it."""


class Source(str):
    """A setting that is written into the export as code, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _imports_and_bodies(parts: Iterable[ModuleType | Callable[..., Any]]) -> tuple[list[str], list[str]]:
    """The merged import lines of the parts, and each part's source without imports.

    A module's body is taken to begin after its first two consecutive empty lines.
    """
    modules, names, bodies = set[str](), defaultdict[str, set[str]](set), []
    for part in parts:
        head, _, body = inspect.getsource(inspect.getmodule(part) or part).partition("\n\n\n")
        modules |= set(re.findall(r"^import .*", head, re.MULTILINE)) - {_IMPORT_NUMPY}
        for module, listed in re.findall(r"^from (?!formulasmith)(\S+) import (.*)", head, re.MULTILINE):
            names[module] |= set(listed.split(", "))
        bodies.append(body if isinstance(part, ModuleType) else inspect.getsource(part))
    lines = [f"from {module} import {', '.join(sorted(names[module]))}" for module in sorted(names)]
    return [*sorted(modules), *lines], bodies


def function_module(formula: Formula | None, parameters: Sequence[str], functions: Functions) -> str:
    """The source of an export without a class. `formula` is None for a baseline that has no formula."""
    imports, (*helpers, main) = _imports_and_bodies([*functions.needs, functions.module])
    constants = "".join(f"{name} = {_wrapped(value)}\n" for name, value in functions.settings.items())
    top = [python_function(formula, parameters)] if formula else []
    return "\n\n".join(["".join(f"{line}\n" for line in imports), *top, *helpers, constants, main])


def _wrapped(value: Any) -> str:
    """The `repr` of a value, with one line for each field if it is a named tuple."""
    if not hasattr(value, "_asdict"):
        return repr(value)
    fields = "".join(f"    {name}={field!r},\n" for name, field in value._asdict().items())
    return f"{type(value).__name__}(\n{fields})"


def python_module(formula: Formula, parameters: Sequence[str], standalone: Standalone) -> str:
    """The source of an export with the function `formula` at its top, and the class `Policy` below it."""
    ancestors = reversed(standalone.base.__mro__[:-1])
    by_class = standalone.base.__module__ if standalone.is_baseline else None
    lines, bodies = _imports_and_bodies(
        ancestor if ancestor.__module__ == by_class else sys.modules[ancestor.__module__]
        for ancestor in ancestors
    )
    attributes = {"variables": tuple(parameters) * standalone.has_formula, **standalone.settings}
    functions = {"formula": python_function(formula, parameters)} if standalone.has_formula else {}
    if standalone.takes_arrays:
        functions["formula_of_arrays"] = numpy_function(formula, parameters, "formula_of_arrays")
    methods = "".join(f"    {name} = staticmethod({name})\n" for name in functions)
    classes = [f"class Policy({standalone.base.__name__}):\n{methods}{_set(attributes)}"]
    for number, (description, settings) in enumerate(standalone.variants.items(), 2):
        classes.append(
            f"{comment([f'For {description}.'], '#')}class Policy{number}(Policy):\n{_set(settings)}"
        )
    head = "".join(f"{line}\n" for line in lines) + _NUMPY_IF_INSTALLED * standalone.takes_arrays
    return "\n\n".join([head, *functions.values(), *bodies, *classes])


def _set(attributes: Mapping[str, object]) -> str:
    return "".join(f"    {name} = {value!r}\n" for name, value in attributes.items())


def library_module(formula: Formula, parameters: Sequence[str], library: str) -> str:
    """The source of an export for `library`: a function of arrays for "numpy", or an expression for "sympy"."""
    if library == "sympy":
        forms = {**_QUICK.forms, INV.name: Form("(1/({}))"), SQUARE.name: Form("{}**2", POWER, (ATOM,))}
        style = Style(
            forms,
            str,
            lambda value: f"_sympy.{'Integer' if value.is_integer() else 'Float'}({number_text(value)})",
            lambda op: f"_sympy.{op.sympy}({{}})",
        )
        symbols = "".join(f"{name} = _sympy.Symbol({name!r}, real=True)\n" for name in parameters)
        return f"import sympy as _sympy\n\n{symbols}\nformula = {render(formula.expand(), style)}\n"
    return f"{_IMPORT_NUMPY}\n\n\n{numpy_function(formula, parameters, 'formula')}"


def numpy_function(formula: Formula, parameters: Sequence[str], name: str) -> str:
    """The source of a function of arrays, which expects `import numpy as _np` above it."""
    style = Style(
        _QUICK.forms,
        str,
        lambda value: f"_np.float64({value!r})" if not value else repr(value),
        lambda op: f"_np.{op.apply.__name__}({{}})",
    )
    arrays = "".join(f"    {name} = _np.asarray({name}, float)\n" for name in parameters)
    return (
        f'def {name}({", ".join(parameters)}):\n    """{formula}"""\n{arrays}'
        f'    with _np.errstate(all="ignore"):\n        return {render(formula.expand(), style)}\n'
    )
