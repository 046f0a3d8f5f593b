"""A user's step function in Python, which defines what the system does."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.own_code import Definitions

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double), ctypes.c_int64)


def without_numpy_scalars(value: Any) -> Any:
    """Replace NumPy scalars by Python's, so that the step gets the same actions here as from an export's literals."""
    if type(value) in (list, tuple):
        return type(value)(map(without_numpy_scalars, value))
    if type(value) is dict:
        return {key: without_numpy_scalars(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


class OwnStep:
    """Calls a user's step and checks its outcome: a flat list of the next state, the extras, the reward and `done`."""

    def __init__(self, program: Definitions, size: int) -> None:
        self.program, self.size, self.file_name = program, size, program.title
        self.function = program.names["step"]
        self.actions = without_numpy_scalars(list(program.names["actions"]))
        extras = program.names.get("variables", {})
        if not isinstance(extras, Mapping) or not all(map(callable, extras.values())):
            raise FormulasmithError("`variables` must be a dict from names to functions of the state.")
        self.extras: Mapping[str, Callable[[Any], float]] = extras
        self.width = size + len(extras) + 2
        self._callback = _CALLBACK(self._call_back)
        self.address = int(ctypes.cast(self._callback, ctypes.c_void_p).value or 0)
        """The address of a C callback that overwrites a state with its outcome, or with NaN if the step fails."""

    def outcome(
        self, state: Sequence[float], action: int, as_state: Callable[[Any], Any] = np.array
    ) -> list[float]:
        """The outcome of the action with that index. Any fault raises an error that names the state and the action."""
        try:
            result = self.function(as_state(state), self.actions[action])
        except (Exception, SystemExit) as error:
            raise self._failure(f"raised {self.program.explained(error)}", state, action) from None
        try:
            after, reward, *done = result
            values, ending = [float(x) for x in after], [float(reward), float(bool(done and done[0]))]
            if len(values) != self.size or len(done) > 1:
                raise ValueError
        except TypeError, ValueError, OverflowError:
            cause = f"must return (next_state, reward) with {self.size} numbers in the state"
            raise self._failure(f"{cause}, but returned {repr(result)[:80]}", state, action) from None
        try:
            values += [float(extra(as_state(values))) for extra in self.extras.values()]
        except Exception as error:
            cause = f"led to a state where one of `variables` raised {self.program.explained(error)}"
            raise self._failure(cause, state, action) from None
        if not all(map(math.isfinite, values + ending)):
            for name, value in zip(self.extras, values[self.size :], strict=True):
                if not math.isfinite(value) and all(map(math.isfinite, values[: self.size])):
                    cause = f"led to a state where the variable {name!r} is {value}, and a variable must be finite"
                    raise self._failure(cause, state, action)
            cause = f"gave a value that is NaN or infinite (state and variables {tuple(values)}, reward {ending[0]})"
            raise self._failure(cause, state, action)
        return values + ending

    def failure_at(self, state: Sequence[float], action: int) -> FormulasmithError:
        """The error for a planner that stopped at this state and action: the step fails, or is not deterministic."""
        try:
            self.outcome(state, action)
        except FormulasmithError as error:
            return error
        return self.not_repeatable(state, action)

    def not_repeatable(self, state: Sequence[float], action: int) -> FormulasmithError:
        return FormulasmithError(
            f"{self._failure('gave different results when it was called twice', state, action)} "
            "It is random, or it remembers earlier calls. A planner needs a deterministic step, or it would "
            "pick the most favourable draws. Use expected values in place of random draws, or give the "
            "system as a finite MDP."
        )

    def _failure(self, cause: str, state: Sequence[float], action: int) -> FormulasmithError:
        return FormulasmithError(
            f"{self.file_name}: step {cause}, at state {tuple(state)} with action {self.actions[action]!r}."
        )

    def _call_back(self, values: Any, action: int) -> None:
        try:
            results = self.outcome(values[: self.size], action)
        except BaseException:  # An exception cannot pass through compiled code, so NaN stops the planner.
            results = [math.nan]
        for place, value in enumerate(results):
            values[place] = value
