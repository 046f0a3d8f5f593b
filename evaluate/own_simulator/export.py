import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as _np


def option_count(names: Sequence[str], arguments: Sequence[Any]) -> int:
    """The length that the lists and arrays among the arguments share, or 1 if all are numbers."""
    if len(arguments) != len(names):
        raise ValueError(
            f"The formula takes {len(names)} arguments ({', '.join(names)}), not {len(arguments)}."
        )
    lengths = {
        name: len(argument)
        for name, argument in zip(names, arguments, strict=True)
        if hasattr(argument, "__len__") and getattr(argument, "ndim", None) != 0
    }
    if len(counts := set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"The formula's arguments have different lengths: {listed}.")
    if counts == {0}:
        raise ValueError("The formula was given no options to choose from.")
    return counts.pop() if counts else 1


class Chooser:
    """Picks or values options by the formula. Pass an instance to your simulator as its `formula` argument.

    Both methods take one argument for each name in `arguments`: a number shared by all options, or a list or array
    with one entry for each option.
    """

    formula: Callable[..., float]
    formula_of_arrays: Callable[..., Any]
    variables: tuple[str, ...]
    arguments: tuple[str, ...]

    def values(self, *arguments: Any) -> Any:
        """An array of the formula's value for each option."""
        count = option_count(self.arguments, arguments)
        table = _np.empty((len(self.variables), count))
        for row, name in zip(table, self.variables, strict=True):
            row[:] = arguments[self.arguments.index(name)]
        if count <= 16:  # NumPy is slower than a loop for so few options.
            return _np.array([self.formula(*option) for option in table.T.tolist()])
        return _np.full(count, self.formula_of_arrays(*table))

    def best(self, *arguments: Any) -> int:
        """The index of the option with the largest value. Ties go to the first, and NaN counts as minus infinity."""
        return int(_np.fmax(self.values(*arguments), -math.inf).argmax())
