"""The baseline that is not a formula."""

import random
from typing import Any

import numpy as _np

from formulasmith.evaluate.own_simulator.export import Chooser, option_count


class RandomChooser(Chooser):
    """Every option gets a value that is uniform between 0 and 1."""

    def __init__(self, seed: int | None = None) -> None:
        self._random = random.Random(seed)

    def values(self, *arguments: Any) -> Any:
        return _np.array([self._random.random() for _ in range(option_count(self.arguments, arguments))])
