"""How each policy weighs the variants. `export_rules.py` is the plain form of this file."""

import math

import numpy as np

from formulasmith.evaluate.traffic.export_estimates import CELLS, CLEAR, FAR_BEHIND, LEAST_CHANCE, REACH
from formulasmith.evaluate.traffic.layout import (
    BEST_MEAN,
    CLICKS,
    COUNTED,
    ESTIMATE,
    FIRST,
    IS_NEW,
    LEAD,
    PLANNED,
    SECOND,
    SPREAD,
    THIRD,
    TOTAL,
    WEIGHT,
    Group,
    Tests,
    TrafficSetup,
    fact,
    get,
    put,
)
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import inline, separate
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    absolute,
    convert,
    floor,
    full,
    load,
    multiply_add,
    sqrt,
    where,
)
from formulasmith.formulas.vector_math import at_least, at_most, moderate_exp

RULES = (
    "greedy",
    "thompson",
    "top_two",
    "exploration_sampling",
    "inverse_gap",
    "sequential_halving",
    "all_to_leader",
)
FORMULA, _THOMPSON, _TOP_TWO, _EXPLORATION, _INVERSE_GAP, _HALVING, _LEADER = range(len(RULES))
NEED_CHANCES = RULES[_THOMPSON : _EXPLORATION + 1]
# These are the coefficients of Abramowitz and Stegun, 26.2.19, from the highest power down.
_TAIL = (5.383e-6, 4.88906e-5, 3.80036e-5, 0.0032776263, 0.0211410061, 0.049867347, 1.0)


@inline
def softmax(group: Group, memory: Array, start: int) -> None:
    """Fill WEIGHT with the unnormalised softmax of the formula's values, which are at `start`.

    NaN counts as minus infinity, and a variant that leads by over CLEAR standard errors counts as the largest
    value.
    """
    top = full(-np.inf, memory)
    for arm in range(group.arms):
        top = at_least(where(get(group, IS_NEW, arm) > 0, top, load(memory, start + arm * WIDTH)), top)
    for arm in range(group.arms):
        value = at_least(load(memory, start + arm * WIDTH), -np.inf)
        behind = convert(where(value < top, value - top, 0), group.table)
        behind = where(get(group, LEAD, arm) > CLEAR, 0, at_least(behind, -60))
        put(group, WEIGHT, arm, moderate_exp(behind))


@separate()
def weigh(
    rule: int, constant: float, tests: Tests, setup: TrafficSetup, group: Group, variance: Lanes, period: int
) -> None:
    """Fill WEIGHT with a baseline's unnormalised weights. `constant` is the baseline's parameter."""
    _flat_posteriors(tests, setup, group, variance, constant if rule == _THOMPSON else 1.0)
    if rule <= _EXPLORATION:
        _chances(group, rule == _TOP_TWO)
    if rule == _TOP_TWO:
        fewest = full(np.inf, variance)
        for arm in range(group.arms):
            fewest = at_most(get(group, COUNTED, arm), fewest)
        for arm in range(group.arms):
            put(group, WEIGHT, arm, where(fewest < constant, 1, get(group, WEIGHT, arm)))
    elif rule == _EXPLORATION:
        for arm in range(group.arms):
            put(group, FIRST, arm, get(group, WEIGHT, arm))
        for arm in range(group.arms):
            others = full(0, variance)  # Computing 1 − p directly would lose precision.
            for other in range(group.arms):
                others += get(group, FIRST, other) * int(other != arm)
            put(group, WEIGHT, arm, get(group, FIRST, arm) * others)
    elif rule == _HALVING:
        _halve(group, fact(tests, group, PLANNED), period, setup.wait)
    elif rule != _THOMPSON:
        _inverse_gap(group, constant if rule == _INVERSE_GAP else math.inf, setup.min_share)


@inline
def _flat_posteriors(tests: Tests, setup: TrafficSetup, group: Group, variance: Lanes, temper: float) -> None:
    """Fill ESTIMATE with the posterior means under a flat prior, and SPREAD with `temper` × the standard deviations."""
    best = fact(tests, group, BEST_MEAN)
    for arm in range(group.arms):
        n, total = get(group, COUNTED, arm), get(group, TOTAL, arm)
        if setup.rewards == CLICKS:
            mean = (total + (1 - 2 * best)) / (n + 2)
            spread = at_least(best + mean, 1 / (n + 2)) * at_least(1 - best - mean, 1 / (n + 2)) / (n + 3)
        else:
            mean, spread = total / at_least(n, 1), variance / at_least(n, 1)
        put(group, ESTIMATE, arm, where((get(group, IS_NEW, arm) > 0) | (n == 0), FAR_BEHIND, mean))
        put(group, SPREAD, arm, at_least(sqrt(spread) * temper, 1e-20))


