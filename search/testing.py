"""The table's figures, from test episodes that played no part in finding or ranking the formulas."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.policies import GREEDY, Policy
from formulasmith.evaluate.core.results import Comparison, Measured, Result
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.statistics import Estimate
from formulasmith.evaluate.core.workers import concurrently
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.parsing import MAX_DEPTH, MAX_SIZE
from formulasmith.search.baselines import few_episodes, too_slow


class Tested(NamedTuple):
    formulas: dict[Formula, Result]
    """Each formula's result, leaving out formulas that were not finite in some episode."""
    baselines: list[Result]
    leads: list[Estimate]
    """By how much each baseline is better than the first formula."""


def tested(
    scorer: Scorer, seed: int, work: float, chosen: Sequence[Formula], baselines: Sequence[Policy]
) -> Tested:
    """Score the formulas and baselines on test episodes, paired with the first baseline that does not fail."""
    # A user's baselines cost what any formula does, so they all play every episode.
    count = 1 if scorer.task.batching.noise is None else len(baselines)
    policies = [*baselines[:count], *map(Policy, chosen)]
    episodes = scorer.episodes(seed, "test", scorer.affordable(0.8 * work, policies, "double"))
    comparison, exact = (
        Comparison(scorer, episodes),
        scorer.affords_exact(work / (len(chosen) + len(baselines))),
    )
    reference, *others = comparison.measure(policies, exact)
    if reference.failure and baselines[1:]:
        return tested(scorer, seed, work, chosen, baselines[1:])
    finalists = [finalist for finalist in others[count - 1 :] if finalist.finite]
    if not finalists:
        raise FormulasmithError(
            "Every finalist was undefined, or failed, in some test episode. Search for longer with --resume."
        )

    def measured(baseline: Policy) -> Measured:
        return briefly(comparison, baseline, reference, exact, 0.2 * work / len(baselines), work / 8)

    rest = [*others[: count - 1], *concurrently(measured, baselines[count:])]
    rest = [other for other in rest if not other.failure]
    gaps = [comparison.difference(finalist, finalists[0]) for finalist in finalists]
    return Tested(
        {
            finalist.policy.formula: comparison.result(finalist, reference, tied=gap.low <= 0 <= gap.high)
            for finalist, gap in zip(finalists, gaps, strict=True)
        },
        [
            comparison.result(reference, **_spelt_out(reference.policy)),
            *(comparison.result(other, reference, **_spelt_out(other.policy)) for other in rest),
        ],
        [comparison.difference(finalists[0], other).times(scorer.sign) for other in (reference, *rest)],
    )


def _spelt_out(baseline: Policy) -> dict[str, Any]:
    """A baseline's parameters for its result, and its formula's text if it is a formula that the parser can read."""
    can_be_read = (
        baseline.rule == GREEDY and baseline.formula.size <= MAX_SIZE and baseline.formula.depth < MAX_DEPTH
    )
    return {"parameters": dict(baseline.given), "written_out": str(baseline.formula) if can_be_read else None}


def briefly(
    comparison: Comparison, baseline: Policy, reference: Measured, exact: bool, work: float, patience: float
) -> Measured:
    """Measure a baseline against `reference` on as many episodes as `work` pays for, or exactly if `exact` allows.

    It plays very few episodes if the usual minimum would take far more work than `patience`.
    """
    scorer, (seed, split, *_) = comparison.scorer, comparison.episodes
    if exact and scorer.task.exact.covers(baseline):
        return comparison.exactly([baseline])[0]
    slow = too_slow(scorer, baseline, patience)
    count = few_episodes(scorer) if slow else scorer.affordable(work, [baseline], "double")
    return comparison.briefly(baseline, scorer.episodes(seed, split, count).length, reference)
