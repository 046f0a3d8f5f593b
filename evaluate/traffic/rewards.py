"""A period's rewards: one draw for each variant, however many visitors it has."""

import math

import numpy as np

from formulasmith.evaluate.core import noise
from formulasmith.evaluate.traffic.layout import (
    AMOUNTS,
    BEST_MEAN,
    CHANCE,
    CLICKS,
    FIRST,
    FIRST_WEEKDAY,
    GAP,
    LOG_MISS,
    NOISE,
    ODDS,
    PERIODS,
    REVENUE,
    SALE_CHANCE,
    SECOND,
    THIRD,
    TREND,
    WEIGHT,
    Group,
    Tests,
    TrafficSetup,
    fact,
    get,
    put,
)
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, inline, separate
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    absolute,
    convert,
    flag_bits,
    floor,
    full,
    gather,
    load,
    multiply_add,
    negate,
    sqrt,
    store,
    where,
)
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp, moderate_exp, positive_log

DRAWS = 3
"""The random numbers per variant and period: a uniform one, its normal quantile, and for revenue another normal one."""
_FEW_EVENTS = 4
"""Below this expected count, a binomial draw is exact. From it on, the draw is approximated."""
_MANY_EVENTS = 10_000
"""From this expected count on, draws are not rounded to whole events.

Rounding no longer matters there, and single precision could not do it much further.
"""
_INVERSES = 1 / np.arange(1, 6 * _FEW_EVENTS + 1, dtype=np.float32)
_WEEK = np.sin(2 * math.pi * np.arange(7) / 7).astype(np.float32)
_WEEK /= _WEEK.max()


@separate()
def draw_numbers(tests: Tests, first: int, periods: int, rewards: int, numbers: Array, start: int) -> None:
    """Draw a group's common random numbers, which every policy then uses, into `numbers` from `start` on.

    Each period has one uniform vector for rounding shares to whole visitors, and then DRAWS vectors per variant.
    """
    keys, arms = (load(tests.keys, first), load(tests.keys, tests.keys.shape[1] + first)), len(tests.gaps)
    for period in range(periods):
        place = start + period * (DRAWS * arms + 1) * WIDTH
        store(numbers, place, noise.uniform(keys, period, 2 * arms))
        # There are several passes, because the processor overlaps short chains of operations and not one long one.
        own = range(place + WIDTH, place + (DRAWS * arms + 1) * WIDTH, DRAWS * WIDTH)
        for arm in range(arms):
            store(numbers, own.start + arm * own.step, noise.uniform(keys, period, arm))
        for i in own:
            store(numbers, i + WIDTH, noise.remoteness(load(numbers, i)))
        for i in own:
            store(numbers, i + WIDTH, noise.quantile_from(load(numbers, i), load(numbers, i + WIDTH)))
        for arm in range(arms if rewards == REVENUE else 0):
            w = noise.normal_quantile(noise.uniform(keys, period, arms + arm))
            store(numbers, own.start + arm * own.step + 2 * WIDTH, w)


@hot
def set_rates(tests: Tests, setup: TrafficSetup, group: Group, period: int) -> Lanes:
    """Fill GAP, CHANCE, LOG_MISS and ODDS for a period. Returns the factor that weekday and trend put on all means.

    CHANCE is the probability of a click or sale. LOG_MISS is ln(1 − p) and ODDS is p/(1 − p), for the rarer
    outcome.
    """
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
        rarer = at_most(chance, 1 - chance)
        put(group, LOG_MISS, arm, _log_of_one_plus(0 - rarer))
        put(group, ODDS, arm, rarer / (1 - rarer))
    return level


@inline
def _log_of_one_plus(x: Lanes) -> Lanes:
    return where(absolute(x) < 0.01, x * (1 - x * (1 / 2 - x * (1 / 3))), positive_log(1 + x))


