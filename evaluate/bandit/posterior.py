"""Beta posteriors on lanes of doubles, and the estimate of regret that they make less noisy."""

import math

import numpy as np

from formulasmith.evaluate.bandit.layout import (
    BETA_POSTERIOR,
    FIELD_MEAN,
    FIELD_PRIOR_A,
    FIELD_PRIOR_B,
    FIELD_SCALE,
    NO_POSTERIOR,
    Block,
    Setup,
    field,
)
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, inline
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    absolute,
    flag_bits,
    full,
    lane,
    lane_numbers,
    load,
    opposite,
    sqrt,
    where,
)
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp, positive_log

_ALMOST_ONE = 1 - 1e-15
_HEAVIEST_PRIOR = 1e7
"""In pulls. An episode learns nothing beside a heavier one, and its Beta tail would take too long."""
_MOST_CONTENDERS = 2.5
"""The expected number of arms that beat the leader, up to which the reduced estimate is the less noisy."""


@hot
def _log_gamma(x: Lanes) -> Lanes:
    """Stirling's series, six places up."""
    z = x + 6
    r = 1 / (z * z)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680)))) / z
    rising = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5)
    return (z - 0.5) * positive_log(z) - z + 0.5 * math.log(2 * math.pi) + series - positive_log(rising)


@inline
def log_beta(a: Lanes, b: Lanes) -> Lanes:
    return _log_gamma(a) + _log_gamma(b) - _log_gamma(a + b)


@hot
def beta_tail(a: Lanes, b: Lanes, log_norm: Lanes, x: Lanes) -> tuple[Lanes, Lanes]:
    """P(X > x) for X ~ Beta(a, b), and x(1 − x) times the density. DLMF 8.17.22."""
    x = at_most(at_least(x, 1e-300), _ALMOST_ONE)
    front = bounded_exp(a * positive_log(x) + b * positive_log(1 - x) - log_norm)
    mirrored = x * (a + b + 2) > a + 1
    a, b, x = where(mirrored, b, a), where(mirrored, a, b), where(mirrored, 1 - x, x)
    # Each lane stops by itself, so that its result does not depend on its neighbours.
    above_last, below_last, value = full(0, x), full(1, x), full(1, x)
    moving = front > 0
    for m in range(100_000):
        if not flag_bits(moving):
            break
        odd = 0 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + (2 * m + 1)))
        even = (m + 1) * (b - (m + 1)) * x / ((a + (2 * m + 1)) * (a + (2 * m + 2)))
        above, below = value + odd * above_last, 1 + odd * below_last
        scale = 1 / (below + even)
        better = (above + even * value) * scale
        above_last, below_last = above * scale, below * scale
        settled = absolute(better - value) <= 1e-10 * better
        value = where(moving, better, value)
        moving &= opposite(settled) & (better > 0)
    part = front * value / a
    return where(mirrored, part, 1 - part), front


@inline
def _beta_excess(a: Lanes, b: Lanes, x: Lanes, setup: Setup) -> tuple[Lanes, Lanes]:
    """E[X] and E[max(X − x, 0)] for a Beta variable that is cut to the prior's support."""
    log_norm, mean = log_beta(a, b), a / (a + b)
    tail, front = beta_tail(a, b, log_norm, x)
    if setup.support_low > 0 or setup.support_high < 1:
        low_tail, low_front = beta_tail(a, b, log_norm, full(setup.support_low, x))
        high_tail, high_front = beta_tail(a, b, log_norm, full(setup.support_high, x))
        mass, tail, front = low_tail - high_tail, tail - high_tail, front - high_front
        return mean + (low_front - high_front) / ((a + b) * mass), (
            (mean - x) * tail + front / (a + b)
        ) / mass
    return mean, (mean - x) * tail + front / (a + b)


@inline
def _normal_excess(mean: Lanes, deviation: Lanes, x: Lanes) -> Lanes:
    z = (mean - x) / deviation
    tail = z
    for i in range(WIDTH):
        tail = where(lane_numbers() == i, 0.5 * math.erfc(-lane(z, i) / math.sqrt(2)), tail)
    return deviation * (z * tail + bounded_exp(-0.5 * z * z) / math.sqrt(2 * math.pi))


