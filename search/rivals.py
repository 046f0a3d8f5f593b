"""The baselines that a formula is compared with: tuned, and ranked on validation episodes."""

import numpy as np

from formulasmith.evaluate.policies import Policy
from formulasmith.evaluate.scorer import Scorer
from formulasmith.search.constants import fit
from formulasmith.search.optimisers import Cma
from formulasmith.search.racing import PRECISION

_ITERATIONS = 10


def ranked_rivals(scorer: Scorer, seed: int, work: float, tuned: bool = True) -> list[Policy]:
    """Best first, for about `work` seconds of simulation."""
    families = [scorer.task.baselines[name] for name in scorer.task.rivals]
    each = 0.75 * work / max(sum(bool(family.tunable) for family in families), 1)
    policies = []
    for family in families:
        policy = family.policy()
        # A dear baseline gets fewer iterations, since fewer episodes would only fit the noise.
        one_iteration = (
            max(8, len(family.tunable)) * 2 * scorer.fewest_episodes * scorer.cost(policy, PRECISION)
        )
        iterations = min(_ITERATIONS + len(family.tunable) ** 2, int(2 * each / one_iteration))
        if tuned and family.tunable and iterations:
            policy = fit(family, scorer, Cma(len(family.tunable), seed, 1.2), seed, each, iterations)
        policies.append(policy)
    # All of them play a little, and then the three best play more.
    for count in (len(policies), 3):
        episodes = scorer.episodes(
            seed, "validation", scorer.affordable(work / 8, policies[:count], PRECISION)
        )
        order = np.argsort(scorer.means(policies[:count], episodes, PRECISION), kind="stable")
        policies[:count] = [policies[place] for place in order]
    return policies
