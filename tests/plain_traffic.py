"""The protocol of traffic weights, written plainly. The compiled simulator is held to it."""

import numpy as np


def clicks(rng, visitors, rate):
    return visitors, rng.binomial(visitors, rate)


def play(
    weights,
    means,
    rng,
    periods,
    visitors,
    reward=clicks,
    delay=0,
    at_once=False,
    joining=0,
    level=lambda period: 1,
):
    """The regret during the test, and the counts once every conversion has arrived."""
    means, regret = np.array(means), 0.0
    days = np.zeros((periods, len(means), len(reward(rng, 0, means[0]))))
    for period in range(periods):
        present = len(means) - (period < joining)
        counts = days[: max(period - delay, 0), :present].sum(axis=0)
        if at_once:
            counts[:, 0] = days[:period, :present, 0].sum(axis=0)
        shares = list(weights(dict(enumerate(counts.tolist())), period).values())
        now = means[:present] * level(period)
        regret += visitors * np.dot(shares, now.max() - now)
        for variant, shown in enumerate(rng.multinomial(visitors, shares)):
            days[period, variant] = reward(rng, shown, now[variant])
    return regret, dict(enumerate(days.sum(axis=0).tolist()))