@inline
def _moments(counts: Array, arms: Array, block: Block, setup: Setup, k: int, i: int) -> tuple[Lanes, Lanes]:
    """The mean and deviation of arm k's posterior. A Beta one is not cut to the prior's support."""
    n, total = load(counts, (3 * k + 1) * WIDTH), load(counts, (3 * k + 2) * WIDTH)
    a, b = field(arms, block, FIELD_PRIOR_A, k, i), field(arms, block, FIELD_PRIOR_B, k, i)
    if setup.posterior == BETA_POSTERIOR:
        mean = (a + total) / (a + b + n)
        return mean, sqrt(mean * (1 - mean) / (a + b + n + 1))
    noise = field(arms, block, FIELD_SCALE, k, i)
    weight = noise * noise / (b * b)
    return (total + weight * a) / (n + weight), noise / sqrt(n + weight)


@hot
def regret(counts: Array, arms: Array, block: Block, setup: Setup, i: int) -> Lanes:
    """The regret of the lanes from `i`. `counts[k]` holds arm k's pulls, rewards seen and their total.

    Most of regret's variance comes from the rare episode in which the best arm is given up early. Where
    the prior is known, each unknown mean is replaced by its expectation given the episode's history,
    which keeps the expected value and spreads those rare losses over all episodes.

    That adds noise when several arms could beat the most-pulled one, because their best mean then varies
    less than each does. Such an episode keeps its plain regret. The choice rests only on what both
    estimates take as known, so the expected value stays the same.
    """
    horizon, most, best = full(0, np.float64), full(-1, np.float64), field(arms, block, FIELD_MEAN, 0, i)
    leader, leader_mean = full(0, np.int32), best
    for k in range(block.arms):
        pulls, mean = load(counts, 3 * k * WIDTH), field(arms, block, FIELD_MEAN, k, i)
        leader, leader_mean = where(pulls > most, k, leader), where(pulls > most, mean, leader_mean)
        horizon, most, best = horizon + pulls, at_least(pulls, most), at_least(mean, best)
    plain = full(0, np.float64)
    for k in range(block.arms):
        plain += load(counts, 3 * k * WIDTH) * (best - field(arms, block, FIELD_MEAN, k, i))
    if setup.posterior == NO_POSTERIOR:
        return plain
    contenders = full(0, np.float64)
    for k in range(block.arms if setup.posterior == BETA_POSTERIOR else 0):
        weight = field(arms, block, FIELD_PRIOR_A, k, i) + field(arms, block, FIELD_PRIOR_B, k, i)
        contenders = where(weight > _HEAVIEST_PRIOR, np.inf, contenders)
    for k in range(block.arms if block.arms > 2 else 0):
        mean, deviation = _moments(counts, arms, block, setup, k, i)
        # A logistic curve stands in for the chance that the arm beats the leader.
        behind = at_most(at_least(1.7 * (leader_mean - mean) / deviation, -50), 50)
        contenders += where(leader == k, 0, 1 / (1 + bounded_exp(behind)))
    if not flag_bits(contenders < _MOST_CONTENDERS):
        return plain
    # The best mean is the leader's, plus each other arm's excess over the best of those before it.
    best, lost = leader_mean, full(0, np.float64)
    for k in range(block.arms):
        if setup.posterior == BETA_POSTERIOR:
            n, total = load(counts, (3 * k + 1) * WIDTH), load(counts, (3 * k + 2) * WIDTH)
            a, b = field(arms, block, FIELD_PRIOR_A, k, i), field(arms, block, FIELD_PRIOR_B, k, i)
            mean, excess = _beta_excess(
                a + total,
                b + (n - total),
                where((leader == k) | (contenders >= _MOST_CONTENDERS), 1, best),
                setup,
            )
        else:
            mean, deviation = _moments(counts, arms, block, setup, k, i)
            excess = _normal_excess(mean, deviation, best)
        lost += where(leader == k, 0, horizon * excess + load(counts, 3 * k * WIDTH) * (leader_mean - mean))
        best = at_least(field(arms, block, FIELD_MEAN, k, i), best)
    return where(contenders < _MOST_CONTENDERS, lost, plain)
