"""A period's rewards: one draw for each variant, however many visitors it has."""

import math

import numpy as np

from formulasmith.evaluate.core import noise
from formulasmith.evaluate.traffic.layout import (
    AMOUNTS,
    BEST_MEAN,
    CHANCE,
    CLICKS,
    FIRST_WEEKDAY,
    GAP,
    LOG_MISS,
    NOISE,
    PERIODS,
    REVENUE,
    SALE_CHANCE,
    TREND,
    Group,
    Setup,
    Tests,
    fact,
    get,
    put,
)
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, inline
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    absolute,
    convert,
    every,
    flag_bits,
    floor,
    full,
    gather,
    load,
    multiply_add,
    sqrt,
    store,
    where,
)
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp, moderate_exp, positive_log

DRAWS = 3
"""For each variant and period: a uniform number, its normal quantile, and for revenue another normal number."""
_FEW_EVENTS = 4
_MANY_EVENTS = 10_000
"""Rounding to whole events no longer matters, and single precision could not do it much further."""
_WEEK = np.sin(2 * math.pi * np.arange(7) / 7).astype(np.float32)
_WEEK /= _WEEK.max()


@hot
def draw_numbers(tests: Tests, first: int, periods: int, rewards: int, numbers: Array, start: int) -> None:
    """A group's random numbers, which every policy then meets. Each period's first lanes round its visitors."""
    keys, arms = (load(tests.keys, first), load(tests.keys, tests.keys.shape[1] + first)), len(tests.gaps)
    for period in range(periods):
        place = start + period * (DRAWS * arms + 1) * WIDTH
        store(numbers, place, noise.uniform(keys, period, 2 * arms))
        for arm in range(arms):
            u, own = noise.uniform(keys, period, arm), place + (DRAWS * arm + 1) * WIDTH
            store(numbers, own, u)
            store(numbers, own + WIDTH, noise.normal_quantile(u))
            if rewards == REVENUE:
                store(
                    numbers, own + 2 * WIDTH, noise.normal_quantile(noise.uniform(keys, period, arms + arm))
                )


@hot
def set_rates(tests: Tests, setup: Setup, group: Group, period: int) -> Lanes:
    """Returns the factor by which the weekday and the trend have moved all means."""
    best = fact(tests, group, BEST_MEAN)
    level = 1 + fact(tests, group, TREND) * period / at_least(fact(tests, group, PERIODS) - 1, period + 1e-9)
    day = fact(tests, group, FIRST_WEEKDAY) + period % 7
    level *= 1 + setup.weekday * gather(_WEEK, 0, convert(where(day < 7, day, day - 7), np.int32))
    if setup.rewards != AMOUNTS:
        level = at_most(level, 1 / (best if setup.rewards == CLICKS else fact(tests, group, SALE_CHANCE)))
    for arm in range(len(tests.gaps)):
        gap = load(tests.gaps, arm * tests.gaps.shape[1] + group.first)
        put(group, GAP, arm, gap * level)
        chance = (best + gap if setup.rewards == CLICKS else fact(tests, group, SALE_CHANCE)) * level
        chance = at_most(at_least(chance, 0), 1)
        put(group, CHANCE, arm, chance)
        put(group, LOG_MISS, arm, _log_of_one_plus(0 - at_most(chance, 1 - chance)))
    return level


@inline
def _log_of_one_plus(x: Lanes) -> Lanes:
    return where(absolute(x) < 0.01, x * (1 - x * (1 / 2 - x * (1 / 3))), positive_log(1 + x))


@inline
def binomial_excess(n: Lanes, chance: Lanes, log_miss: Lanes, u: Lanes, w: Lanes) -> Lanes:
    """A binomial draw less its mean, by inverting the distribution at `u`, whose normal quantile is `w`.

    `log_miss` is the logarithm of the likelier outcome's chance. A few expected events are counted exactly.
    More are drawn from the Cornish–Fisher expansion, which is then within 0.001 of the distribution function.
    """
    p = at_most(chance, 1 - chance)
    q, expected = 1 - p, n * p
    few, excess = expected < _FEW_EVENTS, full(0, n)
    if not every(few):
        deviation, square, pq = sqrt(at_least(expected * q, 1)), w * w, p * q
        third = (
            w * multiply_add(multiply_add(pq, -2, -1), square, multiply_add(pq, 14, -2)) / (72 * deviation)
        )
        excess = multiply_add(deviation, w, multiply_add((q - p) * (1 / 6), square - 1, third))
        whole = at_most(at_least(floor(expected + excess + 0.5), 0), n)
        excess = where(expected < _MANY_EVENTS, whole - expected, excess)
    if flag_bits(few):
        mass, odds, events = moderate_exp(where(few, n * log_miss, 0)), p / q, full(0, n)
        rest = u - mass
        for count in range(1, 6 * _FEW_EVENTS):
            beyond = rest > 0
            if not flag_bits(beyond):
                break
            events = where(beyond, events + 1, events)
            mass *= (n - (count - 1)) * (odds * (np.float32(1) / np.float32(count)))
            rest -= where(beyond, mass, 0)
            mass = where(beyond, mass, 0)
        excess = where(few, at_most(events, n) - expected, excess)
    return where(chance > 0.5, 0 - excess, excess)


@inline
def reward_noise(
    tests: Tests, rewards: int, group: Group, arm: int, n: Lanes, level: Lanes, numbers: Array, place: int
) -> Lanes:
    """The total reward of a variant's `n` visitors, less its mean."""
    w = load(numbers, place + WIDTH)
    if rewards == AMOUNTS:
        return sqrt(n * fact(tests, group, NOISE)) * w
    chance = get(group, CHANCE, arm)
    excess = binomial_excess(n, chance, get(group, LOG_MISS, arm), load(numbers, place), w)
    if rewards == CLICKS:
        return excess
    # The sales' average is log-normal, with the right mean and variance (Fenton and Wilkinson).
    sales = n * chance + excess
    variance = _log_of_one_plus(fact(tests, group, NOISE) / at_least(sales, 1))
    x = sqrt(variance) * load(numbers, place + 2 * WIDTH) - 0.5 * variance
    rise = where(absolute(x) < 0.01, x * (1 + x * (1 / 2 + x * (1 / 6))), bounded_exp(x) - 1)
    mean = fact(tests, group, BEST_MEAN) * level + get(group, GAP, arm)
    return mean / chance * (excess + sales * rise)
