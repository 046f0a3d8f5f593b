"""Information-directed sampling (Russo and Van Roy, 2018), by quadrature over the best arm's mean."""

import math

import numpy as np

from formulasmith.evaluate.bandit import beliefs
from formulasmith.evaluate.bandit.joint_rules import bernoulli_divergence, set_index
from formulasmith.evaluate.bandit.layout import Block, episode_keys
from formulasmith.evaluate.bandit.posterior import log_beta
from formulasmith.evaluate.core import noise
from formulasmith.formulas.interpreter import Array, aligned_zeros
from formulasmith.formulas.jit import hot, inline, separate
from formulasmith.formulas.simd import WIDTH, Lanes, absolute, convert, full, load, sqrt, store, where
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp, positive_log

MOST_ARMS = 100
"""A pull takes time in proportion to the square of the number of arms."""
_POINTS = 40
# These rows of scratch have an entry per arm. _A and _B are a Beta's shapes, or a normal's mean and standard deviation.
_A, _B, _LOG_NORM, _BELOW, _MEAN_BELOW, _BEST_HERE, _GIVEN_BELOW, _CHANCE, _REGRET, _INFORMATION, _JOINT = (
    range(11)
)


@inline
def _at(block: Block, row: int, arm: int) -> int:
    """An offset in the scratch array. Row `_JOINT + i` holds E[θ_j | i is best]·P(i is best) for each arm j."""
    return (row * block.arms + arm) * WIDTH


@separate(allocates=True)
def information_directed(settings: Array, memory: Array, block: Block, keys: Array, t: int) -> None:
    scratch = aligned_zeros(_at(block, _JOINT + block.arms, 0), settings)
    for i in range(0, block.episodes, WIDTH):
        _integrate(settings, memory, block, i, scratch)
        _regrets_and_information(beliefs.is_beta(settings), block, scratch)
        own = episode_keys(keys, block, i)
        for k in range(block.arms):  # A random nudge breaks ties between identical arms evenly.
            place, nudge = _at(block, _REGRET, k), noise.uniform(own, t, beliefs.stream_of(k))
            store(scratch, place, load(scratch, place) * (1 + 1e-7 * convert(nudge, scratch)))
        u = noise.uniform(own, t, beliefs.EXPLORE_STREAM)
        chosen = _drawn_from_best_pair(block, scratch, convert(u, scratch))
        for k in range(block.arms):
            set_index(memory, block, k, i, where(chosen == k, 1, full(0, memory)))


@inline
def _place_and_spread(settings: Array, block: Block, scratch: Array, k: int) -> tuple[Lanes, Lanes]:
    """The location and scale of arm k's posterior on the axis of integration, which for a Beta is the log-odds."""
    a, b = load(scratch, _at(block, _A, k)), load(scratch, _at(block, _B, k))
    return (positive_log(a / b), sqrt(1 / a + 1 / b)) if beliefs.is_beta(settings) else (a, b)


@inline
def _mean_at(settings: Array, u: Lanes) -> Lanes:
    return 1 / (1 + bounded_exp(0 - u)) if beliefs.is_beta(settings) else u


@inline
def _asinh(x: Lanes) -> Lanes:
    size = positive_log(absolute(x) + sqrt(x * x + 1))
    return where(x < 0, 0 - size, size)


@hot
def _integrate(settings: Array, memory: Array, block: Block, i: int, scratch: Array) -> None:
    """Fill the rows `_CHANCE`, each arm's probability of being best, and `_JOINT`, by the midpoint rule.

    The points are densest at the narrowest posterior among the arms that may be best.
    """
    is_beta, low, high = beliefs.is_beta(settings), full(-np.inf, scratch), full(-np.inf, scratch)
    for k in range(block.arms):
        n, total = beliefs.counts(memory, block, k, i)
        a, b = (
            (total + settings[0], n - total + settings[1]) if is_beta else beliefs.moments(settings, n, total)
        )
        store(scratch, _at(block, _A, k), a)
        store(scratch, _at(block, _B, k), b)
        store(
            scratch,
            _at(block, _LOG_NORM, k),
            log_beta(a, b) if is_beta else positive_log(b * math.sqrt(2 * math.pi)),
        )
        place, spread = _place_and_spread(settings, block, scratch, k)
        low, high = at_least(place - 5 * spread, low), at_least(place + (7 if is_beta else 5) * spread, high)
    centre, scale = low, full(np.inf, scratch)
    if is_beta:
        low, high = at_least(low, -100), at_most(high, 100)
    for k in range(block.arms):
        place, spread = _place_and_spread(settings, block, scratch, k)
        narrowest = (place + 4 * spread > low) & (spread < scale)
        centre, scale = where(narrowest, place, centre), where(narrowest, spread, scale)
        n, total = beliefs.counts(memory, block, k, i)
        tail, excess = beliefs.tail_and_excess(settings, n, total, _mean_at(settings, low))
        mean_below = beliefs.moments(settings, n, total)[0] - excess - _mean_at(settings, low) * tail
        store(scratch, _at(block, _BELOW, k), where(tail < 1 - 1e-9, 1 - tail, 1e-300))
        store(scratch, _at(block, _MEAN_BELOW, k), where(tail < 1 - 1e-9, mean_below, 0))
    for place in range(_at(block, _CHANCE, 0), _at(block, _JOINT + block.arms, 0), WIDTH):
        store(scratch, place, 0)
    first = _asinh((low - centre) / scale)
    step = (_asinh((high - centre) / scale) - first) / _POINTS
    for point in range(_POINTS):
        grown = bounded_exp(first + step * (point + 0.5))
        u, width = centre + scale * (grown - 1 / grown) / 2, scale * step * (grown + 1 / grown) / 2
        _add_point(settings, block, scratch, u, width)


