"""The baselines that a formula is compared with: tuned, and ranked on validation episodes."""

import numpy as np

from formulasmith.evaluate.core.policies import Family, Policy
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.workers import concurrently
from formulasmith.search.constants import affordable_iterations, fit, fit_roughly
from formulasmith.search.optimisers import Cma
from formulasmith.search.racing import PRECISION

_ITERATIONS, _FEWEST_ITERATIONS = 10, 3


def ranked_baselines(scorer: Scorer, seed: int, work: float, tuned: bool = True) -> list[Policy]:
    """The compared baselines, tuned if `tuned` and ranked best first, at a cost of about `work`."""
    families = [scorer.task.baselines[name] for name in scorer.task.compared_baselines]
    each = 0.75 * work / max(sum(bool(family.tunable) for family in families), 1)
    is_built_in = scorer.task.batching.noise is None

    def fitted(family: Family) -> Policy:
        if not (tuned and family.tunable):
            return family.policy()
        optimiser = Cma(len(family.tunable), seed, 1.2)
        iterations = affordable_iterations(family, scorer, optimiser, each / (1 if is_built_in else 2))
        most = _ITERATIONS + len(family.tunable) ** 2 if is_built_in else 2 * optimiser.iterations
        if iterations >= _FEWEST_ITERATIONS:
            return fit(family, scorer, optimiser, seed, each, min(iterations, most))
        return fit_roughly(family, scorer, seed, each)

    return _ranked(scorer, seed, concurrently(fitted, families), work / 8)


def too_slow(scorer: Scorer, baseline: Policy, work: float) -> bool:
    """Whether a baseline is much more expensive than a formula, and its usual fewest episodes far exceed `work`."""
    cost = scorer.task.cost(baseline)
    return cost > 3 * scorer.task.cost() and cost * scorer.fewest_episodes > 8 * work


def few_episodes(scorer: Scorer) -> int:
    """The reduced number of episodes that a baseline plays if it is `too_slow`."""
    return max(scorer.task.batching.together, scorer.criterion.fewest_episodes, 4)


def _ranked(scorer: Scorer, seed: int, policies: list[Policy], work: float) -> list[Policy]:
    """Sort policies on validation episodes, best first. All play a few episodes, and then the best three play more.

    Policies that are `too_slow` are compared only with the leader, and go last unless they beat it.
    """
    slow = [policy for policy in policies if too_slow(scorer, policy, work)]
    slow = slow if len(slow) < len(policies) else []
    ranked, played = [policy for policy in policies if policy not in slow], None
    for count in (len(ranked), 3):
        episodes = scorer.episodes(seed, "validation", scorer.affordable(work, ranked[:count], PRECISION))
        if episodes != played:
            order = np.argsort(scorer.means(ranked[:count], episodes, PRECISION), kind="stable")
            ranked[:count], played = [ranked[place] for place in order], episodes
    if not slow:
        return ranked
    episodes = scorer.episodes(seed, "validation", few_episodes(scorer))
    contenders = [ranked[0], *slow]
    outcomes = scorer.losses(contenders, episodes, PRECISION)
    losses = scorer.criterion.contributions(outcomes.values)
    # A slow policy that trails by more than a standard error is dropped. The others play the usual fewest episodes.
    gaps = [scorer.estimate(row - losses[0], outcomes.clusters).times(scorer.sign) for row in losses]
    contenders = [policy for policy, gap in zip(contenders, gaps, strict=True) if gap.value <= gap.stderr]
    episodes = scorer.episodes(seed, "validation", scorer.fewest_episodes)
    best = (
        contenders[int(scorer.means(contenders, episodes, PRECISION).argmin())]
        if contenders[1:]
        else ranked[0]
    )
    return [best, *(policy for policy in (*ranked, *slow) if policy != best)]
