"""The `formula` that a simulator gets when it runs in Python."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from formulasmith.evaluate.own_simulator import deciding
from formulasmith.evaluate.own_simulator.export import option_count
from formulasmith.formulas.interpreter import MIXED, STEP, Array, Programs
from formulasmith.formulas.program import whole_lanes
from formulasmith.formulas.simd import WIDTH

MAX_OPTIONS = 1_000_000
_NUMBERS = frozenset((float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_))
_SEQUENCES = frozenset((list, tuple))
_MOST_RECORDED, _MOST_OPTIONS_RECORDED = 256, 48

BLOCK = np.zeros(deciding.BLOCK_LENGTH, np.int64)
"""The process's only block (see `deciding`). Compiled simulators find it by its address."""


class Misuse(BaseException):
    """A wrong call of the formula. It is not an Exception, so that a simulator's own handlers let it through."""


class Endless(BaseException):
    """Raised inside an episode that has passed its limit on decisions or on time."""

    pass


class PythonFormula:
    """The `formula` argument of an episode that runs in Python.

    It also owns the interpreter's memory. A compiled episode with too many options gives up, and its replay in Python
    widens the memory for later ones.
    """

    def __init__(self, variables: Sequence[str]) -> None:
        self._variables, self._address = variables, BLOCK.ctypes.data
        self._decide = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 3)(deciding.decide())
        self._levels = [STEP] * len(variables)
        """A variable counts as shared by all options until it is seen not to be."""
        self._stride, self._memory, self._rows = 0, np.zeros(0), list[Array]()
        self.gave_values = False
        self.recording: Recording | None = None

    def use(self, programs: Programs, index: int, options: int = 1) -> None:
        """Play formula `index` of `programs` from now on, with room in memory for at least `options` options."""
        self._program = programs, index
        # A stride of an odd number of SIMD vectors keeps the rows from sharing cache sets.
        stride = self._stride if options <= self._stride else whole_lanes(2 * options) | WIDTH
        length = (len(self._variables) + programs.starts[index + 1] - programs.starts[index] + 1) * stride
        if stride != self._stride or length > len(self._memory):
            memory = np.zeros(length + WIDTH)
            self._stride, self._memory = stride, memory[(-memory.ctypes.data & 63) // 8 :][:length]
            self._rows = list(self._memory.reshape(-1, stride)[: len(self._variables)])
        BLOCK[deciding.MEMORY], BLOCK[deciding.STRIDE] = self._memory.ctypes.data, stride
        deciding.prepare(programs, index, np.array(self._levels), self._memory, BLOCK)
        self._result = self._memory[BLOCK[deciding.RESULT] :]

    @property
    def shared(self) -> list[str]:
        """The variables that have so far always been given as one number for all options."""
        return [name for name, level in zip(self._variables, self._levels, strict=True) if level == STEP]

    def best(self, *arguments: Any, **named: Any) -> int:
        return self._decided(arguments, named)[0]

    def values(self, *arguments: Any, **named: Any) -> Array:
        self.gave_values = True
        options = self._decided(arguments, named)[1]
        return self._result[:options].copy()

    def __call__(self, *_: Any, **__: Any) -> None:
        raise Misuse(
            "Write formula.best(...) for the best option's place, or formula.values(...) for their values."
        )

    def _decided(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[int, int]:
        options = 0 if named else self._written_quickly(arguments)
        options = options or self._written(arguments, named)
        if self.recording:
            self.recording.add(self._rows, self._levels, options)
        if (option := self._decide(self._address, options)) == deciding.ENDLESS:
            raise Endless
        return option, options

    def _written_quickly(self, arguments: tuple[Any, ...]) -> int:
        """Write the arguments to memory. Return the number of options, or 0 if `_written` must check them."""
        options, numbers = 0, []
        try:
            for row, level, argument in zip(self._rows, self._levels, arguments, strict=True):
                kind = type(argument)
                if kind in _NUMBERS:
                    if level == STEP:
                        row[:WIDTH] = argument
                    else:
                        numbers.append((row, argument))
                elif level == STEP or not (kind is np.ndarray or kind in _SEQUENCES):
                    return 0
                elif 0 < (length := len(argument)) <= self._stride and options in (0, length):
                    row[:length], options = argument, length
                else:
                    return 0
        except TypeError, ValueError, OverflowError:
            return 0
        for row, number in numbers:
            row[: options or 1] = number
        return options or 1

    def _written(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> int:
        """Check the arguments, write them to memory, laid out anew if need be, and return the number of options."""
        if named:
            raise Misuse(
                f"Give the formula's arguments without names, in the order {', '.join(self._variables)}."
            )
        columns = [
            _column(name, argument) for name, argument in zip(self._variables, arguments, strict=False)
        ]
        try:
            options = option_count(self._variables, [*columns, *arguments[len(columns) :]])
        except ValueError as error:
            raise Misuse(str(error)) from None
        if options > MAX_OPTIONS:
            raise Misuse(f"The formula was given {options:,} options, and the limit is {MAX_OPTIONS:,}.")
        levels = [
            MIXED if column.ndim else level for column, level in zip(columns, self._levels, strict=True)
        ]
        if levels != self._levels or options > self._stride:
            self._levels, faults = levels, BLOCK[deciding.NANS : deciding.VALUES + 1].copy()
            self.use(*self._program, options)
            BLOCK[deciding.NANS : deciding.VALUES + 1] = faults
        for row, level, column in zip(self._rows, levels, columns, strict=True):
            row[: WIDTH if level == STEP else options] = column
        return options


def _column(name: str, argument: Any) -> Array:
    try:
        given = np.asarray(argument)
        column = given.astype(float) if given.dtype.kind in "biufO" and argument is not None else None
    except TypeError, ValueError, OverflowError:
        column = None
    if column is None or column.ndim > 1:
        shape = f" of shape {column.shape}" if column is not None else ""
        raise Misuse(
            f"{name} must be a number, or a list or array with one number for each option, "
            f"not this {type(argument).__name__}{shape}."
        )
    return column


class Recording:
    """An even sample of some episodes' decisions, each of shape (variables, options). The first is always kept."""

    def __init__(self, variables: Sequence[str]) -> None:
        self.decisions: list[Array] = []
        self.calls, self._every = 0, 1
        self._variables, self._rng = variables, np.random.default_rng(0)

    def add(self, rows: Sequence[Array], levels: Sequence[int], options: int) -> None:
        self.calls += 1
        # The gaps are random, because a fixed one could coincide with a period of the simulator.
        if self._every > 1 and self._rng.random() * self._every > 1:
            return
        decision = np.empty((len(rows), options))
        for name, kept, row, level in zip(self._variables, decision, rows, levels, strict=True):
            kept[:] = row[0] if level == STEP else row[:options]
            if not (finite := np.isfinite(kept)).all():
                raise NotFinite(
                    f"The formula was given {kept[~finite][0]} for {name}. "
                    "Give it finite numbers, and leave out the options that are not allowed."
                )
        self.decisions.append(decision[:, np.sort(self._rng.permutation(options)[:_MOST_OPTIONS_RECORDED])])
        if len(self.decisions) > _MOST_RECORDED:
            self.decisions, self._every = self.decisions[::2], 2 * self._every


class NotFinite(BaseException):
    """The formula was given NaN or infinity. Unlike a Misuse, this may result from the formula's own values."""
