"""Noise-free regret for two Bernoulli arms, by dynamic programming over (n₁, wins₁, n₂, wins₂).

The arms are exchangeable, so only states with n₁ ≤ n₂ are held. One array serves all steps, since
n₂ = t − n₁.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import betaln, gammaln, roots_legendre, xlog1py, xlogy

from formulasmith.evaluate.bandit import gittins
from formulasmith.evaluate.bandit.layout import ARMS, LEFT, MEAN, STD, TOTAL, VARIABLES, N, T
from formulasmith.evaluate.bandit.priors import Prior
from formulasmith.evaluate.core.choice import count_faults
from formulasmith.evaluate.core.outcomes import COMPUTED, Outcomes
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import (
    FIXED,
    MIXED,
    STATE,
    STEP,
    Array,
    Programs,
    aligned_zeros,
    allocate,
    lay_out,
    run,
)
from formulasmith.formulas.jit import hot, inline, kernel, separate
from formulasmith.formulas.program import PRECISIONS, encode, whole_lanes
from formulasmith.formulas.simd import (
    WIDTH,
    convert,
    flag_bits,
    full,
    lane_numbers,
    load,
    multiply_add,
    shift_in,
    store,
    where,
    zeros,
)
from formulasmith.formulas.vector_math import lane_sum

MAX_HORIZON = 1000
"""The running time grows as the fourth power of the horizon."""
_EMPTY = MAX_HORIZON
"""The start of an empty range of wins."""
_LEVELS = np.array([{ARMS: FIXED, T: STEP, LEFT: STEP}.get(row, STATE) for row in range(len(VARIABLES))])


class _Tables(NamedTuple):
    """Tables over one arm's states. State (n, wins) is at `starts[n] + wins`, and each n is padded to whole vectors."""

    starts: Array
    variables: Array  # (variables, states)
    chances: Array  # (2, states): for each arm, the probability of `wins` in n pulls
    rewards: Array  # (2, states): that probability times n times the arm's posterior mean
    best_mean: float