@inline
def _add_point(settings: Array, block: Block, scratch: Array, u: Lanes, width: Lanes) -> None:
    x, all_below = _mean_at(settings, u), full(1, scratch)
    log_x = positive_log(x) if beliefs.is_beta(settings) else u
    for k in range(block.arms):
        a, b = load(scratch, _at(block, _A, k)), load(scratch, _at(block, _B, k))
        log_density = (
            (a + b) * log_x - b * u if beliefs.is_beta(settings) else (u - a) * (a - u) / (2 * b * b)
        )
        mass = width * bounded_exp(log_density - load(scratch, _at(block, _LOG_NORM, k)))
        below, mean_below = load(scratch, _at(block, _BELOW, k)), load(scratch, _at(block, _MEAN_BELOW, k))
        store(scratch, _at(block, _BELOW, k), below + mass)
        store(scratch, _at(block, _MEAN_BELOW, k), mean_below + mass * x)
        inverse = 1 / (below + mass / 2)
        store(scratch, _at(block, _BEST_HERE, k), mass * inverse)
        store(scratch, _at(block, _GIVEN_BELOW, k), (mean_below + mass * x / 2) * inverse)
        all_below = at_least(all_below * (below + mass / 2), 1e-150)
    for best in range(block.arms):
        chance = all_below * load(scratch, _at(block, _BEST_HERE, best))
        chance = where(chance > 1e-140, chance, 0)
        store(scratch, _at(block, _CHANCE, best), load(scratch, _at(block, _CHANCE, best)) + chance)
        for k in range(block.arms):
            place, mean = (
                _at(block, _JOINT + best, k),
                x if k == best else load(scratch, _at(block, _GIVEN_BELOW, k)),
            )
            store(scratch, place, load(scratch, place) + chance * mean)


@hot
def _regrets_and_information(is_beta: bool, block: Block, scratch: Array) -> None:
    """Fill each arm's expected regret and its information gain about the best arm, both up to a common factor.

    The gain is the mutual information for Bernoulli rewards, and otherwise the paper's variance-based form.
    """
    total = full(0, scratch)
    for best in range(block.arms):
        total += load(scratch, _at(block, _CHANCE, best))
    for k in range(block.arms):
        mean, regret, information = full(0, scratch), full(0, scratch), full(0, scratch)
        for best in range(block.arms):
            joint = load(scratch, _at(block, _JOINT + best, k))
            mean, regret = (
                mean + joint / total,
                regret + (load(scratch, _at(block, _JOINT + best, best)) - joint),
            )
        for best in range(block.arms):
            chance = load(scratch, _at(block, _CHANCE, best))
            given = load(scratch, _at(block, _JOINT + best, k)) / at_least(chance, 1e-300)
            information += chance * (
                bernoulli_divergence(given, mean) if is_beta else (given - mean) * (given - mean)
            )
        store(scratch, _at(block, _REGRET, k), at_least(regret, 0))
        store(scratch, _at(block, _INFORMATION, k), at_least(information, 1e-100))


@hot
def _drawn_from_best_pair(block: Block, scratch: Array, u: Lanes) -> Lanes:
    """Draw an arm, using the uniform `u`, from the distribution with the least (expected regret)² / information.

    That minimum is attained by a mix of two arms, and each pair's best mix has a closed form.
    """
    least, chosen = full(np.inf, scratch), full(0, np.int32)
    for first in range(block.arms):
        regret, information = (
            load(scratch, _at(block, _REGRET, first)),
            load(scratch, _at(block, _INFORMATION, first)),
        )
        for second in range(block.arms):
            more_regret = load(scratch, _at(block, _REGRET, second)) - regret
            more_information = load(scratch, _at(block, _INFORMATION, second)) - information
            share = regret / more_regret - 2 * information / more_information
            share = where((more_regret > 0) & (more_information > 0), at_most(at_least(share, 0), 1), 0)
            mixed = regret + share * more_regret
            ratio = mixed * mixed / (information + share * more_information)
            chosen = where(ratio < least, where(u < share, second, full(first, chosen)), chosen)
            least = at_most(ratio, least)
    return chosen
