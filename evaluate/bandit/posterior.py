"""Beta and normal posteriors on SIMD lanes of doubles, and the variance-reduced estimate of regret that uses them."""

import math
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.bandit.layout import (
    BETA_POSTERIOR,
    FIELD_MEAN,
    FIELD_PRIOR_A,
    FIELD_PRIOR_B,
    FIELD_SCALE,
    NO_POSTERIOR,
    BanditSetup,
    Block,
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
"""The largest a + b of a Beta prior at which variance reduction is used.

An episode adds next to nothing to a heavier prior, whose tail would also take too long to compute.
"""
_MOST_CONTENDERS = 2.5
"""Variance reduction helps only while fewer arms than this are expected to beat the most-pulled arm."""


@hot
def _log_gamma(x: Lanes) -> tuple[Lanes, Lanes]:
    """A pair (u, v) with ln Γ(x) = u − ln v, from Stirling's series at x + 6. Callers can then share one logarithm."""
    z = x + 6
    inverse = 1 / z
    r = inverse * inverse
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680)))) * inverse
    rising = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5)
    return (z - 0.5) * positive_log(z) - z + 0.5 * math.log(2 * math.pi) + series, rising


@inline
def log_beta(a: Lanes, b: Lanes) -> Lanes:
    (of_a, below_a), (of_b, below_b), (of_sum, below_sum) = _log_gamma(a), _log_gamma(b), _log_gamma(a + b)
    return of_a + of_b - of_sum + positive_log(below_sum / below_a / below_b)


@hot
def beta_tail(a: Lanes, b: Lanes, log_norm: Lanes, x: Lanes) -> tuple[Lanes, Lanes]:
    """P(X > x) for X ~ Beta(a, b), and x(1 − x) times the density. `log_norm` is ln B(a, b). See DLMF 8.17.22."""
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
        # The next two terms are odd/step and even/step, and multiplying through by step saves dividing by it.
        middle = a + (2 * m + 1)
        step = (middle - 1) * middle * (middle + 1)
        odd, even = (a + m) * (a + b + m) * (middle + 1) * (0 - x), (m + 1) * (b - (m + 1)) * (middle - 1) * x
        above, below = value * step + odd * above_last, step + odd * below_last
        scale = 1 / (below + even)
        better = (above + even * value) * scale
        above_last, below_last = above * scale, below * scale
        settled = absolute(better - value) <= 1e-8 * better
        value = where(moving, better, value)
        moving &= opposite(settled) & (better > 0)
    part = front * value / a
    return where(mirrored, part, 1 - part), front


@inline
def _beta_excess(a: Lanes, b: Lanes, x: Lanes, setup: BanditSetup) -> tuple[Lanes, Lanes]:
    """E[X] and E[max(X − x, 0)] for a Beta variable that is truncated to the prior's support."""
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
def normal_tail_and_excess(mean: Lanes, deviation: Lanes, x: Lanes) -> tuple[Lanes, Lanes]:
    """P(X > x) and E[max(X − x, 0)] for a normal X."""
    z = (mean - x) / deviation
    tail = z
    for i in range(WIDTH):
        tail = where(lane_numbers() == i, 0.5 * math.erfc(-lane(z, i) / math.sqrt(2)), tail)
    return tail, deviation * (z * tail + bounded_exp(-0.5 * z * z) / math.sqrt(2 * math.pi))


class _Arm(NamedTuple):
    """What is known of one arm in each lane. `a` and `b` describe its prior."""

    pulls: Lanes
    n: Lanes
    total: Lanes
    mean: Lanes
    a: Lanes
    b: Lanes
    noise: Lanes


@hot
def _other_arm(
    counts: Array, arms: Array, block: Block, setup: BanditSetup, leader: Lanes, number: int, i: int
) -> _Arm:
    """The arm at position `number` in each lane, when that lane's `leader` is skipped."""
    before, here, there = leader > number, 3 * number * WIDTH, 3 * (number + 1) * WIDTH
    a, b = full(setup.prior_a, counts), full(setup.prior_b, counts)
    noise = b
    if len(arms) > 1:
        a = _either(arms, block, FIELD_PRIOR_A, before, number, i)
        b = _either(arms, block, FIELD_PRIOR_B, before, number, i)
        noise = _either(arms, block, FIELD_SCALE, before, number, i)
    return _Arm(
        where(before, load(counts, here), load(counts, there)),
        where(before, load(counts, here + WIDTH), load(counts, there + WIDTH)),
        where(before, load(counts, here + 2 * WIDTH), load(counts, there + 2 * WIDTH)),
        _either(arms, block, FIELD_MEAN, before, number, i),
        a,
        b,
        noise,
    )


@inline
def _either(arms: Array, block: Block, which: int, first: Lanes, arm: int, i: int) -> Lanes:
    return where(first, field(arms, block, which, arm, i), field(arms, block, which, arm + 1, i))


@inline
def _moments(arm: _Arm, posterior: int) -> tuple[Lanes, Lanes]:
    """The mean and standard deviation of the arm's posterior. A Beta one is not truncated to the prior's support."""
    if posterior == BETA_POSTERIOR:
        mean = (arm.a + arm.total) / (arm.a + arm.b + arm.n)
        return mean, sqrt(mean * (1 - mean) / (arm.a + arm.b + arm.n + 1))
    weight = arm.noise * arm.noise / (arm.b * arm.b)
    return (arm.total + weight * arm.a) / (arm.n + weight), arm.noise / sqrt(arm.n + weight)


@hot
def regret(counts: Array, arms: Array, block: Block, setup: BanditSetup, i: int) -> Lanes:
    """The regret of the group from episode `i`, variance-reduced where that helps.

    `counts` is flat, laid out as (arms, 3, WIDTH): each arm's pulls, rewards seen, and their total.

    Most of regret's variance comes from the rare episode in which the best arm is given up early. Where the prior
    is known, each unknown mean is replaced by its expectation given the episode's history, which keeps the expected
    value and spreads those rare losses over all episodes.

    That adds noise when several arms could beat the leader (the most-pulled arm), because their best mean then
    varies less than each does. Such an episode keeps its plain regret. The choice rests only on what both estimates
    take as known, so the expected value stays the same.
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
    for number in range(block.arms - 1):
        arm = _other_arm(counts, arms, block, setup, leader, number, i)
        if setup.posterior == BETA_POSTERIOR:
            contenders = where(arm.a + arm.b > _HEAVIEST_PRIOR, np.inf, contenders)
        if block.arms - 1 > _MOST_CONTENDERS:
            mean, deviation = _moments(arm, setup.posterior)
            # A logistic curve stands in for the chance that the arm beats the leader.
            contenders += 1 / (
                1 + bounded_exp(at_most(at_least(1.7 * (leader_mean - mean) / deviation, -50), 50))
            )
    reduced = contenders < _MOST_CONTENDERS
    if not flag_bits(reduced):
        return plain
    # The best mean is the leader's, plus each other arm's excess over the best of those before it.
    best, lost = leader_mean, full(0, np.float64)
    for number in range(block.arms - 1):
        arm = _other_arm(counts, arms, block, setup, leader, number, i)
        if setup.posterior == BETA_POSTERIOR:
            wins, losses = arm.a + arm.total, arm.b + (arm.n - arm.total)
            mean, excess = _beta_excess(wins, losses, where(reduced, best, 1), setup)
        else:
            mean, deviation = _moments(arm, setup.posterior)
            excess = normal_tail_and_excess(mean, deviation, best)[1]
        lost += horizon * excess + arm.pulls * (leader_mean - mean)
        best = at_least(arm.mean, best)
    return where(reduced, lost, plain)