def _outcomes(prior: Prior, n: Array, wins: Array, arm: int) -> Array:
    """The prior predictive probability of each number of wins in n pulls, for one n."""
    log_ways = gammaln(n + 1) - gammaln(wins + 1) - gammaln(n - wins + 1)
    a, b = prior.numbers
    if prior.kind == "beta":
        return np.asarray(np.exp(log_ways + betaln(a + wins, b + n - wins) - betaln(a, b)))
    means, weights = np.array([prior.numbers[arm]]), np.array([2.0])
    if prior.kind == "uniform":
        nodes, weights = roots_legendre(int(n) // 2 + 1)  # This is exact for a polynomial of degree n.
        means = a + (b - a) * (nodes + 1) / 2
    return np.asarray(
        weights @ np.exp(log_ways + xlogy(wins, means[:, None]) + xlog1py(n - wins, -means[:, None])) / 2
    )


def _best_mean(prior: Prior) -> float:
    """The expectation of the larger of the two arms' means."""
    a, b = prior.numbers
    if prior.kind != "beta":
        return a + 2 * (b - a) / 3 if prior.kind == "uniform" else max(a, b)
    # The expected maximum of two draws is the mean plus half of Gini's mean difference.
    return (a + 2 * math.exp(betaln(2 * a, 2 * b) - 2 * betaln(a, b))) / (a + b)


@functools.lru_cache(maxsize=4)
def _tables(prior: Prior, horizon: int) -> _Tables:
    starts = np.cumsum([0] + [whole_lanes(n + 1) for n in range(horizon + 1)])
    variables = np.zeros((len(VARIABLES), starts[-1]))
    chances, rewards = np.zeros((2, starts[-1])), np.zeros((2, starts[-1]))
    later = np.array([_outcomes(prior, np.array(horizon + 1), np.arange(horizon + 2), arm) for arm in (0, 1)])
    for n in range(horizon, -1, -1):
        wins, states = np.arange(n + 1), slice(starts[n], starts[n] + n + 1)
        wins_next = later[:, 1:] * (wins + 1) / (n + 1)
        later = wins_next + later[:, :-1] * (n + 1 - wins) / (n + 1)
        chances[:, states], rewards[:, states] = later, n * wins_next
        # The padding repeats a real state, so that it adds no NaN of its own.
        total = np.minimum(np.arange(starts[n + 1] - starts[n]), n)
        mean = total / max(n, 1)
        deviation = np.sqrt(np.maximum(mean - mean * mean, 0))
        variables[[MEAN, STD, N, TOTAL], starts[n] : starts[n + 1]] = (
            mean,
            deviation,
            np.full_like(mean, n),
            total,
        )
    return _Tables(starts, variables, chances, rewards, _best_mean(prior))


def regrets(
    formulas: Sequence[Formula],
    gittins_priors: Array,
    prior: Prior,
    horizon: int,
    opening: bool,
    precision: str,
) -> Outcomes:
    """Each formula's exact expected regret.

    A NaN or infinite index counts as a fault if any policy could reach its state, whether or not this one does.
    `gittins_priors` has shape (formulas, 2). A row that is not zero is the prior (a, b) of a Gittins index, which
    takes the formula's place.
    """
    lookup = gittins.table().ravel() if gittins_priors.any() else gittins.NO_TABLE
    tables = _tables(prior, horizon)
    earned, faults = np.zeros(len(formulas)), Outcomes.blank(len(formulas), 1).faults
    # States that a policy reaches less often than this, given their counts, are dropped.
    negligible = 1e-7 if precision == "single" else 1e-18
    like = np.empty(0, PRECISIONS[precision])
    _earnings(
        encode(formulas, VARIABLES),
        gittins_priors,
        lookup,
        tables,
        horizon,
        opening,
        negligible,
        earned,
        faults,
        like,
    )
    return Outcomes(horizon * tables.best_mean - earned[:, None], faults)


@functools.lru_cache(maxsize=8)
def least_regret(prior: Prior, horizon: int, opening: bool) -> float:
    """The regret of the Bayes-optimal policy, for arms drawn independently from `prior`."""
    tables = _tables(prior, horizon)
    with np.errstate(invalid="ignore", divide="ignore"):
        pays = tables.rewards[0] / (tables.chances[0] * tables.variables[N])
    pays[0] = prior.moments[0]
    pays = np.clip(np.nan_to_num(pays), *prior.support)
    return horizon * tables.best_mean - _most_reward(pays, tables.starts, horizon, opening)


@inline
def _row(n: int, wins: int) -> int:
    return n * (n + 1) // 2 + wins


class _Reach(NamedTuple):
    """How likely the policy is to reach each state (n₁, wins₁, n₂, wins₂) at the current step."""

    chances: Array
    """The probability of reaching a state, given that the arms' first n₁ and n₂ rewards hold those wins.

    It does not depend on the prior, which enters only at the end, in `_collect`.
    """
    stride: int
    spans: Array
    """For each n₁ and chunk of WIDTH values of wins₂, the range of wins₁ outside which the chances are 0."""
    spill: Array
    """For each wins₁, the probability that went to the second arm in the previous chunk."""


@inline
def _place(reach: _Reach, n1: int, w1: int, w2: int) -> int:
    return _row(n1, 0) * reach.stride + (w2 // WIDTH * (n1 + 1) + w1) * WIDTH + w2 % WIDTH


@kernel
def _earnings(
    programs: Programs,
    gittins_priors: Array,
    lookup: Array,
    tables: _Tables,
    horizon: int,
    opening: bool,
    negligible: float,
    earned: Array,
    faults: Array,
    like: Array,
) -> None:
    """Fill `earned` with each formula's expected total reward, by a forward pass over the states."""
    starts, states = tables.starts, tables.starts[-1]
    memory = allocate(programs, len(VARIABLES), states, like)
    for row in (MEAN, STD, N, TOTAL):
        for i in range(0, states, WIDTH):
            store(memory, row * states + i, convert(load(tables.variables, row * states + i), memory))
    store(memory, ARMS * states, 2)
    stride, counts = (horizon + WIDTH) // WIDTH * WIDTH, horizon // 2 + 2
    spans = zeros((counts, stride // WIDTH, 2), np.int64)
    reach = _Reach(
        aligned_zeros(_row(counts, 0) * stride, like), stride, spans, aligned_zeros(counts * WIDTH, like)
    )
    for formula in range(len(earned)):
        plan = lay_out(programs, formula, _LEVELS, memory, states)
        run(plan, STATE, memory, 0, states)
        for n1 in range(counts):
            for chunk in range(stride // WIDTH):
                spans[n1, chunk, 0], spans[n1, chunk, 1] = _EMPTY, 0
        reach.chances[0], spans[0, 0, 0], spans[0, 0, 1] = 1, 0, 1
        for t in range(horizon):
            if t >= 2 * opening:
                first, last = starts[int(opening)], starts[t + 1 - opening]
                store(memory, T * states, t)
                store(memory, LEFT * states, horizon - t)
                run(plan, STEP, memory, 0, WIDTH)
                run(plan, MIXED, memory, first, last)
                if gittins_priors[formula, 0]:
                    _gittins(
                        memory, states, plan.result, first, last, gittins_priors[formula], lookup, horizon - t
                    )
                if plan.bounds[MIXED] < plan.bounds[MIXED + 1] or t == horizon - 1:
                    _count_faults(memory, plan.result + first, plan.result + last, faults[formula])
            _advance(reach, memory[plan.result :], starts, t, t < 2 * opening, negligible)
        earned[formula] = _collect(reach, tables, horizon)


@separate()
def _gittins(
    memory: Array, states: int, target: int, first: int, last: int, prior: Array, lookup: Array, left: int
) -> None:
    for i in range(first, last, WIDTH):
        n, total = load(memory, N * states + i), load(memory, TOTAL * states + i)
        index = gittins.log_odds_index(lookup, total + prior[0], n - total + prior[1], full(left, memory))
        store(memory, target + i, convert(index, memory))


@hot
def _count_faults(memory: Array, first: int, last: int, faults: Array) -> None:
    for i in range(first, last, WIDTH):
        value = load(memory, i)
        if flag_bits(value - value != 0):
            count_faults(value, value - value != 0, faults)
    faults[COMPUTED] += last - first


@hot
def _advance(reach: _Reach, index: Array, starts: Array, t: int, in_turn: bool, negligible: float) -> None:
    """Advance `reach` from t pulls to t + 1. The inner loop is long and has no branch that depends on the policy."""
    chances, spans, zero = reach.chances, reach.spans, full(0, reach.chances)
    for n1 in range(t // 2, -1, -1):
        n2, start, earlier_low, earlier_high = t - n1, starts[n1], _EMPTY, 0
        # With n₁ = n₂, a pull of the first arm is the mirror image of one of the second.
        per_win = full((n1 < n2) / (n1 + 1), zero)
        for chunk in range((n2 + 1) // WIDTH + 1):
            # A win in the last lane of the chunk before spills into this one.
            low, high = min(spans[n1, chunk, 0], earlier_low), max(spans[n1, chunk, 1], earlier_high)
            earlier_low, earlier_high = spans[n1, chunk, 0], spans[n1, chunk, 1]
            if low >= high:
                continue
            own, up = _place(reach, n1, 0, chunk * WIDTH), _place(reach, n1 + 1, 0, chunk * WIDTH)
            other = load(index, starts[n2] + chunk * WIDTH)
            share = convert(lane_numbers() + chunk * WIDTH, zero) * (1 / (n2 + 1))
            won, wins = zero, full(low, zero)
            for w1 in range(low, high):
                here, mine = load(chances, own + w1 * WIDTH), index[np.uint64(start + w1)]
                if in_turn:
                    first = here if t else here * 0.5
                elif mine == mine:
                    first = where(other > mine, zero, where(other == mine, here * 0.5, here))
                else:
                    first = where(other == other, zero, here * 0.5)
                second = here - first
                after = multiply_add(shift_in(load(reach.spill, w1 * WIDTH), second) - second, share, second)
                store(reach.spill, w1 * WIDTH, second)
                store(chances, own + w1 * WIDTH, where(after > negligible, after, zero))
                moved = first * per_win
                arriving = multiply_add(won, wins, load(chances, up + w1 * WIDTH))
                store(chances, up + w1 * WIDTH, multiply_add(moved, (n1 + 1) - wins, arriving))
                won, wins = moved, wins + 1
            store(chances, up + high * WIDTH, multiply_add(won, wins, load(chances, up + high * WIDTH)))
            if n1 < n2:
                spans[n1 + 1, chunk, 0] = min(spans[n1 + 1, chunk, 0], low)
                spans[n1 + 1, chunk, 1] = max(spans[n1 + 1, chunk, 1], high + 1)
            while low < high and not flag_bits(load(chances, own + low * WIDTH) > 0):
                low += 1
            while low < high and not flag_bits(load(chances, own + (high - 1) * WIDTH) > 0):
                high -= 1
            spans[n1, chunk, 0], spans[n1, chunk, 1] = (low, high) if low < high else (_EMPTY, 0)
    if t % 2:
        _add_mirror_images(reach, (t + 1) // 2)


@inline
def _add_mirror_images(reach: _Reach, n: int) -> None:
    for w1 in range(n + 1):
        for w2 in range(w1 + 1):
            here, mirror = np.uint64(_place(reach, n, w1, w2)), np.uint64(_place(reach, n, w2, w1))
            reach.chances[here] = reach.chances[mirror] = reach.chances[here] + reach.chances[mirror]
    for chunk in range(n // WIDTH + 1):
        reach.spans[n, chunk, 0], reach.spans[n, chunk, 1] = 0, n + 1


@hot
def _collect(reach: _Reach, tables: _Tables, horizon: int) -> float:
    """Return the expected total reward, and clear `reach.chances` for the next formula."""
    states, total = tables.starts[-1], full(0, np.float64)
    for n1 in range(horizon // 2 + 1):
        n2 = horizon - n1
        for chunk in range(n2 // WIDTH + 1):
            for w1 in range(reach.spans[n1, chunk, 0], reach.spans[n1, chunk, 1]):
                place, one = _place(reach, n1, w1, chunk * WIDTH), tables.starts[n1] + w1
                here = convert(load(reach.chances, place), total) * (0.5 if n1 == n2 else 1.0)
                store(reach.chances, place, 0)
                for arm in range(2):
                    two = (1 - arm) * states + tables.starts[n2] + chunk * WIDTH
                    total += here * tables.rewards[arm, one] * load(tables.chances, two)
                    total += here * tables.chances[arm, one] * load(tables.rewards, two)
    return lane_sum(total)


@kernel
def _most_reward(pays: Array, starts: Array, horizon: int, opening: bool) -> float:
    """The Bayes-optimal expected total reward, by backward induction in place. `pays` holds the posterior means."""
    stride = (horizon + 2 * WIDTH) // WIDTH * WIDTH
    value = aligned_zeros(_row(horizon // 2 + 2, 0) * stride, pays)
    for t in range(horizon - 1, -1, -1):
        for n1 in range(t // 2 + 1):
            n2 = t - n1
            for w1 in range(n1 + 1):
                row, up, p = _row(n1, w1) * stride, _row(n1 + 1, w1) * stride, pays[starts[n1] + w1]
                for w2 in range(0, n2 + 1, WIDTH):
                    lost = load(value, row + w2)
                    best = lost + load(pays, starts[n2] + w2) * (1 + load(value, row + w2 + 1) - lost)
                    if n1 < n2:
                        lost = load(value, up + w2)
                        first = lost + p * (1 + load(value, up + stride + w2) - lost)
                        best = first if opening and t == 1 else where(first > best, first, best)
                    store(value, row + w2, best)
        if t % 2 == 0:
            base = _row(t // 2, 0) * stride
            for w1 in range(t // 2 + 1):
                for w2 in range(w1):
                    here, mirror = base + w1 * stride + w2, base + w2 * stride + w1
                    value[here] = value[mirror] = max(value[here], value[mirror])
    return value[0]  # type: ignore[no-any-return]
