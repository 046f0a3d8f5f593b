"""Drawing a pull's reward, and updating the arm's statistics, usually in the spare arm (see `layout`)."""

import numpy as np

from formulasmith.evaluate.bandit.layout import (
    AT_ONCE,
    BERNOULLI,
    BEST_OTHER,
    COMING_N,
    COMING_SQUARES,
    COMING_TOTAL,
    GAUSSIAN,
    HORIZON,
    LOCATION,
    LOW,
    MEAN,
    PENDING,
    RECENT_MEAN,
    RECENT_N,
    REVENUE,
    SCALE,
    SPAN,
    SQUARES,
    STD,
    TOTAL,
    TRUNCATED_GAUSSIAN,
    BanditSetup,
    Block,
    N,
    Work,
    episode_keys,
    place_of,
)
from formulasmith.evaluate.bandit.moves import uses_recent
from formulasmith.evaluate.core import noise
from formulasmith.formulas.interpreter import Array, Plan
from formulasmith.formulas.jit import inline, separate
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    convert,
    full,
    load,
    sqrt,
    store,
    where,
)
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp

RECENT_FLOOR = 1e-9
"""`recent_n` decays no further, so that dividing by it stays finite however long an arm rests."""


@inline
def reward_variate(keys: noise.Keys, arm: Lanes, earlier_pulls: Lanes) -> Lanes:
    """The uniform variate behind a pull's reward.

    It depends only on the episode, the arm and the arm's earlier pulls, so policies share common random numbers.
    """
    return noise.uniform(keys, convert(earlier_pulls, np.uint32), convert(arm, np.uint32))


@inline
def bernoulli_reward(chance: Lanes, u: Lanes) -> Lanes:
    return where(convert(u, chance) < chance, 1, full(0, chance))


@inline
def bernoulli_deviation(mean: Lanes) -> Lanes:
    return sqrt(at_least(mean - mean * mean, 0))


@inline
def _pulled_arms_variate(block: Block, work: Work, i: int, slot: int, earlier: Lanes) -> Lanes:
    return reward_variate(episode_keys(work.keys, block, i), load(work.pulled, slot + i), earlier)


@inline
def _bernoulli_reward(memory: Array, block: Block, i: int, u: Lanes) -> Lanes:
    return bernoulli_reward(load(memory, LOCATION * block.stride + block.arms * block.episodes + i), u)


@inline
def draw_rewards(rewards: int, block: Block, work: Work, head: int) -> None:
    """Draw the rewards of the pulls at `head` into `work.paid`."""
    memory, spare = work.memory, block.arms * block.episodes
    counted = (N if work.counting == AT_ONCE else COMING_N) * block.stride
    for i in range(0, block.episodes, WIDTH):
        u = _pulled_arms_variate(block, work, i, head, load(memory, counted + spare + i))
        if rewards == BERNOULLI:
            store(work.paid, head + i, _bernoulli_reward(memory, block, i, u))
        else:
            store(work.variates, i, u)
    if rewards != BERNOULLI:
        _real_rewards(rewards, block, memory, work.variates, work.paid, head)


@inline
def draw_and_count(rewards: int, block: Block, work: Work) -> None:
    """Draw and count rewards in the commonest case: no delay, one horizon, and only N, TOTAL and MEAN to update."""
    memory = work.memory
    if rewards == BERNOULLI:
        for i in range(0, block.episodes, WIDTH):
            u = _pulled_arms_variate(
                block, work, i, 0, load(memory, N * block.stride + block.arms * block.episodes + i)
            )
            _count(memory, block, i, 1, _bernoulli_reward(memory, block, i, u))
    else:
        draw_rewards(rewards, block, work, 0)
        for i in range(0, block.episodes, WIDTH):
            _count(memory, block, i, 1, load(work.paid, i))


