"""A user's functions that have no file of their own, as in a notebook, in a form that a run can store."""

import annotationlib
import base64
import functools
import io
import operator
import os
import pickle
import platform
import sys
import types
from typing import Any

import cloudpickle

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.digests import CACHED_FUNCTION, reachable
from formulasmith.evaluate.core.own_code import LOADING, MAX_BYTES, is_own, is_own_file

PYTHON = ".".join(platform.python_version_tuple()[:2])
"""This Python's version. A pickle holds bytecode, so only the version that wrote it can run it."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CACHED_FUNCTION) and is_own(value.__wrapped__):
            # cloudpickle would store it by its name, which no worker can look up.
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is types.LazyImportType:
            return operator.getitem, ([value.resolve()], 0)
        if isinstance(value, annotationlib.ForwardRef):
            # A dataclass field's unresolved type holds the class's namespace, which cannot be loaded again.
            return str, (value.__forward_arg__,)
        try:
            return super().reducer_override(value)
        except NameError:
            # cloudpickle evaluates annotations, which may name what only a type checker imports.
            if not isinstance(value, types.FunctionType):
                raise
            return super().reducer_override(_unannotated(value))


def _unannotated(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    vars(copy).update(vars(function))
    return copy


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    """Stored runs name this function, so it must keep its name and its module."""
    return functools.lru_cache(**parameters)(function)


def pickled(objects: Any, function: Any, what: str) -> str:
    """A pickle of `objects`, in base 64. `what` names them in errors, and `function` locates the user's folder.

    The user's own modules are pickled by value, so that a worker need not import them and cannot use an old version.
    """
    home = os.path.dirname(
        getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", None) or ""
    )
    roots = tuple(os.path.join(os.path.abspath(folder), "") for folder in (os.getcwd(), home))
    with LOADING:
        for _ in reachable(objects):
            pass  # The walk carries out lazy imports, so that the user's modules among them are found below.
        files = {
            name: getattr(module, "__dict__", {}).get("__file__")
            for name, module in list(sys.modules.items())
        }
        own = [
            sys.modules[name]
            for name, file in files.items()
            if isinstance(file, str) and file.startswith(roots) and is_own_file(file)
            if name == sys.modules[name].__name__ and name not in cloudpickle.list_registry_pickle_by_value()
        ]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(stream := io.BytesIO()).dump(objects)
        except Exception as error:
            raise FormulasmithError(
                f"The {what} cannot be sent to a worker process: {error}. "
                f"Make that object inside the function that uses it, or write the {what} as a file."
            ) from None
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)
    contents = stream.getvalue()
    if len(contents) > MAX_BYTES:
        raise FormulasmithError(
            f"With its data, the {what} is over {MAX_BYTES >> 20} MB. "
            "Write it as a file that reads its data, since a run stores only a file's source."
        )
    return base64.b64encode(contents).decode()


def unpickled(text: str, python: str, what: str) -> Any:
    """Load what `pickled` wrote. This executes code, so the caller must know that the user trusts it."""
    if python != PYTHON:
        raise FormulasmithError(
            f"The {what} was stored by Python {python}, and this is {PYTHON}. Give the {what.title()} itself. "
            "To search on, begin a new run with start=run.formulas."
        )
    try:
        return pickle.loads(base64.b64decode(text))
    except Exception as error:
        raise FormulasmithError(f"Cannot load the {what}: {type(error).__name__}: {error}.") from None