@inline
def draw_noise(tests: Tests, rewards: int, group: Group, level: Lanes, numbers: Array, place: int) -> None:
    """Fill SECOND with each variant's total reward less its expectation, given its visitors in FIRST.

    WEIGHT and THIRD are used as scratch.
    """
    if rewards == AMOUNTS:
        for arm in range(group.arms):
            deviation = sqrt(get(group, FIRST, arm) * fact(tests, group, NOISE))
            put(group, SECOND, arm, deviation * _number(numbers, place, arm, 1))
        return
    # Each binomial draw inverts the distribution of the rarer outcome, so similar shares give similar counts.
    any_few = 0
    for arm in range(group.arms):
        n, p = get(group, FIRST, arm), at_most(get(group, CHANCE, arm), 1 - get(group, CHANCE, arm))
        put(group, THIRD, arm, n * p)
        put(group, SECOND, arm, _excess_of_many(n, p, _number(numbers, place, arm, 1)))
        any_few |= flag_bits(n * p < _FEW_EVENTS)
    for arm in range(group.arms if any_few else 0):
        few = get(group, THIRD, arm) < _FEW_EVENTS
        put(
            group,
            WEIGHT,
            arm,
            moderate_exp(where(few, get(group, FIRST, arm) * get(group, LOG_MISS, arm), 0)),
        )
    for arm in range(group.arms):
        excess = get(group, SECOND, arm)
        if any_few:
            events = _few_events(
                get(group, FIRST, arm),
                get(group, ODDS, arm),
                get(group, WEIGHT, arm),
                _number(numbers, place, arm, 0),
            )
            excess = where(get(group, THIRD, arm) < _FEW_EVENTS, events - get(group, THIRD, arm), excess)
        put(group, SECOND, arm, where(get(group, CHANCE, arm) > 0.5, negate(excess), excess))
    if rewards == REVENUE:
        _draw_amounts(tests, group, level, numbers, place)


@inline
def _number(numbers: Array, place: int, arm: int, which: int) -> Lanes:
    return load(numbers, place + (DRAWS * arm + 1 + which) * WIDTH)


@inline
def _excess_of_many(n: Lanes, p: Lanes, w: Lanes) -> Lanes:
    """A Binomial(n, p) draw less its mean, from the normal variate `w` by the Cornish–Fisher expansion.

    From an expected count of `_FEW_EVENTS` on, its distribution function errs by about 0.001.
    """
    expected, square, pq = n * p, w * w, p - p * p
    deviation = sqrt(at_least(n * pq, 1))
    third = w * multiply_add(multiply_add(pq, -2 / 72, -1 / 72), square, multiply_add(pq, 14 / 72, -2 / 72))
    second = multiply_add(p, -1 / 3, 1 / 6) * (square - 1)
    excess = multiply_add(deviation, w, second) + third / deviation
    whole = at_most(at_least(floor(expected + 0.5 + excess), 0), n)
    return where(expected < _MANY_EVENTS, whole - expected, excess)


@inline
def _few_events(n: Lanes, odds: Lanes, mass: Lanes, u: Lanes) -> Lanes:
    """An exact binomial draw, by inverting the distribution function at `u`. `mass` is the probability of no event."""
    rest, events, first_ratio = u - mass, full(0, n), (n + 1) * odds
    for count in range(0, len(_INVERSES), 4):
        for step in range(4):  # A branch after every step would mostly be mispredicted.
            events += where(rest > 0, 1, full(0, n))
            mass *= at_least(multiply_add(first_ratio, _INVERSES[count + step], negate(odds)), 0)
            rest -= mass
        if not flag_bits(rest > 0):
            break
    return at_most(events, n)


@separate()
def _draw_amounts(tests: Tests, group: Group, level: Lanes, numbers: Array, place: int) -> None:
    """Turn SECOND from sales into revenue, each less its expectation.

    The average sale is drawn as log-normal, with the right mean and variance.
    """
    for arm in range(group.arms):
        chance, excess = get(group, CHANCE, arm), get(group, SECOND, arm)
        sales = get(group, FIRST, arm) * chance + excess
        variance = _log_of_one_plus(fact(tests, group, NOISE) / at_least(sales, 1))
        x = sqrt(variance) * _number(numbers, place, arm, 2) - 0.5 * variance
        rise = where(absolute(x) < 0.01, x * (1 + x * (1 / 2 + x * (1 / 6))), bounded_exp(x) - 1)
        mean = fact(tests, group, BEST_MEAN) * level + get(group, GAP, arm)
        put(group, SECOND, arm, mean / chance * (excess + sales * rise))
