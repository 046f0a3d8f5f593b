"""Digests of a user's functions with the data that they read, which are the same in every process."""

import functools
import hashlib
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from formulasmith.evaluate.core.own_code import is_own, names_used, resolved

CACHED_FUNCTION: Any = type(functools.cache(len))


def digest(value: Any, exact: bool) -> str:
    """A hash of a value and, for a user's function, of all the code and data that it refers to.

    Without `exact`, bytecode and a float's last digits are left out, since they vary with Python and the processor.
    """
    hashed, seen, waiting = hashlib.sha256(), dict[int, Any](), [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, float | np.ndarray | np.generic) and np.asarray(item).dtype != object:
            array = np.asarray(item)
            with np.errstate(all="ignore"):
                array = array.astype(np.float32) if array.dtype.kind == "f" and not exact else array
            hashed.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        elif item is None or isinstance(item, str | bytes | int | complex | range):
            hashed.update(repr(item).encode())
        elif (
            isinstance(item, tuple) or id(item) not in seen
        ):  # Tuples are always walked, since Python may or may not share equal ones.
            parts = list(_parts(item, exact))
            hashed.update(f"{type(item).__name__}{len(parts)}".encode())
            seen[id(item)] = item
            waiting += parts
    return hashed.hexdigest()[:32]


def reachable(value: Any) -> Iterator[Any]:
    """The value, and each constant, variable and function of the user's that it uses, directly or not."""
    seen, waiting = dict[int, Any](), [value]
    while waiting:
        if id(item := waiting.pop()) not in seen:
            seen[id(item)] = item
            yield item
            waiting += () if isinstance(item, np.ndarray) else _parts(item, exact=True)


def _parts(item: Any, exact: bool) -> Iterator[Any]:
    if isinstance(item, list | tuple):
        # A long list of numbers would be slow one at a time.
        yield from [np.array(item)] if len(item) > 8 and {*map(type, item)} in ({float}, {int}) else item
    elif isinstance(item, dict | frozendict | types.MappingProxyType):
        yield from (part for pair in item.items() if not str(pair[0]).startswith("__") for part in pair)
    elif isinstance(item, set | frozenset):
        yield from sorted(digest(member, exact) for member in item)
    elif isinstance(item, np.ndarray):
        yield item.tolist()
    elif isinstance(item, types.CodeType):
        yield from (item.co_code, item.co_names, item.co_consts) if exact else ()
    elif isinstance(item, types.FunctionType) and is_own(item):
        yield from (item.__code__, item.__defaults__, item.__kwdefaults__)
        yield from (cell.cell_contents for cell in item.__closure__ or ())
        used = resolved(item.__globals__, names_used(item.__code__)).values()
        yield from used
        for module in (module for module in used if isinstance(module, types.ModuleType) and is_own(module)):
            yield [getattr(module, name, None) for name in names_used(item.__code__)]
    elif isinstance(item, types.ModuleType | types.FunctionType | types.BuiltinFunctionType | np.ufunc):
        yield item.__name__.rpartition(".")[2]
    elif isinstance(item, CACHED_FUNCTION) and exact:
        yield item.__wrapped__
    elif isinstance(item, functools.partial):
        yield from (item.func, item.args, item.keywords)
    elif isinstance(item, types.MethodType):
        yield from (item.__func__, item.__self__)
    elif isinstance(item, type):
        yield from (item.__name__, *([*_members(item), item.__bases__] if is_own(item) else ()))
    elif hasattr(type(item), "to_numpy"):
        yield item.to_numpy()
    elif "py_func" in getattr(item, "__dict__", ()):
        yield item.py_func
    elif is_own(type(item)) or isinstance(item, types.SimpleNamespace):
        yield from (type(item), getattr(item, "__dict__", None))


def _members(kind: type) -> list[Any]:
    """A class's methods and public constants, without the attributes that Python or unpickling adds."""
    members = sorted(vars(kind).items())
    return [
        value for name, value in members if not name.startswith("_") or isinstance(value, types.FunctionType)
    ]
