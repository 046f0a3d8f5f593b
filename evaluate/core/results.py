"""Scored policies, as they are reported."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.statistics import Estimate
from formulasmith.formulas.interpreter import Array

_EPISODES_FOR_FAULTS = 4096


class Result(Model):
    """One row of a table: a policy and its score. It can be given wherever a formula is taken."""

    formula: str
    """Text that `score` reads: a formula, or a baseline with its parameters."""
    is_baseline: bool = False
    size: int | None
    """The formula's number of nodes, or None for a baseline that is not a formula."""
    value: float
    """The score, under the criterion."""
    stderr: float
    low: float
    """`low` and `high` are the ends of a 95% interval."""
    high: float
    episodes: int
    """How many episodes the score rests on, or 0 for an exact score."""
    nan_share: float = 0.0
    """The share of the formula's values that were NaN."""
    wrong_winner: float | None = None
    """The share of episodes that ship a variant which is not the best, on problems that ship one."""
    difference: Estimate | None = None
    """This score minus that of the best baseline in a run, or of the first row in a scoreboard."""
    validation: float | None = None
    tied: bool = False
    """Whether the test episodes cannot tell this policy from the one ranked first."""
    parameters: dict[str, float] = {}
    """The tuned constants."""
    written_out: str | None = None
    """In a run, a baseline's formula if it has one. It is stored so that an export need not run a user's code."""

    def as_json(self) -> dict[str, Any]:
        return self.model_dump() | {"difference": self.difference and self.difference._asdict()}


class Measured(NamedTuple):
    """One policy's measurements in a `Comparison`, from which its estimate and paired differences follow."""

    policy: Policy
    contributions: Array
    """One value for each of the comparison's episodes, or a single exact one. Their mean is the loss."""
    episodes: int
    """How many episodes the policy played, or 0 for an exact score."""
    nan_share: float
    finite: bool
    """Whether the formula was always finite, and the policy finished every episode."""
    failure: str
    """Why the policy could not finish an episode, or "" if it finished them all."""
    clusters: tuple[Array, ...] | None
    wrong_winner: float | None

    @staticmethod
    def of(policy: Policy, contributions: Array, episodes: int, outcomes: Outcomes, row: int = 0) -> Measured:
        faults = float(outcomes.nan_shares[row]), bool(outcomes.finite[row]), outcomes.failures.get(row, "")
        return Measured(
            policy, contributions, episodes, *faults, outcomes.clusters, outcomes.wrong_winner_share(row)
        )


class Comparison:
    """Measures policies on one range of episodes, so that a paired difference always equals that of the two scores."""

    def __init__(self, scorer: Scorer, episodes: Episodes, precision: str = "double") -> None:
        self.scorer, self.episodes, self.precision = scorer, episodes, precision

    def measure(self, policies: Sequence[Policy], exact: bool) -> list[Measured]:
        """Measure each policy. With `exact`, a policy that has an exact score gets that instead of being played."""
        solved = [policy for policy in policies if exact and self.scorer.task.exact.covers(policy)]
        played = [policy for policy in policies if policy not in solved]
        measured = dict(zip(solved, self.exactly(solved), strict=True))
        outcomes = self.scorer.losses(played, self.episodes, self.precision)
        for row, (policy, losses) in enumerate(zip(played, outcomes.values, strict=True)):
            measured[policy] = Measured.of(
                policy, self.scorer.criterion.contributions(losses), len(losses), outcomes, row
            )
        return [measured[policy] for policy in policies]

    def exactly(self, policies: Sequence[Policy]) -> list[Measured]:
        outcomes = self.scorer.losses(policies, None, self.precision)
        # The exact pass counts faults over all states, so episodes are played to show how often they are really met.
        faulty, sample = np.flatnonzero(~outcomes.finite), self.episodes.part(0, _EPISODES_FOR_FAULTS)
        outcomes.faults[faulty] = self.scorer.losses(
            [policies[row] for row in faulty.tolist()], sample, self.precision
        ).faults
        return [
            Measured.of(policy, outcomes.values[row], 0, outcomes, row) for row, policy in enumerate(policies)
        ]

    def briefly(self, policy: Policy, count: int, reference: Measured) -> Measured:
        """Measure a policy on only the first `count` episodes, with `reference` as a control variate.

        The estimate is the reference's mean on all episodes, plus the mean paired difference on those played.
        """
        count, length = min(count, self.episodes.length), self.episodes.length
        outcomes = self.scorer.losses([policy], self.episodes.part(0, count), self.precision)
        own = self.scorer.criterion.contributions(outcomes.values[0])
        if count == length:
            return Measured.of(policy, own, count, outcomes)
        whole = np.broadcast_to(reference.contributions, length)
        gaps = own - whole[:count]
        contributions = whole + gaps.mean()
        # Each of these episodes stands for several, and its share of the error grows to match.
        contributions[:count] += (gaps - gaps.mean()) * length / math.sqrt(count * (count - 1))
        clusters = self.scorer.task.sampling(self.episodes.split).clusters(self.episodes)
        return Measured.of(policy, contributions, count, outcomes._replace(clusters=clusters))

    def value(self, measured: Measured) -> Estimate:
        if measured.failure:
            raise FormulasmithError(f"Under {measured.policy}, {measured.failure}")
        return self.scorer.estimate(measured.contributions, measured.clusters, measured.episodes)

    def difference(self, measured: Measured, reference: Measured) -> Estimate:
        played = min(filter(None, (measured.episodes, reference.episodes)), default=0)
        clusters = measured.clusters if measured.episodes else reference.clusters
        return self.scorer.estimate(measured.contributions - reference.contributions, clusters, played)

    def result(self, measured: Measured, reference: Measured | None = None, **more: Any) -> Result:
        return Result(
            formula=str(measured.policy),
            is_baseline=bool(measured.policy.baseline),
            size=measured.policy.size,
            **self.value(measured)._asdict(),
            episodes=measured.episodes,
            nan_share=measured.nan_share,
            wrong_winner=measured.wrong_winner,
            difference=reference and self.difference(measured, reference),
            **more,
        )
