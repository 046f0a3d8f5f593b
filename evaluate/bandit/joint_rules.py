"""Baselines whose index depends on all arms, or needs a table or an iteration. Each fills the INDEX row."""

import math

import numpy as np

from formulasmith.evaluate.bandit import beliefs, gittins
from formulasmith.evaluate.bandit.layout import (
    HORIZON,
    INDEX,
    QUANTILE,
    Block,
    episode_keys,
    place_of,
)
from formulasmith.evaluate.bandit.posterior import normal_tail_and_excess
from formulasmith.evaluate.core import noise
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
    load,
    sqrt,
    store,
    where,
)
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp, positive_log

_ANOTHER_DRAW = 1 << 24
"""An offset beyond any horizon. Adding it to the step gives the counter of an independent random draw."""


@inline
def set_index(memory: Array, block: Block, arm: int, i: int, value: Lanes) -> None:
    store(memory, INDEX * block.stride + place_of(block, arm, i), convert(value, memory))


@inline
def _left(memory: Array, block: Block, i: int, t: int) -> Lanes:
    return at_least(load(memory, HORIZON * block.stride + i) - t, 1)


@separate()
def gittins_index(settings: Array, memory: Array, block: Block, table: Array, t: int) -> None:
    for i in range(0, block.episodes, WIDTH):
        left = _left(memory, block, i, t)
        for k in range(block.arms):
            n, total = beliefs.counts(memory, block, k, i)
            if beliefs.is_beta(settings):
                set_index(
                    memory,
                    block,
                    k,
                    i,
                    gittins.log_odds_index(table, total + settings[0], n - total + settings[1], left),
                )
            else:
                mean, deviation = beliefs.moments(settings, n, total)
                set_index(
                    memory,
                    block,
                    k,
                    i,
                    mean + deviation * convert(gittins.normal_lead(table, n + settings[1], left), mean),
                )


@separate()
def optimistic_gittins(settings: Array, memory: Array, block: Block, t: int) -> None:
    """The optimistic Gittins index of Gutin and Farias (2016), with one step of look-ahead.

    The index is the root λ of γE[max(θ − λ, 0)] − (1 − γ)(λ − p), where p is the posterior mean and γ = 1 − 1/(t +
    1). That function is convex, so Newton's method finds it.
    """
    patience = 1 - 1 / (t + 1)
    for i in range(0, block.episodes, WIDTH):
        for k in range(block.arms):
            n, total = beliefs.counts(memory, block, k, i)
            mean, deviation = beliefs.moments(settings, n, total)
            place = QUANTILE * block.stride + place_of(block, k, i)
            index, moving = at_least(convert(load(memory, place), mean), mean), mean == mean
            for _ in range(50):
                tail, excess = beliefs.tail_and_excess(settings, n, total, index)
                step = (patience * excess - (1 - patience) * (index - mean)) / (
                    patience * tail + 1 - patience
                )
                index = where(moving, at_least(index + step, mean), index)
                moving &= absolute(step) > 3e-3 * deviation
                if not flag_bits(moving):
                    break
            store(memory, place, convert(index, memory))
            set_index(memory, block, k, i, index)


@separate()
def knowledge_gradient(settings: Array, memory: Array, block: Block, t: int) -> None:
    """The online knowledge gradient of Ryzhov, Powell and Frazier (2012)."""
    for i in range(0, block.episodes, WIDTH):
        best = second = full(-np.inf, np.float64)
        for k in range(block.arms):
            n, total = beliefs.counts(memory, block, k, i)
            mean = beliefs.moments(settings, n, total)[0]
            best, second = at_least(mean, best), at_least(at_most(mean, best), second)
        for k in range(block.arms):
            n, total = beliefs.counts(memory, block, k, i)
            mean, deviation = beliefs.moments(settings, n, total)
            other = where(mean == best, second, best)
            if beliefs.is_beta(settings):
                up, down = (
                    beliefs.moments(settings, n + 1, total + 1)[0],
                    beliefs.moments(settings, n + 1, total)[0],
                )
                rise = where(
                    mean < other, mean * at_least(up - other, 0), (1 - mean) * at_least(other - down, 0)
                )
            else:
                change = deviation / sqrt(n + (settings[1] + 1))
                rise = normal_tail_and_excess(at_most(mean, other), change, at_least(mean, other))[1]
            set_index(memory, block, k, i, mean + (convert(_left(memory, block, i, t), mean) - 1) * rise)


