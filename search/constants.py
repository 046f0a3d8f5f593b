"""Fitting the constants of a formula or a baseline, and rounding them."""

from collections.abc import Callable, Sequence

import numpy as np

from formulasmith.evaluate.core.policies import Family, Policy
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.printing import rounded
from formulasmith.search.optimisers import Optimiser
from formulasmith.search.racing import PRECISION

_FINALISTS = 12
_ROUGH_STEPS = (-1.5, -3, -0.75, 0.75, -2.25, -4, 1.5)
"""Offsets for all constants at once, in an optimiser's coordinates.

Most are negative, because textbook values tend to explore too much.
"""


def member_at(family: Family, point: Array, digits: int) -> Policy:
    """The family's policy at a point in an optimiser's coordinates, with its constants rounded to `digits`."""
    values = zip(family.tunable.items(), point.tolist(), strict=True)
    return family.policy(
        {name: rounded(parameter.at(position), digits) for (name, parameter), position in values}
    )


def optimise(
    family: Family,
    optimiser: Optimiser,
    iterations: int,
    losses: Callable[[list[Policy], int], Array],
    digits: int = 3,
) -> list[Policy]:
    """Run the optimiser, and return the best policy of each iteration followed by the optimiser's final guess."""
    found = []
    for iteration in range(iterations):
        points = optimiser.ask()
        policies = [member_at(family, point, digits) for point in points]
        values = losses(policies, iteration)
        optimiser.tell(points, values)
        found.append(policies[int(values.argmin())])
    return [*found, member_at(family, optimiser.centre, digits)]


def fit(
    family: Family,
    scorer: Scorer,
    optimiser: Optimiser,
    seed: int,
    work: float,
    iterations: int | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Policy:
    """Tune on training episodes for about `work` seconds of simulation, then choose on validation ones."""
    iterations = iterations or optimiser.iterations
    digits = 3 if len(family.tunable) < 10 else 5
    start, used, searching = family.policy(), 0, 0.8 if scorer.task.batching.noise is None else 0.5

    def episodes_for(policies: Sequence[Policy], seconds: float) -> int | None:
        """How many episodes the policies can play in that much work, or None if exact scores are affordable."""
        if scorer.task.exact.covers(start) and scorer.exact_cost * len(policies) < 2 * seconds:
            return None
        return scorer.affordable(seconds, policies, PRECISION)

    def losses(policies: list[Policy], iteration: int) -> Array:
        nonlocal used
        progress(iteration / iterations)
        if optimiser.wants_fixed_losses:
            count = episodes_for([start], searching * work / (iterations + 8))
        else:
            # Each iteration has fresh episodes, to prevent overfitting, and more of them as the candidates converge.
            count = episodes_for(
                policies, searching * work / iterations * (0.3 + 1.4 * iteration / iterations)
            )
        episodes = scorer.episodes(seed, "train", count, used) if count else None
        used += 0 if optimiser.wants_fixed_losses else count or 0
        return scorer.means(policies, episodes, PRECISION)

    found = list(dict.fromkeys(optimise(family, optimiser, iterations, losses, digits)[::-1]))
    finalists = [start, *found[: _FINALISTS // 2], *found[_FINALISTS // 2 :: max(1, len(found) // 5)]]
    if episodes_for(finalists, 0.2 * work) is None:
        return finalists[int(scorer.means(finalists, None, PRECISION).argmin())]
    if scorer.task.batching.noise is None:
        return _best_by_halving(finalists, scorer, seed, 0.2 * work, rounds=1)
    # With noisy scores an optimiser ends only near the optimum, so its neighbours join a longer comparison.
    steps = np.vstack([size * np.eye(len(family.tunable)) for size in (-0.2, -0.1, 0.1, 0.2)])
    finalists += [member_at(family, optimiser.centre + step, digits) for step in steps[:_FINALISTS]]
    return _best_by_halving(list(dict.fromkeys(finalists)), scorer, seed, (1 - searching) * work, rounds=3)


def rough_members(family: Family, count: int) -> list[Policy]:
    """Up to `count` policies: the family's default, then some with all their constants much smaller or larger."""
    points = (np.full(len(family.tunable), step) for step in _ROUGH_STEPS[: max(count - 1, 0)])
    return [family.policy(), *(member_at(family, point, 2) for point in points)]


def fit_roughly(family: Family, scorer: Scorer, seed: int, work: float) -> Policy:
    """The best of as many `rough_members` as `work` pays for. It serves when an optimiser would be too expensive."""
    count = int(work / (scorer.fewest_episodes * scorer.task.cost(family.policy(), PRECISION)))
    policies = rough_members(family, max(count, 1))
    return _best_by_halving(policies, scorer, seed, work, rounds=1) if policies[1:] else policies[0]


def _best_by_halving(policies: list[Policy], scorer: Scorer, seed: int, work: float, rounds: int) -> Policy:
    """The best policy by successive halving: each round spends equal work on new validation episodes and keeps 40%."""
    totals, used = np.zeros(len(policies)), 0
    for _ in range(rounds):
        count = scorer.affordable(work / rounds, policies, PRECISION)
        totals, used = (
            totals
            + count * scorer.means(policies, scorer.episodes(seed, "validation", count, used), PRECISION),
            used + count,
        )
        kept = np.argsort(totals, kind="stable")[: max(2, len(policies) * 2 // 5)]
        policies, totals = [policies[place] for place in kept], totals[kept]
    return policies[0]


def affordable_iterations(family: Family, scorer: Scorer, optimiser: Optimiser, work: float) -> int:
    """How many iterations `work` pays for if each point plays the fewest episodes. Fewer would only fit the noise."""
    return int(
        work / (optimiser.points * scorer.fewest_episodes * scorer.task.cost(family.policy(), PRECISION))
    )


def default_work(family: Family, scorer: Scorer) -> float:
    """The default budget for tuning a family. It grows with the number of constants and the cost of an episode."""
    count = len(family.tunable)
    return min(
        max(1 + count, 3000 * count**1.5 * scorer.task.cost(family.policy(), PRECISION)), 10 + 1.5 * count
    )
