"""The result of playing policies on episodes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array

NAN, INFINITE, COMPUTED, WRONG_WINNERS, WINNERS = range(5)
"""The columns of `Outcomes.faults`.

The first three count a formula's NaN values, its infinite values and all its values. Where episodes end by naming the
best option, the last two count the episodes that named a wrong one, and all that named one.
"""


class Outcomes(NamedTuple):
    """The scores of some policies on a range of episodes, and what went wrong in playing them."""

    values: Array
    """The scores, with shape (policies, episodes). `Scorer.losses` puts losses here instead."""
    faults: Array
    """Counts with shape (policies, 5), whose columns are `NAN` to `WINNERS` above."""
    failures: Mapping[int, str] = {}
    """By row, why a policy could not finish an episode. Its values are then NaN."""
    clusters: tuple[Array, ...] | None = ()
    """The labels from `Sampling.clusters`, which the scorer fills in. None if the values involve no chance."""

    @staticmethod
    def blank(policies: int, episodes: int) -> Outcomes:
        return Outcomes(np.zeros((policies, episodes)), np.zeros((policies, WINNERS + 1), np.int64))

    @property
    def defined(self) -> Array:
        """For each policy, whether it finished every episode and its formula was never NaN."""
        defined: Array = self.faults[:, NAN] == 0
        defined[list(self.failures)] = False
        return defined

    @property
    def finite(self) -> Array:
        """For each policy, whether it finished every episode and its formula was never NaN or infinite."""
        return np.asarray(self.defined & (self.faults[:, INFINITE] == 0))

    @property
    def nan_shares(self) -> Array:
        return np.asarray(self.faults[:, NAN] / np.maximum(self.faults[:, COMPUTED], 1))

    def wrong_winner_share(self, row: int) -> float | None:
        named = int(self.faults[row, WINNERS])
        return int(self.faults[row, WRONG_WINNERS]) / named if named else None


class Failures(NamedTuple):
    """How many candidates could not finish an episode, and the message of the first."""

    total: int = 0
    first: str = ""
