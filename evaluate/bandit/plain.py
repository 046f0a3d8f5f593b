"""One bandit episode, written plainly. Read this first: `simulator` is a fast form of it, and is tested against it."""

import math
import random
from collections.abc import Callable, Sequence


def bernoulli(rng: random.Random, mean: float) -> float:
    return float(rng.random() < mean)


def regret(
    index: Callable[..., float],
    means: Sequence[float],
    horizon: int,
    rng: random.Random,
    reward: Callable[[random.Random, float], float] = bernoulli,
    opening: bool = True,
    batch: int = 1,
    delay: int = 0,
) -> float:
    """The regret of always pulling the arm on which `index`, a function of the variables by name, is largest."""
    arms = len(means)
    counted: list[list[float]] = [[] for _ in range(arms)]
    waiting: list[tuple[int, float]] = []
    lost = 0.0

    def value(arm: int, t: int) -> float:
        rewards = counted[arm]
        n, total = len(rewards), sum(rewards)
        mean = total / max(n, 1)
        std = math.sqrt(sum((r - mean) ** 2 for r in rewards) / max(n, 1))
        pending = sum(pulled == arm for pulled, _ in waiting)
        return index(mean=mean, std=std, n=n, total=total, pending=pending, t=t, left=horizon - t, arms=arms)

    for t in range(horizon):
        if opening and not all(counted):
            arm = t % arms
        else:
            # NaN never beats a number, and ties are broken at random.
            values = [value(arm, t) for arm in range(arms)]
            highest = max((x for x in values if not math.isnan(x)), default=None)
            arm = rng.choice([arm for arm in range(arms) if highest is None or values[arm] == highest])
        lost += max(means) - means[arm]
        waiting.append((arm, reward(rng, means[arm])))

        # At the end of a batch, all rewards but those of the last `delay` pulls become known.
        while (t + 1) % batch == 0 and len(waiting) > delay:
            pulled, paid = waiting.pop(0)
            counted[pulled].append(paid)
    return lost
