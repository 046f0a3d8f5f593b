"""Compiling a user's step function with numba. The result is used only if it agrees with Python's."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from formulasmith.evaluate.core.own_compiling import compiled_form, why_not_compiled
from formulasmith.evaluate.planning.own_step import OwnStep
from formulasmith.evaluate.planning.survey import Transition
from formulasmith.formulas.interpreter import Array


class CompiledStep(NamedTuple):
    step: OwnStep
    function: Any
    """A numba cfunc with the same interface as the callback at `step.address`, or None if the step runs in Python."""
    why_not: str = ""

    @property
    def address(self) -> int:
        return int(self.function.address) if self.function else self.step.address


def compile_step(step: OwnStep, walked: Sequence[Transition]) -> CompiledStep:
    """Compile the step and check it on the recorded transitions `walked`. On failure, `why_not` gives the reason.

    Dividing by zero raises with Python's floats and gives infinity with NumPy's, but numba has one rule for both. So
    the compiled step gives up at such a division, and the planner asks Python for that outcome. Only a step that
    routinely divides NumPy's floats by zero is compiled with NumPy's rule.
    """
    for error_model in ("python", "numpy"):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                function = _compiled(step, walked[0], error_model)
        except Exception as error:  # numba has no one error for code that it cannot compile.
            return CompiledStep(step, None, why_not_compiled(error))
        if _agrees(function, step, walked):
            return CompiledStep(step, function)
    return CompiledStep(step, None, "compiled, it gives other results")


def _agrees(function: Any, step: OwnStep, walked: Sequence[Transition]) -> bool:
    """Whether the compiled step reproduces the transitions, but for last bits in which numba differs from NumPy."""
    found, expected = (
        np.zeros((len(walked), step.width)),
        np.array([transition.outcome for transition in walked]),
    )
    found[:, : step.size] = [transition.state for transition in walked]
    call = function.ctypes
    for row, transition in zip(found, walked, strict=True):
        call(row.ctypes.data_as(call.argtypes[0]), transition.action)
    return np.allclose(found, expected, rtol=1e-9, atol=1e-12 * np.median(np.abs(expected), axis=0))


def _compiled(step: OwnStep, example: Transition, error_model: str) -> Any:
    """A cfunc that overwrites a state with its outcome, or writes NaN to the first number if the step raises."""
    jit = numba.njit(boundscheck=True, nogil=True, error_model=error_model)
    function, size, width = compiled_form(step.function, jit), step.size, step.width
    numeric = all(isinstance(action, int | float | np.ndarray) for action in step.actions)
    actions = np.array(step.actions) if numeric else tuple(step.actions)
    if not (numeric or isinstance(numba.typeof(actions), numba.types.UniTuple)):
        raise TypeError("its actions are not all of one type")
    write_extras = jit(lambda values: None)
    for place, extra in enumerate(step.extras.values(), size):
        write_extras = jit(_then_write(write_extras, compiled_form(extra, jit), size, place))
    returns_done = len(step.function(np.array(example.state), step.actions[example.action])) == 3
    is_done = jit(lambda result: 1.0 if result[2] else 0.0) if returns_done else jit(lambda result: 0.0)

    @jit  # type: ignore[untyped-decorator]
    def advance(values: Array, action: int) -> None:
        result = function(values[:size].copy(), actions[action])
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
