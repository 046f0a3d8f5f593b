"""Scored policies, as they are reported."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from formulasmith.evaluate.model import Model
from formulasmith.evaluate.policies import Policy
from formulasmith.evaluate.scorer import Scorer
from formulasmith.evaluate.statistics import Estimate
from formulasmith.evaluate.task import Episodes
from formulasmith.formulas.interpreter import Array

_EPISODES_FOR_FAULTS = 4096


class Result(Model):
    """One policy's score, in double precision unless single was asked for."""

    formula: str
    """Text that `score` reads: a formula, or a baseline with its parameters."""
    is_baseline: bool = False
    size: int | None
    value: float
    """Regret or return, under the criterion."""
    stderr: float
    low: float
    """With `high`, a 95% interval."""
    high: float
    episodes: int
    """0 for an exact score."""
    nan_share: float = 0.0
    """Of the formula's values."""
    difference: Estimate | None = None
    """Its value less that of the table's reference."""
    validation: float | None = None
    tied: bool = False
    """Whether the test episodes cannot tell it from rank 1."""
    parameters: dict[str, float] = {}
    """The tuned constants."""

    def as_json(self) -> dict[str, Any]:
        return self.model_dump() | {"difference": self.difference and self.difference._asdict()}


class Measured(NamedTuple):
    policy: Policy
    contributions: Array
    """One for each of the comparison's episodes, or a single exact one. Their mean is the loss."""
    episodes: int
    """How many it played, or 0 for an exact score."""
    faults: Array

    @property
    def finite(self) -> bool:
        return not self.faults[:2].any()


class Comparison:
    """Policies on one range of episodes, measured so that a difference is always that of the two values."""

    def __init__(self, scorer: Scorer, episodes: Episodes, precision: str = "double") -> None:
        self.scorer, self.episodes, self.precision = scorer, episodes, precision

    def measure(self, policies: Sequence[Policy], exact: bool) -> list[Measured]:
        """With `exact`, those that have an exact score get it."""
        solved = [policy for policy in policies if exact and self.scorer.task.has_exact(policy)]
        played = [policy for policy in policies if policy not in solved]
        measured = dict(zip(solved, self.exactly(solved), strict=True))
        for policy, losses, faults in zip(
            played, *self.scorer.losses(played, self.episodes, self.precision), strict=True
        ):
            measured[policy] = Measured(
                policy, self.scorer.criterion.contributions(losses), len(losses), faults
            )
        return [measured[policy] for policy in policies]

    def exactly(self, policies: Sequence[Policy]) -> list[Measured]:
        losses, faults = self.scorer.losses(policies, None, self.precision)
        # The exact pass counts every state, and a user wants to know how often a fault is really met.
        faulty, sample = (
            np.flatnonzero(faults[:, :2].sum(axis=1)),
            self.episodes.part(0, _EPISODES_FOR_FAULTS),
        )
        faults[faulty] = self.scorer.losses(
            [policies[row] for row in faulty.tolist()], sample, self.precision
        ).faults
        return [Measured(policy, losses[row], 0, faults[row]) for row, policy in enumerate(policies)]

    def briefly(self, policy: Policy, count: int, reference: Measured) -> Measured:
        """On the first `count` episodes: the reference's value on all, plus the paired difference on those."""
        count, length = min(count, self.episodes.length), self.episodes.length
        (losses,), (faults,) = self.scorer.losses([policy], self.episodes.part(0, count), self.precision)
        own = self.scorer.criterion.contributions(losses)
        if count == length:
            return Measured(policy, own, count, faults)
        whole = np.broadcast_to(reference.contributions, length)
        gaps = own - whole[:count]
        contributions = whole + gaps.mean()
        # Each of these episodes stands for several, and its share of the error grows to match.
        contributions[:count] += (gaps - gaps.mean()) * length / math.sqrt(count * (count - 1))
        return Measured(policy, contributions, count, faults)

    def value(self, measured: Measured) -> Estimate:
        return self.scorer.estimate(measured.contributions, self.episodes, measured.episodes)

    def difference(self, measured: Measured, reference: Measured) -> Estimate:
        played = min(filter(None, (measured.episodes, reference.episodes)), default=0)
        return self.scorer.estimate(measured.contributions - reference.contributions, self.episodes, played)

    def result(self, measured: Measured, reference: Measured | None = None, **more: Any) -> Result:
        return Result(
            formula=str(measured.policy),
            is_baseline=bool(measured.policy.baseline),
            size=measured.policy.size,
            **self.value(measured)._asdict(),
            episodes=measured.episodes,
            nan_share=measured.faults[0] / max(measured.faults[2], 1),
            difference=reference and self.difference(measured, reference),
            **more,
        )
