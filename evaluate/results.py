"""Scored policies, as they are reported."""

from collections.abc import Sequence
from typing import Any

from formulasmith.evaluate.model import Model
from formulasmith.evaluate.policies import OPTIMAL, Policy
from formulasmith.evaluate.scorer import Scorer
from formulasmith.evaluate.statistics import Estimate
from formulasmith.evaluate.task import Episodes, Split
from formulasmith.formulas.interpreter import Array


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
    """From the table's reference, on the same episodes."""
    validation: float | None = None
    tied: bool = False
    """Whether the test episodes cannot tell it from rank 1."""
    parameters: dict[str, float] = {}
    """The tuned constants."""

    def as_json(self) -> dict[str, Any]:
        return self.model_dump() | {"difference": self.difference and self.difference._asdict()}


def result(
    scorer: Scorer,
    policy: Policy,
    split: Split,
    losses: Array,
    faults: Array,
    reference: Array | None = None,
    **more: Any,
) -> Result:
    return Result(
        formula=str(policy),
        is_baseline=bool(policy.baseline),
        size=policy.size,
        **scorer.estimate(losses, split)._asdict(),
        **{"episodes": len(losses), **more},
        nan_share=faults[0] / max(faults[2], 1),
        difference=None if reference is None else scorer.estimate(losses, split, minus=reference),
    )


def compare(
    scorer: Scorer, policies: Sequence[Policy], episodes: Episodes, precision: str, exact: bool
) -> list[Result]:
    """Each policy's score, and its paired difference from the first one's."""
    results: list[Result] = []
    reference: Array | None = None
    for policy in policies:
        scores = scorer.losses([policy], None if exact or policy.rule == OPTIMAL else episodes, precision)
        losses, faults = scores.values[0], scores.faults[0]
        simulated = not exact and policy.rule != OPTIMAL
        if exact and faults[0]:
            # The exact pass counts every state; a user wants to know how often NaN is really met.
            faults = scorer.losses([policy], episodes._replace(stop=4096), precision).faults[0]
        paired = reference if reference is not None and len(reference) == len(losses) else None
        results.append(
            result(scorer, policy, episodes.split, losses, faults, paired, episodes=len(losses) * simulated)
        )
        reference = losses if reference is None else reference
    return results
