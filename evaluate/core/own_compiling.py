"""Compiling a user's function with numba, together with the functions of theirs that it calls."""

import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from formulasmith.evaluate.core.own_code import is_own, names_used, resolved, without_package

_LONGEST_TUPLE = 100


def compiled_form(function: Any, jit: Callable[[Any], Any], label: str = "") -> Any:
    """Apply `jit` to a copy of `function` in which the user's other functions are compiled and lists are constants.

    `label` goes into the names of the machine code, which must be distinct if it is loaded from a cache.
    """
    done: dict[int, Any] = {}
    modules: dict[int, types.ModuleType] = {}

    def converted(value: Any, names: list[str]) -> Any:
        value = getattr(value, "py_func", value) if type(value).__module__.startswith("numba.") else value
        if isinstance(value, types.ModuleType) and is_own(value):
            twin = modules.setdefault(id(value), types.ModuleType(value.__name__))
            for name, member in resolved(vars(value), names).items():
                if name not in vars(twin):
                    setattr(twin, name, None)  # Modules may import each other.
                    setattr(twin, name, converted(member, names))
            return twin
        if isinstance(value, types.FunctionType) and (value is function or is_own(value)):
            return done[id(value)] if id(value) in done else copied(value)
        return _frozen(value) if isinstance(value, list) else value

    def copied(original: types.FunctionType) -> Any:
        code, scope = original.__code__, {"__name__": __name__}
        if code.co_exceptiontable:  # numba would catch other errors than Python does.
            raise TypeError(f"{original.__name__} has a try or with statement")
        names, cells = names_used(code), tuple(types.CellType() for _ in code.co_freevars)
        copy = types.FunctionType(code, scope, original.__name__, original.__defaults__, cells)
        copy.__qualname__ = f"{original.__name__}{label and '_'}{label}"
        done[id(original)] = jit(copy)
        for cell, own in zip(cells, original.__closure__ or (), strict=True):
            cell.cell_contents = converted(own.cell_contents, names)
        scope |= {
            name: converted(value, names) for name, value in resolved(original.__globals__, names).items()
        }
        return done[id(original)]

    return converted(function, [])


def _frozen(items: list[Any]) -> Any:
    """A list of numbers, or of such lists, in a form that numba takes as a constant."""
    try:
        array = np.array(items)
    except ValueError, TypeError:
        return items
    if array.dtype.kind not in "bif" or not array.size:
        return items
    return tuple(array.tolist()) if array.ndim == 1 and array.size <= _LONGEST_TUPLE else array


def why_not_compiled(error: Exception) -> str:
    """A short reason taken from numba's error, with the line of the user's code that it points at."""
    text = without_package(re.sub(r"\x1b\[\d*m", "", str(error)))
    causes = [line.strip() for line in text.splitlines() if line.strip() and "pipeline" not in line]
    cause = (causes or [type(error).__name__])[0]
    if call := re.search(
        r"(?:>>> |BoundFunction\(\(?(?:array\.)?)(?:array_|npy_|NumPyRandomGeneratorType_)?(\w+)[( ]", text
    ):
        cause = f"it does not take `{call[1].lstrip('_')}` with these arguments"
    elif "yield" in cause:
        cause = "it does not take `yield`, or a generator expression where a list comprehension would do"
    elif name := re.match(r"Untyped global name '(\w+)'.*?(?:class '([\w.]+)'|$)", cause):
        cause = f"{name[1]} is a Python {'class' if name[2] == 'type' else name[2] or 'object'}"
    elif attribute := re.match(
        r"Unknown attribute '(\w+)' of type (?:Module\(<module '([\w.]+)|(\w+))", cause
    ):
        owner = attribute[2] or attribute[3].replace("NumPyRandomGeneratorType", "rng")
        cause = f"it does not know {owner}.{attribute[1]}"
    line = re.search(r'File "(?![^"]*(?:-packages|own_simulator))[^"]*", line (\d+)', text)
    return cause[:120].rstrip(".:") + (f", on line {line[1]}" if line else "")
