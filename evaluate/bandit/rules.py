"""The baselines that are more than a formula. Each has a rule, which computes the indices that are maximised.

Most rules here transform the formula's value arm by arm. `joint_rules` and `information` hold the others.
"""

import math

import numpy as np

from formulasmith.evaluate.bandit import joint_rules
from formulasmith.evaluate.bandit.beliefs import EXPLORE_STREAM, stream_of
from formulasmith.evaluate.bandit.information import information_directed
from formulasmith.evaluate.bandit.layout import (
    INDEX,
    QUANTILE,
    TOTAL,
    BanditJob,
    Block,
    N,
    episode_keys,
    place_of,
)
from formulasmith.evaluate.bandit.posterior import beta_tail, log_beta
from formulasmith.evaluate.core import noise
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, inline, separate
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    absolute,
    convert,
    every,
    flag_bits,
    floor,
    full,
    is_single,
    load,
    opposite,
    sqrt,
    store,
    where,
)
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp, log, positive_log

RULES = (
    "greedy",
    "epsilon",
    "falling-epsilon",
    "softmax",
    "proportional",
    "beta-draw",
    "normal-draw",
    "beta-quantile",
    "normal-quantile",
    "kl",
    "forced",
    "epochs",
    "gittins",
    "optimistic-gittins",
    "knowledge-gradient",
    "imed",
    "information",
    "top-two",
    "halving",
)
(
    GREEDY,
    _EPSILON,
    _FALLING_EPSILON,
    _SOFTMAX,
    _PROPORTIONAL,
    _BETA_DRAW,
    _NORMAL_DRAW,
    _BETA_QUANTILE,
    _NORMAL_QUANTILE,
    _KL,
    _FORCED,
    _EPOCHS,
    _GITTINS,
    _OPTIMISTIC_GITTINS,
    _KNOWLEDGE_GRADIENT,
    _IMED,
    _INFORMATION,
    _TOP_TWO,
    _HALVING,
) = range(len(RULES))
NANOSECONDS = {
    "greedy": 0.0,
    "beta-draw": 4.0,
    "beta-quantile": 25.0,
    "kl": 6.0,
    "gittins": 2.5,
    "optimistic-gittins": 30.0,
    "knowledge-gradient": 5.0,
    "imed": 3.0,
    "information": 200.0,
    "top-two": 14.0,
    "halving": 1.0,
}
"""The time that a rule adds per arm and pull, for the rules that are far from the default in `BanditTask.cost`."""
SETTINGS = 3
"""The most parameters that a rule takes."""


@separate()
def apply(job: BanditJob, policy: int, memory: Array, block: Block, keys: Array, source: int, t: int) -> None:
    """Fill the INDEX row by the policy's rule. `source` is the offset of the formula's values."""
    rule, settings = job.rules[policy], job.settings[policy]
    if rule == _GITTINS:
        joint_rules.gittins_index(settings, memory, block, job.gittins_table, t)
    elif rule == _OPTIMISTIC_GITTINS:
        joint_rules.optimistic_gittins(settings, memory, block, t)
    elif rule == _KNOWLEDGE_GRADIENT:
        joint_rules.knowledge_gradient(settings, memory, block, t)
    elif rule == _IMED:
        joint_rules.imed(settings[0], memory, block)
    elif rule == _INFORMATION:
        information_directed(settings, memory, block, keys, t)
    elif rule == _TOP_TWO:
        joint_rules.top_two(settings, memory, block, keys, t)
    elif rule == _HALVING:
        joint_rules.sequential_halving(memory, block, source, t)
    else:
        _arm_by_arm(rule, settings, memory, block, keys, source, t)