@inline
def draw_and_hold(rewards: int, block: Block, work: Work, with_squares: bool) -> None:
    """Draw rewards and add them to the COMING rows, where they wait for `count_batch`."""
    memory, stride, spare = work.memory, block.stride, block.arms * block.episodes
    if rewards != BERNOULLI:
        draw_rewards(rewards, block, work, 0)
    for i in range(0, block.episodes, WIDTH):
        n, total = COMING_N * stride + spare + i, COMING_TOTAL * stride + spare + i
        if rewards == BERNOULLI:
            reward = _bernoulli_reward(
                memory, block, i, _pulled_arms_variate(block, work, i, 0, load(memory, n))
            )
        else:
            reward = load(work.paid, i)
        pulls, earlier = load(memory, n) + 1, load(memory, total)
        store(memory, n, pulls)
        store(memory, total, earlier + reward)
        if with_squares and rewards != BERNOULLI:
            _add_square(memory, COMING_SQUARES * stride + spare + i, reward, pulls, earlier)


@separate()
def count_batch(rewards: int, block: Block, memory: Array, with_squares: bool) -> None:
    """End a batch: update every arm's statistics from the COMING rows."""
    stride = block.stride
    for i in range(0, block.arms * block.episodes, WIDTH):
        n, total = load(memory, COMING_N * stride + i), load(memory, COMING_TOTAL * stride + i)
        mean = total / at_least(n, 1)
        store(memory, N * stride + i, n)
        store(memory, TOTAL * stride + i, total)
        store(memory, MEAN * stride + i, mean)
        if with_squares:
            store(memory, STD * stride + i, _deviation(rewards, memory, COMING_SQUARES * stride + i, n, mean))


@separate()
def show_pending(block: Block, memory: Array) -> None:
    """Fill the PENDING row with each arm's pulls that are not yet counted."""
    for i in range(0, block.arms * block.episodes, WIDTH):
        pending = load(memory, COMING_N * block.stride + i) - load(memory, N * block.stride + i)
        store(memory, PENDING * block.stride + i, pending)


@separate()
def show_best_other(block: Block, memory: Array) -> None:
    """Fill the BEST_OTHER row. The first pass uses that row as scratch for each arm's own mean."""
    row = BEST_OTHER * block.stride
    for i in range(0, block.episodes, WIDTH):
        best = second = full(-np.inf, memory)
        for place in range(place_of(block, 0, i), place_of(block, block.arms, i), WIDTH):
            mean = load(memory, TOTAL * block.stride + place) / at_least(
                load(memory, N * block.stride + place), 1
            )
            best, second = at_least(mean, best), at_least(at_most(mean, best), second)
            store(memory, row + place, mean)
        for place in range(place_of(block, 0, i), place_of(block, block.arms, i), WIDTH):
            store(memory, row + place, where(load(memory, row + place) == best, second, best))


@inline
def _add_square(memory: Array, squares: int, reward: Lanes, n: Lanes, earlier_total: Lanes) -> None:
    """Welford's update for the n-th reward. A plain sum of squares suffers cancellation when the mean is large."""
    gap = reward - earlier_total / at_least(n - 1, 1)
    store(memory, squares, load(memory, squares) + gap * gap * (n - 1) / n)


@inline
def _deviation(rewards: int, memory: Array, squares: int, n: Lanes, mean: Lanes) -> Lanes:
    return bernoulli_deviation(mean) if rewards == BERNOULLI else sqrt(at_least(load(memory, squares) / n, 0))


@inline
def _count(memory: Array, block: Block, i: int, pulls: Lanes, reward: Lanes) -> tuple[Lanes, Lanes]:
    place = block.arms * block.episodes + i
    n, total = (
        load(memory, N * block.stride + place) + pulls,
        load(memory, TOTAL * block.stride + place) + reward,
    )
    store(memory, N * block.stride + place, n)
    store(memory, TOTAL * block.stride + place, total)
    store(memory, MEAN * block.stride + place, total / n)
    return n, total