@separate()
def imed(noise_deviation: float, memory: Array, block: Block) -> None:
    """The IMED rule of Honda and Takemura (2015). A `noise_deviation` of 0 means Bernoulli rewards."""
    for i in range(0, block.episodes, WIDTH):
        best = full(-np.inf, np.float64)
        for k in range(block.arms):
            n, total = beliefs.counts(memory, block, k, i)
            best = where(n > 0, at_least(total / at_least(n, 1), best), best)
        for k in range(block.arms):
            n, total = beliefs.counts(memory, block, k, i)
            mean = total / at_least(n, 1)
            if noise_deviation:
                divergence = (best - mean) * (best - mean) / (2 * noise_deviation * noise_deviation)
            else:
                divergence = where(mean < best, bernoulli_divergence(mean, best), 0)
            set_index(memory, block, k, i, where(n > 0, 0 - n * divergence - positive_log(at_least(n, 1)), 1))


@hot
def bernoulli_divergence(p: Lanes, q: Lanes) -> Lanes:
    p, q = at_most(at_least(p, 1e-15), 1 - 1e-15), at_most(at_least(q, 1e-15), 1 - 1e-15)
    return p * positive_log(p / q) + (1 - p) * positive_log((1 - p) / (1 - q))


@separate()
def top_two(settings: Array, memory: Array, block: Block, keys: Array, t: int) -> None:
    """Top-two Thompson sampling (Russo, 2016): play the winner of a posterior draw, or half the time a challenger.

    The paper redraws until another arm wins, which can take very many draws. Here, if the second draw has the same
    winner, the challenger is drawn by its probability of beating that arm, under normal approximations.
    """
    for i in range(0, block.episodes, WIDTH):
        own = episode_keys(keys, block, i)
        leader = _winner_of_a_draw(settings, memory, block, own, i, t)
        challenger = _winner_of_a_draw(settings, memory, block, own, i, t + _ANOTHER_DRAW)
        top, top_deviation = full(0, np.float64), full(0, np.float64)
        for k in range(block.arms):
            n, total = beliefs.counts(memory, block, k, i)
            mean, deviation = beliefs.moments(settings, n, total)
            top, top_deviation = where(leader == k, mean, top), where(leader == k, deviation, top_deviation)
        best, likeliest = full(-np.inf, np.float64), leader
        for k in range(block.arms):
            n, total = beliefs.counts(memory, block, k, i)
            mean, deviation = beliefs.moments(settings, n, total)
            z = at_least(top - mean, 0) / sqrt(deviation * deviation + top_deviation * top_deviation)
            gumbel = noise.gumbel(noise.uniform(own, t + 2 * _ANOTHER_DRAW, beliefs.stream_of(k)))
            weight = where(leader == k, -np.inf, convert(gumbel, z) - z * z / 2 - positive_log(1 + z))
            best, likeliest = at_least(weight, best), where(weight > best, k, likeliest)
        challenger = where(challenger == leader, likeliest, challenger)
        chosen = where(noise.uniform(own, t, beliefs.EXPLORE_STREAM) < 0.5, leader, challenger)
        for k in range(block.arms):
            set_index(memory, block, k, i, where(chosen == k, 1, full(0, memory)))


@hot
def _winner_of_a_draw(
    settings: Array, memory: Array, block: Block, keys: noise.Keys, i: int, counter: int
) -> Lanes:
    best, winner = full(-np.inf, np.float64), full(0, np.int32)
    for k in range(block.arms):
        n, total = beliefs.counts(memory, block, k, i)
        value = beliefs.drawn(settings, n, total, keys, counter, k)
        best, winner = at_least(value, best), where(value > best, k, winner)
    return winner


@separate()
def sequential_halving(memory: Array, block: Block, source: int, t: int) -> None:
    """Sequential halving (Karnin, Koren and Somekh, 2013): ⌈log₂ K⌉ equal stages, each dropping the worse half.

    The QUANTILE row marks the dropped arms. Among the others, the formula's value at `source` decides.
    """
    stages, gone = math.ceil(math.log2(block.arms)), QUANTILE * block.stride
    for i in range(0, block.episodes, WIDTH):
        horizon = at_least(convert(load(memory, HORIZON * block.stride + i), np.float64), t + 1)
        share = bounded_exp(floor(t * stages / horizon) * -math.log(2))
        while True:
            staying, worst, arm = full(0, np.float64), full(np.inf, np.float64), full(-1, np.int32)
            for k in range(block.arms):
                n, total = beliefs.counts(memory, block, k, i)
                stays = load(memory, gone + place_of(block, k, i)) == 0
                mean = where(stays, total / at_least(n, 1), np.inf)
                staying += where(stays, 1, full(0, np.float64))
                worst, arm = at_most(mean, worst), where(mean < worst, k, arm)
            too_many = staying - 1 > block.arms * share - 1e-6
            if not flag_bits(too_many):
                break
            for k in range(block.arms):
                place = gone + place_of(block, k, i)
                store(memory, place, where(too_many & (arm == k), 1, load(memory, place)))
        for k in range(block.arms):
            place = place_of(block, k, i)
            set_index(
                memory,
                block,
                k,
                i,
                where(load(memory, gone + place) == 0, load(memory, source + place), -1e30),
            )
