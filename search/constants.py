"""Fitting the constants of a formula or a baseline, and rounding them."""

from collections.abc import Callable, Sequence

from formulasmith.evaluate.core.policies import Family, Policy, free
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.printing import rounded
from formulasmith.grammar.grammar import Grammar
from formulasmith.search.optimisers import Optimiser
from formulasmith.search.racing import PRECISION

_FINALISTS = 12


def opened(formula: Formula, grammar: Grammar) -> Family:
    """The family in which the formula's tunable constants are parameters that start where they are."""
    nodes, parameters = list(formula.nodes), {}
    for place in grammar.free_places(formula):
        value = nodes[place]
        assert isinstance(value, float)
        nodes[place] = f"#{place}"
        parameters[f"#{place}"] = free(value)
    if formula.parameter:
        parameters["#parameter"] = free(formula.parameter)
    return Family(
        Formula(tuple(nodes)).with_parameter("#parameter" if formula.parameter else None), parameters
    )


def member_at(family: Family, point: Array, digits: int) -> Policy:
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
    """The best of each iteration, in order, and then the optimiser's last guess."""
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
    start, used = family.policy(), 0

    def episodes_for(policies: Sequence[Policy], seconds: float) -> int | None:
        if scorer.task.exact.covers(start) and scorer.exact_cost * len(policies) < 2 * seconds:
            return None
        return scorer.affordable(seconds, policies, PRECISION)

    def losses(policies: list[Policy], iteration: int) -> Array:
        nonlocal used
        progress(iteration / iterations)
        if optimiser.wants_fixed_losses:
            count = episodes_for([start], 0.8 * work / (iterations + 8))
        else:
            # Fresh episodes, so that none can be overfitted, and more of them as the candidates draw together.
            count = episodes_for(policies, 0.8 * work / iterations * (0.3 + 1.4 * iteration / iterations))
        episodes = scorer.episodes(seed, "train", count, used) if count else None
        used += 0 if optimiser.wants_fixed_losses else count or 0
        return scorer.means(policies, episodes, PRECISION)

    found = list(dict.fromkeys(optimise(family, optimiser, iterations, losses, digits)[::-1]))
    finalists = [start, *found[: _FINALISTS // 2], *found[_FINALISTS // 2 :: max(1, len(found) // 5)]]
    count = episodes_for(finalists, 0.2 * work)
    episodes = scorer.episodes(seed, "validation", count) if count else None
    return finalists[int(scorer.means(finalists, episodes, PRECISION).argmin())]


def affordable_iterations(family: Family, scorer: Scorer, optimiser: Optimiser, work: float) -> int:
    """Dear episodes buy fewer iterations, since fewer episodes in each would only fit the noise."""
    return int(
        work / (optimiser.points * scorer.fewest_episodes * scorer.task.cost(family.policy(), PRECISION))
    )


def default_work(family: Family, scorer: Scorer) -> float:
    """More for more constants and for dearer episodes."""
    count = len(family.tunable)
    return min(
        max(1 + count, 3000 * count**1.5 * scorer.task.cost(family.policy(), PRECISION)), 10 + 1.5 * count
    )