@separate()
def _real_rewards(rewards: int, block: Block, memory: Array, variates: Array, paid: Array, head: int) -> None:
    """Turn the uniform `variates` into Gaussian, truncated Gaussian or revenue rewards in `paid`.

    The last two invert the normal distribution function between the probabilities LOW and LOW + SPAN. The work is
    split into passes, because the processor overlaps short chains of operations and not one long one.
    """
    stride, spare, episodes = block.stride, block.arms * block.episodes, range(0, block.episodes, WIDTH)
    if rewards != GAUSSIAN:
        for i in episodes:
            low, span = load(memory, LOW * stride + spare + i), load(memory, SPAN * stride + spare + i)
            u = convert(low, variates) + load(variates, i) * convert(span, variates)
            store(variates, 2 * block.episodes + i, u)
            store(variates, i, at_most(at_least(u, 2.0**-33), 1 - 2.0**-24))
    for i in episodes:
        store(variates, block.episodes + i, noise.remoteness(load(variates, i)))
    for i in episodes:
        z = convert(noise.quantile_from(load(variates, i), load(variates, block.episodes + i)), memory)
        store(
            paid,
            head + i,
            load(memory, LOCATION * stride + spare + i) + load(memory, SCALE * stride + spare + i) * z,
        )
    if rewards == TRUNCATED_GAUSSIAN:
        for i in episodes:
            store(paid, head + i, at_most(at_least(load(paid, head + i), 0), 1))
    elif rewards == REVENUE:
        # A sale's amount is log-normal. SPAN is one over the probability of a sale, so a draw past 1 is no sale.
        for i in episodes:
            amount = convert(bounded_exp(convert(load(paid, head + i), variates)), memory)
            store(paid, head + i, where(load(variates, 2 * block.episodes + i) < 1, amount, 0))


@inline
def _playing(block: Block, work: Work, i: int, t: int) -> Lanes:
    """1 for the episodes that have a pull at time t, and 0 for those that are over."""
    one = full(1, work.memory)
    return where(load(work.memory, HORIZON * block.stride + i) > t, one, 0) if work.ragged else one


@inline
def count_pull(block: Block, work: Work, t: int) -> None:
    """Add a pull to the spare arm's COMING_N, while its reward waits in the queue."""
    for i in range(0, block.episodes, WIDTH):
        place = COMING_N * block.stride + block.arms * block.episodes + i
        store(work.memory, place, load(work.memory, place) + _playing(block, work, i, t))


@inline
def observe(plan: Plan, setup: BanditSetup, block: Block, work: Work, tail: int, t: int) -> None:
    """Add the oldest uncounted reward, which is at `tail`, to the spare arm's statistics."""
    memory, stride, spare = work.memory, block.stride, block.arms * block.episodes
    for i in range(0, block.episodes, WIDTH):
        place, one = spare + i, _playing(block, work, i, t)
        reward = load(work.paid, tail + i) * one
        before, earlier = load(memory, MEAN * stride + place), load(memory, TOTAL * stride + place)
        n, total = _count(memory, block, i, one, reward)
        if plan.uses[STD]:
            squares = SQUARES * stride + place
            if setup.rewards != BERNOULLI:
                _add_square(memory, squares, reward, n, earlier)
            store(memory, STD * stride + place, _deviation(setup.rewards, memory, squares, n, total / n))
        if setup.step_size:
            store(memory, MEAN * stride + place, before + setup.step_size * (reward - before))
    if uses_recent(plan):
        _observe_recent(setup.retention, block, memory, work.paid, tail)


@separate()
def _observe_recent(retention: float, block: Block, memory: Array, paid: Array, tail: int) -> None:
    weights, means, spare = RECENT_N * block.stride, RECENT_MEAN * block.stride, block.arms * block.episodes
    for i in range(0, spare + block.episodes, WIDTH):
        store(memory, weights + i, at_least(load(memory, weights + i) * retention, RECENT_FLOOR))
    for i in range(0, block.episodes, WIDTH):
        weight, mean = load(memory, weights + spare + i) + 1, load(memory, means + spare + i)
        store(memory, weights + spare + i, weight)
        store(memory, means + spare + i, mean + (load(paid, tail + i) - mean) / weight)