@inline
def _normal_cdf(x: Lanes) -> Lanes:
    """The standard normal distribution function, to within 2e-7."""
    distance, power = at_most(absolute(x), 8), full(_TAIL[0], x)
    for coefficient in _TAIL[1:]:
        power = multiply_add(power, distance, coefficient)
    for _ in range(4):
        power *= power
    tail = 0.5 / power
    return where(x > 0, 1 - tail, tail)


@inline
def _chances(group: Group, or_second: bool) -> None:
    """Fill WEIGHT with each variant's probability of being best, or of being best or second."""
    low = lower = high = full(-np.inf, group.table)
    for arm in range(group.arms):
        mean, reach = get(group, ESTIMATE, arm), REACH * get(group, SPREAD, arm)
        low, lower = at_least(mean - reach, low), at_least(at_most(mean - reach, low), lower)
        high = at_least(mean + reach, high)
        put(group, SPREAD, arm, 1 / get(group, SPREAD, arm))
        put(group, WEIGHT, arm, full(LEAST_CHANCE, low))
    low = lower if or_second else low
    for arm in range(group.arms):
        put(group, FIRST, arm, _normal_cdf((low - get(group, ESTIMATE, arm)) * get(group, SPREAD, arm)))
    for cell in range(1, CELLS + 1):
        edge = multiply_add(high - low, (cell / CELLS) ** 2, low)
        product, odds = full(1, low), full(0, low)
        for arm in range(group.arms):
            before = get(group, FIRST, arm)
            below = _normal_cdf((edge - get(group, ESTIMATE, arm)) * get(group, SPREAD, arm))
            middle = at_least(0.5 * (before + below), 1e-9)
            inverse = 1 / middle
            put(group, FIRST, arm, below)
            put(group, SECOND, arm, (below - before) * inverse)
            put(group, THIRD, arm, inverse - 1)
            product, odds = at_least(product * middle, 1e-20), odds + (inverse - 1)
        for arm in range(group.arms):
            others = product * (1 + at_least(odds - get(group, THIRD, arm), 0)) if or_second else product
            put(group, WEIGHT, arm, multiply_add(get(group, SECOND, arm), others, get(group, WEIGHT, arm)))


@inline
def _inverse_gap(group: Group, gamma: float, min_share: float) -> None:
    top = get(group, ESTIMATE, 0)
    for arm in range(1, group.arms):
        top = at_least(get(group, ESTIMATE, arm), top)
    rest, leaders = full(1 - group.arms * min_share, top), full(0, top)
    for arm in range(group.arms):
        gap = top - get(group, ESTIMATE, arm)
        weight = where(gap > 0, at_least(1 / (group.arms + gamma * gap) - min_share, 0), 0)
        put(group, WEIGHT, arm, weight)
        rest, leaders = rest - weight, leaders + where(gap > 0, 0, full(1, top))
    for arm in range(group.arms):
        put(
            group,
            WEIGHT,
            arm,
            where(get(group, ESTIMATE, arm) < top, get(group, WEIGHT, arm), rest / leaders),
        )


@inline
def _survivors(arms: int, planned: Lanes, period: int) -> Lanes:
    """How many variants sequential halving still has in this period."""
    stages = math.ceil(math.log2(arms))
    stage, count = floor(max(period, 0) * stages / at_least(planned, 1)), full(arms, planned)
    for done in range(stages - 1):
        count = where(stage > done, floor(0.5 * count + 0.5), count)
    return count


@inline
def _keep_top(group: Group, source: int, count: Lanes, target: int) -> None:
    """Set row `target` to 1 for the `count` highest variants in row `source`, and else to 0. Ties go to the earlier."""
    for arm in range(group.arms):
        own, ahead = get(group, source, arm), full(0, count)
        for other in range(group.arms):
            value = get(group, source, other)
            ahead = where(value >= own if other < arm else value > own, ahead + 1, ahead)
        put(group, target, arm, where(ahead < count, 1, full(0, count)))


@inline
def _halve(group: Group, planned: Lanes, period: int, wait: int) -> None:
    _keep_top(group, COUNTED, _survivors(group.arms, planned, period - wait - 1), FIRST)
    for arm in range(group.arms):
        put(group, FIRST, arm, where(get(group, FIRST, arm) > 0, get(group, ESTIMATE, arm), -np.inf))
    _keep_top(group, FIRST, _survivors(group.arms, planned, period), WEIGHT)