@separate()
def _arm_by_arm(
    rule: int, settings: Array, memory: Array, block: Block, keys: Array, source: int, t: int
) -> None:
    first, second, third = settings[0], settings[1], settings[2]
    log_t = math.log(max(t, 1))
    for k in range(block.arms):
        stream = stream_of(k)
        for i in range(0, block.episodes, WIDTH):
            place = place_of(block, k, i)
            value = load(memory, source + place)
            n, total = load(memory, N * block.stride + place), load(memory, TOTAL * block.stride + place)
            own_keys = episode_keys(keys, block, i)
            if rule in (_EPSILON, _FALLING_EPSILON):
                chance = first if rule == _EPSILON else first * block.arms / (second * second * (t + 1))
                explores = noise.uniform(own_keys, t, EXPLORE_STREAM) < chance
                value = where(explores, convert(noise.uniform(own_keys, t, stream), value), value)
            elif rule in (_SOFTMAX, _PROPORTIONAL):
                # The largest log-weight plus Gumbel noise is a draw in proportion to the weights.
                value = value / first if rule == _SOFTMAX else log(value)
                value += convert(noise.gumbel(noise.uniform(own_keys, t, stream)), value)
            elif rule == _BETA_DRAW:
                wins, losses = convert(total + first, np.float32), convert(n - total + second, np.float32)
                value = convert(noise.beta_log_odds(wins, losses, own_keys, t, stream), value)
            elif rule in (_NORMAL_DRAW, _NORMAL_QUANTILE):
                u = (
                    noise.uniform(own_keys, t, stream)
                    if rule == _NORMAL_DRAW
                    else full(1 / max(t, 2), np.float32)
                )
                value -= third * convert(noise.normal_quantile(u), value) / sqrt(n + second)
            elif rule == _BETA_QUANTILE:
                wins64, losses64 = convert(total, np.float64) + first, convert(n - total, np.float64) + second
                last = convert(load(memory, QUANTILE * block.stride + place), np.float64)
                value = convert(_upper_quantile(wins64, losses64, 1 / max(t, 2), last), value)
                store(memory, QUANTILE * block.stride + place, value)
            elif rule == _KL:
                level = log_t + first * math.log(log_t) if first and log_t else log_t
                last = load(memory, QUANTILE * block.stride + place)
                value = where(n > 0, _kl_bound(value, max(level, 0) / at_least(n, 1), last), 2)
                store(memory, QUANTILE * block.stride + place, value)
            elif rule == _FORCED:
                value = where(n < max(8 * log_t, 2), 1e30 / (k + 1), value)
            else:
                value = where(_inside_epoch(convert(n, np.float64), first), 1e30, value)
            store(memory, INDEX * block.stride + place, value)


@inline
def _kl_bound(mean: Lanes, divergence: Lanes, last: Lanes) -> Lanes:
    """The largest p with kl(mean, p) ≤ divergence, by Newton's method.

    One step from `last`, the previous bound, is enough for most arms. The others start from above, where the method
    converges monotonically.
    """
    tiny = 1e-7 if is_single(mean) else 1e-15
    r = at_most(at_least(mean, tiny * tiny), 1 - tiny)
    last = at_most(last, 1 - tiny)
    step = _kl_step(r, last, divergence)
    near, p = absolute(step) < math.sqrt(tiny) * at_most(last - r, 1 - last), last - step
    if every(near):
        return p
    above = r + at_most(sqrt(divergence / 2), divergence + sqrt(divergence * (divergence + 2 * r)))
    above = at_most(above, 1 - (1 - r) * bounded_exp((r * positive_log(r) - divergence) / (1 - r)))
    p = where(near, p, at_most(above, 1 - tiny))
    moving = (p > r) & opposite(near)
    for _ in range(20):
        step = where(moving, at_least(_kl_step(r, p, divergence), 0), 0)
        p -= step
        moving = step > math.sqrt(tiny) * at_most(p - r, 1 - p)
        if not flag_bits(moving):
            break
    return at_least(p, mean)


@inline
def _kl_step(r: Lanes, p: Lanes, divergence: Lanes) -> Lanes:
    excess = r * positive_log(r / p) + (1 - r) * positive_log((1 - r) / (1 - p)) - divergence
    return excess * p * (1 - p) / (p - r)


@hot
def _upper_quantile(a: Lanes, b: Lanes, tail: float, guess: Lanes) -> Lanes:
    """The x with P(Beta(a, b) > x) = tail, by Newton's method on ln P, which is concave in the log-odds of x."""
    log_norm = log_beta(a, b)
    x = where((guess > a / (a + b)) & (guess < 1), guess, a / (a + b))
    moving = x == x
    for _ in range(60):
        above, slope = beta_tail(a, b, log_norm, x)
        above, slope = at_least(above, 1e-300), at_least(slope, 1e-300)
        step = at_most(at_least(positive_log(above / tail) * above / slope, -2), 2)
        odds = x * bounded_exp(step)
        x = where(moving, at_most(odds / (odds + (1 - x)), 1 - 1e-15), x)
        moving &= (absolute(step) > 1e-4) & (x < 1 - 1e-15)
        if not flag_bits(moving):
            break
    return x


@inline
def _inside_epoch(n: Lanes, alpha: float) -> Lanes:
    """Whether an arm is in the middle of a UCB2 epoch. It is, unless n = ceil((1 + α)^j) for some j."""
    growth = math.log1p(alpha)
    power = floor(positive_log(at_least(n, 1)) / growth + 1e-9)
    return (n > 1) & (bounded_exp(power * growth) < n - 1 + 1e-7)
