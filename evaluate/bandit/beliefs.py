"""An arm's posterior, as the Bayesian baselines see it.

`settings` holds the prior: (a, b, 0) for a Beta one, or (centre, weight, noise) for a normal one.
"""

import numpy as np

from formulasmith.evaluate.bandit.layout import TOTAL, Block, N, place_of
from formulasmith.evaluate.bandit.posterior import beta_tail, log_beta, normal_tail_and_excess
from formulasmith.evaluate.core import noise
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, inline
from formulasmith.formulas.simd import Lanes, convert, load, sqrt

# Rewards use the random streams below this one, one per arm. The baselines' own draws use it and those above.
EXPLORE_STREAM = 1 << 20


@inline
def stream_of(arm: int) -> int:
    """The first of the random streams that a baseline uses for this arm."""
    return EXPLORE_STREAM + 1 + 2 * noise.GAMMA_STREAMS * arm


@inline
def is_beta(settings: Array) -> bool:
    return bool(settings[2] == 0)


@inline
def counts(memory: Array, block: Block, arm: int, i: int) -> tuple[Lanes, Lanes]:
    """The number and the sum of an arm's rewards, in double precision."""
    place = place_of(block, arm, i)
    n, total = load(memory, N * block.stride + place), load(memory, TOTAL * block.stride + place)
    return convert(n, np.float64), convert(total, np.float64)


@inline
def moments(settings: Array, n: Lanes, total: Lanes) -> tuple[Lanes, Lanes]:
    """The posterior's mean and standard deviation."""
    if is_beta(settings):
        mean = (total + settings[0]) / (n + (settings[0] + settings[1]))
        return mean, sqrt(mean * (1 - mean) / (n + (settings[0] + settings[1] + 1)))
    return (total + settings[0] * settings[1]) / (n + settings[1]), settings[2] / sqrt(n + settings[1])


@hot
def tail_and_excess(settings: Array, n: Lanes, total: Lanes, x: Lanes) -> tuple[Lanes, Lanes]:
    """P(θ > x) and E[max(θ − x, 0)], under the posterior of the arm's true mean θ."""
    mean, deviation = moments(settings, n, total)
    if not is_beta(settings):
        return normal_tail_and_excess(mean, deviation, x)
    a, b = total + settings[0], n - total + settings[1]
    tail, front = beta_tail(a, b, log_beta(a, b), x)
    return tail, (mean - x) * tail + front / (a + b)


@inline
def drawn(settings: Array, n: Lanes, total: Lanes, keys: noise.Keys, counter: int, arm: int) -> Lanes:
    """A draw from the posterior. A Beta draw is returned as log-odds, which preserves the arms' order."""
    if is_beta(settings):
        wins, losses = convert(total + settings[0], np.float32), convert(n - total + settings[1], np.float32)
        return convert(noise.beta_log_odds(wins, losses, keys, counter, stream_of(arm)), n)
    mean, deviation = moments(settings, n, total)
    return mean - deviation * convert(noise.normal_quantile(noise.uniform(keys, counter, stream_of(arm))), n)
