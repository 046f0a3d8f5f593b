"""One A/B test with traffic weights, written plainly. Read this first: `simulator` is a fast form of it.

The test suite plays exported policies here, and checks the fast simulator's scores against the result.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

Counts = dict[int, list[float]]
"""For each variant: its visitors, its total reward and, for amounts, their sum of squares."""


def clicks(rng: np.random.Generator, visitors: int, rate: float) -> tuple[float, ...]:
    return visitors, rng.binomial(visitors, rate)


def play(
    weights: Callable[[Counts, int], Mapping[int, float]],
    means: Sequence[float],
    rng: np.random.Generator,
    periods: int,
    visitors: int,
    reward: Callable[[np.random.Generator, int, float], tuple[float, ...]] = clicks,
    delay: int = 0,
    at_once: bool = False,
    joining: int = 0,
    level: Callable[[int], float] = lambda period: 1,
) -> tuple[float, Counts]:
    """The regret during the test, and the counts once every conversion has arrived.

    `weights(counts, period)` gives the shares. The last variant is added in period `joining`, and `level` is the
    factor on all means in a period. With `at_once`, visitors are counted before their delayed conversions.
    """
    regret = 0.0
    by_period = np.zeros((periods, len(means), len(reward(rng, 0, means[0]))))
    for period in range(periods):
        present = len(means) - (period < joining)
        known = by_period[: max(period - delay, 0), :present].sum(axis=0)
        if at_once:
            known[:, 0] = by_period[:period, :present, 0].sum(axis=0)
        shares = list(weights(dict(enumerate(known.tolist())), period).values())

        means_now = np.array(means[:present]) * level(period)
        regret += visitors * float(np.dot(shares, means_now.max() - means_now))
        for variant, shown in enumerate(rng.multinomial(visitors, shares)):
            by_period[period, variant] = reward(rng, shown, means_now[variant])
    return regret, dict(enumerate(by_period.sum(axis=0).tolist()))
