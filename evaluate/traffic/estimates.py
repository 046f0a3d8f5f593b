"""What the counts say about the variants. `export_estimates.py` is the plain form of this file."""

import numpy as np

from formulasmith.evaluate.traffic.export_estimates import CLEAR, LARGEST_Z, NEW_BELOW
from formulasmith.evaluate.traffic.layout import (
    AMOUNTS,
    BEST_MEAN,
    CLICKS,
    COUNTED,
    ESTIMATE,
    FIRST,
    IS_NEW,
    LEAD,
    NOISE,
    SALE_CHANCE,
    SPREAD,
    TOTAL,
    Group,
    Tests,
    TrafficSetup,
    fact,
    get,
    put,
)
from formulasmith.formulas.jit import hot, inline
from formulasmith.formulas.simd import Lanes, flag_bits, full, load, sqrt, where
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp, positive_log

_HEAVIEST = 1e18
"""The cap on the prior's weight, in visitors."""


@inline
def pooled(tests: Tests, setup: TrafficSetup, group: Group) -> tuple[Lanes, Lanes, Lanes]:
    """The total visitors, one reward's variance, and the prior's weight in visitors at an effect size of 1."""
    visitors = total = full(0, group.table)
    for arm in range(group.arms):
        visitors, total = visitors + get(group, COUNTED, arm), total + get(group, TOTAL, arm)
    best, noise = fact(tests, group, BEST_MEAN), fact(tests, group, NOISE)
    if setup.rewards == AMOUNTS:
        return visitors, noise, full(1, noise)
    if setup.rewards == CLICKS:
        rate = at_least(visitors * best + total + 0.5, 0.5) / (visitors + 1)
        variance = rate * at_least(visitors * (1 - best) - total + 0.5, 0.5) / (visitors + 1)
        return visitors, variance, 1 / variance
    mean = at_least(best + total / at_least(visitors, 1), 1e-3 * best)
    relative = at_least((1 + noise) / fact(tests, group, SALE_CHANCE) - 1, 1e-12)
    return visitors, mean * mean * relative, relative


@inline
def _shrink(group: Group, weight: Lanes) -> tuple[Lanes, Lanes]:
    """Fill ESTIMATE with each mean, shrunk towards the variants' common centre as if by `weight` visitors.

    SPREAD gets each posterior's variance over that of a reward. Returns the centre, and the weight of the evidence
    for it in units of `weight`.
    """
    evidence = total = full(0, weight)
    for arm in range(group.arms):
        part = 1 / (get(group, COUNTED, arm) + weight)
        put(group, SPREAD, arm, part)
        evidence, total = evidence + get(group, COUNTED, arm) * part, total + get(group, TOTAL, arm) * part
    evidence = at_least(evidence, 1e-30)
    centre = total / evidence
    for arm in range(group.arms):
        put(group, ESTIMATE, arm, (get(group, TOTAL, arm) + weight * centre) * get(group, SPREAD, arm))
    return centre, evidence


@hot
def compare(tests: Tests, setup: TrafficSetup, group: Group, period: int) -> tuple[Lanes, Lanes]:
    """Fill ESTIMATE, SPREAD, LEAD (the variable z) and IS_NEW. Returns all visitors, and one reward's variance.

    `export_estimates.NEW_BELOW` defines a new variant.
    """
    visitors, variance, worth = pooled(tests, setup, group)
    _shrink(group, at_most(worth * (1 / setup.effect_size**2), _HEAVIEST))
    top = second = full(-np.inf, visitors)
    top_spread = second_spread = full(0, visitors)
    for arm in range(group.arms):
        mean, spread = get(group, ESTIMATE, arm), get(group, SPREAD, arm)
        second_spread = where(mean > top, top_spread, where(mean > second, spread, second_spread))
        top_spread = where(mean > top, spread, top_spread)
        top, second = at_least(mean, top), at_least(at_most(mean, top), second)
    few = visitors * (NEW_BELOW / (group.arms * (period - setup.wait)))
    for arm in range(group.arms):
        mean = get(group, ESTIMATE, arm)
        spread = get(group, SPREAD, arm) + where(mean == top, second_spread, top_spread)
        other, n = where(mean == top, second, top), get(group, COUNTED, arm)
        z = (mean - other) / sqrt(at_least(variance * spread, 1e-37))
        put(group, LEAD, arm, at_most(at_least(z, -LARGEST_Z), LARGEST_Z))
        is_new = full(0, z)
        if flag_bits(n < few):
            shortfall = other * n - get(group, TOTAL, arm)
            is_new = where((n < few) & (shortfall <= CLEAR * sqrt(variance * n)), 1, is_new)
        put(group, IS_NEW, arm, is_new)
    return visitors, variance


@hot
def winner_gap(tests: Tests, setup: TrafficSetup, group: Group) -> Lanes:
    """The winner's true mean less the best one. The winner has the best posterior mean, as in `export.verdict`."""
    _, variance, worth = pooled(tests, setup, group)
    likeliest = full(-np.inf, variance)
    for arm in range(group.arms):
        put(group, FIRST, arm, full(0, variance))
    for size in range(len(setup.effect_prior)):
        weight = at_most(worth * (1 / setup.effect_prior[size, 0] ** 2), _HEAVIEST)
        centre, evidence = _shrink(group, weight)
        misfit, fit = full(0, variance), 0 - positive_log(evidence * weight)
        for arm in range(group.arms):
            n, kept = get(group, COUNTED, arm), weight * get(group, SPREAD, arm)
            excess = get(group, TOTAL, arm) - n * centre
            misfit, fit = misfit + excess * kept * (excess / at_least(n, 1)), fit + positive_log(kept)
        fit = setup.effect_prior[size, 1] + 0.5 * (fit - misfit / variance)
        # The weighted sums are rescaled whenever a likelier size is met, so that none underflows.
        fading, likeliest = bounded_exp(likeliest - at_least(fit, likeliest)), at_least(fit, likeliest)
        chance = bounded_exp(fit - likeliest)
        for arm in range(group.arms):
            put(group, FIRST, arm, get(group, FIRST, arm) * fading + get(group, ESTIMATE, arm) * chance)
    top, gap = get(group, FIRST, 0), load(tests.gaps, group.first)
    for arm in range(1, group.arms):
        mean = get(group, FIRST, arm)
        gap = where(mean > top, load(tests.gaps, arm * tests.gaps.shape[1] + group.first), gap)
        top = at_least(mean, top)
    return gap
