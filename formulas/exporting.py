"""A formula as Python source that needs only the standard library."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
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
    """Each line as one comment, whatever line breaks or control characters a user's text holds."""
    return "".join(f"{mark} {printable(line)}".rstrip() + "\n" for line in lines)


def python_function(formula: Formula, parameters: Sequence[str]) -> str:
    """The source of `formula(...)` and its helpers, which expects `import math` above it."""
    plain = formula.expand()
    used = dict.fromkeys(node for node in plain.nodes if isinstance(node, Operator))
    body = [f"def formula({', '.join(parameters)}):", f'    """{formula}"""']
    if parameters:
        # Whole numbers would not round and overflow as the scorer's doubles do.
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
    """A class whose modules import nothing of ours, and the attributes that suit it to a problem."""

    base: type
    settings: Mapping[str, object]
    variants: Mapping[str, Mapping[str, object]] = {}
    """For each further problem that the formula was scored on, its description and the settings that differ."""
    joint: Callable[[Sequence[Mapping[str, Any]]], dict[str, Any]] = lambda each: {}
    """From several problems' own settings, those with which one class serves them all."""
    takes_arrays: bool = False
    """Whether the class uses NumPy, and gets the formula as a function of arrays too."""


def python_module(formula: Formula, parameters: Sequence[str], standalone: Standalone) -> str:
    """A file with the function `formula` at its top, and the class `Policy` below it."""
    imports, bodies = set[str](), []
    for ancestor in reversed(standalone.base.__mro__[:-1]):
        head, _, body = inspect.getsource(sys.modules[ancestor.__module__]).partition("\n\n\n")
        imports |= {line for line in head.splitlines() if line and "formulasmith" not in line}
        bodies.append(body)
    attributes = {"variables": tuple(parameters), **standalone.settings}
    functions = {"formula": python_function(formula, parameters)}
    if standalone.takes_arrays:
        functions["formula_of_arrays"] = numpy_function(formula, parameters, "formula_of_arrays")
    methods = "".join(f"    {name} = staticmethod({name})\n" for name in functions)
    classes = [f"class Policy({standalone.base.__name__}):\n{methods}{_set(attributes)}"]
    for number, (description, settings) in enumerate(standalone.variants.items(), 2):
        classes.append(
            f"{comment([f'For {description}.'], '#')}class Policy{number}(Policy):\n{_set(settings)}"
        )
    lines = sorted(imports - {_IMPORT_NUMPY}, key=lambda line: (line.startswith("from"), line))
    head = "".join(f"{line}\n" for line in lines) + _NUMPY_IF_INSTALLED * standalone.takes_arrays
    return "\n\n".join([head, *functions.values(), *bodies, *classes])


def _set(attributes: Mapping[str, object]) -> str:
    return "".join(f"    {name} = {value!r}\n" for name, value in attributes.items())


def library_module(formula: Formula, parameters: Sequence[str], library: str) -> str:
    """A file for "numpy", with a function of arrays, or for "sympy", with an expression."""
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
