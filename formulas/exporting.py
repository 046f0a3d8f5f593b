"""A formula as Python source that needs only the standard library."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from formulasmith.formulas.formula import Formula
from formulasmith.formulas.operators import ABS, ADD, DIV, INV, MUL, NEG, SUB, Operator
from formulasmith.formulas.printing import ARITHMETIC, Form, Style, render

_BUILT_INTO_PYTHON = (ADD, SUB, MUL, NEG, ABS)


def _call(op: Operator) -> str:
    return ("abs" if op is ABS else f"_{op.apply.__name__}") + "({})"


_QUICK = Style({**ARITHMETIC, INV.name: Form("(1.0/({}))")}, str, repr, _call)
_IEEE = Style(
    {name: form for name, form in ARITHMETIC.items() if name != DIV.name}, str, repr, _call
)


def comment(lines: Sequence[str]) -> str:
    """Each line as one comment, whatever line breaks or control characters a user's text holds."""
    escaped = ["".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines]
    # Python takes "coding: name" in the first two lines as the file's encoding, so these hold no user's text.
    escaped = ["Exported by formulasmith.", "", *escaped]
    return "".join(f"# {line}".rstrip() + "\n" for line in escaped)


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
    """A class whose module imports only the standard library, and the attributes that suit it to a problem."""

    base: type
    settings: Mapping[str, object]


def python_module(formula: Formula, parameters: Sequence[str], standalone: Standalone, header: Sequence[str]) -> str:
    """A file with the function `formula` at its top, and the class `Policy` below it."""
    imports, _, body = inspect.getsource(sys.modules[standalone.base.__module__]).partition("\n\n\n")
    attributes = {"variables": tuple(parameters), **standalone.settings}
    lines = [f"class Policy({standalone.base.__name__}):", "    formula = staticmethod(formula)"]
    lines += [f"    {name} = {value!r}" for name, value in attributes.items()]
    parts = [f"{comment(header)}\n{imports}\n", python_function(formula, parameters), body, "\n".join(lines) + "\n"]
    return "\n\n".join(parts)
