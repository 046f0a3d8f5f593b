"""What playing policies on episodes gives."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array

NAN, INFINITE, COMPUTED, WRONG_WINNERS, WINNERS = range(5)
"""The columns of `Outcomes.faults`: how many of a formula's values were NaN and infinite, and how many it gave.
Where episodes end by naming the best option, how many named a wrong one, and how many named one."""


class Outcomes(NamedTuple):
    values: Array
    """Outcomes, of shape (policies, episodes)."""
    faults: Array
    """One row a policy."""
    failures: Mapping[int, str] = {}
    """By row, why a policy could not finish an episode. Its values are then NaN."""
    clusters: tuple[Array, ...] | None = ()
    """As `Sampling.clusters`, which the scorer fills in. None if the values involve no chance."""

    @staticmethod
    def blank(policies: int, episodes: int) -> "Outcomes":
        return Outcomes(np.zeros((policies, episodes)), np.zeros((policies, WINNERS + 1), np.int64))

    @property
    def defined(self) -> Array:
        """For each policy, whether it finished every episode and its formula was never NaN."""
        defined: Array = self.faults[:, NAN] == 0
        defined[list(self.failures)] = False
        return defined

    @property
    def finite(self) -> Array:
        """As `defined`, and never infinite either."""
        return np.asarray(self.defined & (self.faults[:, INFINITE] == 0))

    @property
    def nan_shares(self) -> Array:
        return np.asarray(self.faults[:, NAN] / np.maximum(self.faults[:, COMPUTED], 1))

    def wrong_winner_share(self, row: int) -> float | None:
        named = int(self.faults[row, WINNERS])
        return int(self.faults[row, WRONG_WINNERS]) / named if named else None


class Failures(NamedTuple):
    """The candidates that could not finish an episode."""

    total: int = 0
    first: str = ""
