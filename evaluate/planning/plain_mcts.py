"""Monte Carlo tree search, written plainly. Read this first: `mcts` is a fast form of it."""

import random
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from formulasmith.evaluate.planning.plain_best_first import Step


def plan(
    index: Callable[..., float],
    step: Step,
    actions: Sequence[Any],
    root: Any,
    discount: float,
    budget: int,
    rollout: int,
    rng: random.Random,
) -> Any:
    """The most visited action after `budget` simulations. `index` is a function of the variables by name."""
    # A node is the path of action numbers that leads to it, and holds the returns that passed through it.
    returns: dict[tuple[int, ...], list[float]] = defaultdict(list)

    def rank(child: tuple[int, ...]) -> tuple[bool, float, float]:
        """Untried children come first, and ties are broken at random."""
        if not (seen := returns[child]):
            return True, 0.0, rng.random()
        mean, std, parent_visits = statistics.fmean(seen), statistics.pstdev(seen), len(returns[child[:-1]])
        return False, index(mean=mean, std=std, n=len(seen), t=parent_visits, depth=len(child)), rng.random()

    def random_return(state: Any, steps: int) -> float:
        if not steps:
            return 0.0
        state, reward, done = step(state, rng.choice(actions))
        return reward + (0.0 if done else discount * random_return(state, steps - 1))

    def simulate(node: tuple[int, ...], state: Any) -> float:
        child = max(((*node, number) for number in range(len(actions))), key=rank)
        state, value, done = step(state, actions[child[-1]])
        if not done:
            value += discount * (simulate(child, state) if returns[child] else random_return(state, rollout))
        returns[child].append(value)
        return value

    for _ in range(budget):
        returns[()].append(simulate((), root))
    return actions[max(range(len(actions)), key=lambda number: (len(returns[number,]), rng.random()))]
