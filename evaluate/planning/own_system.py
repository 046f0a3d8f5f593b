"""A user's step function behind a C address: compiled if numba can, and otherwise called back in Python."""

import ctypes
import functools
import math
import sys
import threading
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.own_code import explained, run_source
from formulasmith.formulas.interpreter import Array

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double), ctypes.c_int64)
_LOADING = threading.Lock()


def extra_variables(names: Mapping[str, Any]) -> dict[str, Callable[[Any], float]]:
    extras = names.get("variables", {})
    if not isinstance(extras, dict) or not all(map(callable, extras.values())):
        raise FormulasmithError("`variables` must be a dict from names to functions of the state.")
    return extras


class OwnStep:
    """The function at `address` takes the state, and leaves the next state, the extras, the reward and `done`."""

    def __init__(self, names: dict[str, Any], file_name: str, start: tuple[float, ...]) -> None:
        self.names, self.file_name, self.size = names, file_name, len(start)
        self.actions, self.extras = list(names["actions"]), list(extra_variables(names).values())
        self.width = self.size + len(self.extras) + 2
        self.why_not_compiled = ""
        self.checked(np.array(start), 0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                self._function = self._compiled(len(names["step"](np.array(start), self.actions[0])) == 3)
                self.address = int(self._function.address)
            except Exception as error:  # numba has no one error for "cannot compile this"
                lines = [
                    line.strip()
                    for line in str(error).splitlines()
                    if line.strip() and "pipeline" not in line
                ]
                self.why_not_compiled = (
                    (lines or [type(error).__name__])[0][:120].replace("\x1b[1m", "").replace("\x1b[0m", "")
                )
                self._function = _CALLBACK(self._call_back)
                self.address = int(ctypes.cast(self._function, ctypes.c_void_p).value or 0)

    def checked(self, state: Array, action: int) -> list[float]:
        """One step in Python. Anything wrong with it is reported with the state and the action."""

        def failure(cause: str) -> FormulasmithError:
            return FormulasmithError(
                f"{self.file_name}: step {cause}, "
                f"at state {tuple(state.tolist())} with action {self.actions[action]!r}."
            )

        try:
            result = self.names["step"](state.copy(), self.actions[action])
        except Exception as error:
            raise failure(f"raised {explained(error, self.file_name)}") from None
        try:
            after, reward, *done = result
            values, ending = [float(x) for x in after], [float(reward), float(bool(done and done[0]))]
            if len(values) != self.size or len(done) > 1:
                raise ValueError
        except (TypeError, ValueError):
            raise failure(
                f"must return (next_state, reward) with {self.size} "
                f"numbers in the state, but returned {repr(result)[:80]}"
            ) from None
        try:
            values += [float(extra(np.array(values))) for extra in self.extras]
        except Exception as error:
            raise failure(
                f"led to a state where one of `variables` raised {explained(error, self.file_name)}"
            ) from None
        if not all(map(math.isfinite, values + ending)):
            raise failure(
                f"gave a value that is NaN or infinite (state and variables {tuple(values)}, reward {ending[0]})"
            )
        return values + ending

    def explain_failure(self, scratch: Array) -> FormulasmithError:
        state, action = scratch[: self.size], int(scratch[self.size])
        try:
            with np.errstate(all="ignore"):
                self.checked(state, action)
        except FormulasmithError as error:
            return error
        return FormulasmithError(
            f"{self.file_name}: step failed at state {tuple(state.tolist())} with action {self.actions[action]!r}, "
            "but not when it was called again. It must depend on nothing but its state and action."
        )

    def _call_back(self, values: Any, action: int) -> None:
        try:
            results = self.checked(np.array(values[: self.size]), action)
        except BaseException:  # it cannot pass through the kernel, which stops at the NaN
            results = [math.nan]
        for place, value in enumerate(results):
            values[place] = value

    def _compiled(self, returns_done: bool) -> Any:
        jit = numba.njit(boundscheck=True, nogil=True)
        scope = dict(self.names)

        def compiled(function: Any) -> Any:
            """The file's plain functions call each other, so each is compiled against the others' compiled forms."""
            if not isinstance(function, types.FunctionType) or function.__globals__ is not self.names:
                return function
            return jit(
                types.FunctionType(
                    function.__code__, scope, function.__name__, function.__defaults__, function.__closure__
                )
            )

        scope.update({name: compiled(value) for name, value in self.names.items()})
        step, size, width, actions = scope["step"], self.size, self.width, np.array(self.actions)
        if actions.dtype.kind not in "biuf":
            raise TypeError("the actions are not numbers")
        write_extras = jit(lambda values: None)
        for place, extra in enumerate(self.extras, size):
            write_extras = jit(_then_write(write_extras, compiled(extra), size, place))
        is_done = jit(lambda result: 1.0 if result[2] else 0.0) if returns_done else jit(lambda result: 0.0)

        @jit  # type: ignore[untyped-decorator]
        def advance(values: Array, action: int) -> None:
            result = step(values[:size].copy(), actions[action])
            if len(result[0]) != size:
                raise ValueError
            for row in range(size):
                values[row] = result[0][row]
            values[width - 2], values[width - 1] = result[1], is_done(result)
            write_extras(values)

        def entry(pointer: Any, action: int) -> None:
            values = numba.carray(pointer, width)
            try:
                advance(values, action)
            except Exception:
                values[0] = np.nan

        return numba.cfunc(numba.void(numba.types.CPointer(numba.float64), numba.int64))(entry)


def _then_write(before: Any, extra: Any, size: int, place: int) -> Callable[[Array], None]:
    def write(values: Array) -> None:
        before(values)
        values[place] = extra(values[:size].copy())

    return write


@functools.cache
def _own_step(source: str, file_name: str, folder: str, start: tuple[float, ...]) -> OwnStep:
    step = OwnStep(run_source(source, file_name, folder), file_name, start)
    if step.why_not_compiled:
        print(
            (
                f"numba cannot compile {file_name} ({step.why_not_compiled}), "
                "so it runs in Python, about 100 times slower."
            ),
            file=sys.stderr,
        )
    return step


def own_step(source: str, file_name: str, folder: str, start: tuple[float, ...]) -> OwnStep:
    with _LOADING:
        return _own_step(source, file_name, folder, start)
