"""The bandit simulator: blocks of episodes in lockstep, with the formula interpreted."""

from typing import NamedTuple

import numpy as np

from formulasmith.evaluate import noise
from formulasmith.evaluate.bandit import posterior, rules
from formulasmith.evaluate.bandit.layout import (
    ARMS,
    BERNOULLI,
    FIELD_LOCATION,
    FIELD_MEAN,
    FIELDS,
    GAUSSIAN,
    HORIZON,
    INDEX,
    LEFT,
    LOCATION,
    LOW,
    MEAN,
    PENDING,
    QUANTILE,
    RECENT_MEAN,
    RECENT_N,
    ROWS,
    SCALE,
    SPAN,
    SQUARES,
    STD,
    TOTAL,
    TRUNCATED_GAUSSIAN,
    Block,
    N,
    Setup,
    T,
    episode_keys,
    fetch,
    field,
    fill,
    write_back,
)
from formulasmith.evaluate.choice import argmax, count_faults
from formulasmith.formulas.interpreter import (
    FIXED,
    MIXED,
    STATE,
    STEP,
    Array,
    Plan,
    Programs,
    aligned_zeros,
    allocate,
    lay_out,
    run,
)
from formulasmith.formulas.jit import helper, hot, inline, kernel
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    convert,
    count,
    full,
    load,
    sqrt,
    store,
    where,
)
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp, lane_sum

_ROW_BYTES, _ARM_BYTES = 6144, 1536
"""Long enough to pay for an instruction's dispatch, short enough that a formula's rows stay in L1."""
_QUEUE_ENTRIES = 1 << 20


class Job(NamedTuple):
    """The arrays of one call. The number of episodes is a multiple of WIDTH."""

    arms: Array  # (fields, arms, episodes)
    horizons: Array  # (episodes,), 0 for padding
    keys: Array  # (2, episodes), uint32
    rules: Array  # (policies,)
    settings: Array  # (policies, rules.SETTINGS)
    regrets: Array  # out: (policies, episodes)
    faults: Array  # out: (policies, 2): indices that were NaN, and that were infinite
    trace: Array  # out: (policies, steps, 3): sums of regret, best-arm pulls and expected reward; may have no steps


class _Work(NamedTuple):
    policy: int
    memory: Array
    keys: Array
    pulled: Array
    """With `paid`, a ring of the pulls whose rewards are still to be counted."""
    paid: Array
    fetched: Array
    written: Array
    ragged: bool
    """Whether the horizons differ."""


@kernel
def simulate(programs: Programs, job: Job, setup: Setup, like: Array) -> None:
    """Play every policy on every episode, in the precision of `like`."""
    arm_count, episodes = job.arms.shape[1], job.arms.shape[2]
    horizon = int(job.horizons.max())
    waiting = min(setup.batch + setup.delay, horizon)
    fitting = min(
        min(_ROW_BYTES // arm_count, _ARM_BYTES) // like.itemsize, _QUEUE_ENTRIES // waiting, episodes
    )
    width = max(fitting // WIDTH * WIDTH, WIDTH)
    stride = (arm_count + 1) * width + WIDTH
    memory = allocate(programs, ROWS, stride, like)
    pulled, paid = aligned_zeros(waiting * width, np.empty(0, np.int32)), aligned_zeros(waiting * width, like)
    keys = aligned_zeros(2 * width, job.keys)
    counts = np.empty(3 * arm_count * WIDTH)

    levels = np.full(ROWS, STATE)
    levels[ARMS], levels[T], levels[LEFT] = FIXED, STEP, STEP
    for episode in range(episodes):
        if 0 < job.horizons[episode] < horizon:
            levels[LEFT] = MIXED
    levels[PENDING] = levels[RECENT_N] = levels[RECENT_MEAN] = MIXED
    store(memory, ARMS * stride, arm_count)

    for policy in range(len(job.rules)):
        plan = lay_out(programs, policy, levels, memory, stride)
        fetched, written = _moved_rows(plan, setup, stride)
        work = _Work(policy, memory, keys, pulled, paid, fetched, written, levels[LEFT] == MIXED)
        for first in range(0, episodes, width):
            block = Block(arm_count, min(width, episodes - first), stride, first)
            _play(plan, job, setup, block, work)
            if not setup.drift:
                _settle(job, policy, setup, block, memory, counts)


@helper
def _moved_rows(plan: Plan, setup: Setup, stride: int) -> tuple[Array, Array]:
    """Offsets of the rows that this formula needs fetched to the spare arm, and written back from it."""
    fetched, written = np.zeros_like(plan.kept), plan.kept.copy()
    fetched[N] = fetched[TOTAL] = 1
    fetched[MEAN] = setup.step_size > 0
    fetched[PENDING] = setup.batch + setup.delay > 1
    fetched[SQUARES] = plan.uses[STD] * (setup.rewards != BERNOULLI)
    fetched[RECENT_N] = fetched[RECENT_MEAN] = plan.uses[RECENT_N] | plan.uses[RECENT_MEAN]
    for row in range(ROWS):
        written[row] |= fetched[row]
    fetched[LOCATION] = 1
    fetched[SCALE] = setup.rewards != BERNOULLI
    fetched[LOW] = fetched[SPAN] = setup.rewards > GAUSSIAN
    return _offsets_in_threes(fetched, stride), _offsets_in_threes(written, stride)


@helper
def _offsets_in_threes(wanted: Array, stride: int) -> Array:
    offsets, length = np.full(len(wanted) + 2, N * stride), 0
    for row in range(len(wanted)):
        if wanted[row]:
            offsets[length] = row * stride
            length += 1
    return offsets[: (length + 2) // 3 * 3]


@hot
def _play(plan: Plan, job: Job, setup: Setup, block: Block, work: _Work) -> None:
    """One block of episodes."""
    memory, states = work.memory, block.arms * block.episodes
    horizon = _reset(job, block, memory, work.keys)
    run(plan, STATE, memory, 0, states)
    delayed = setup.batch + setup.delay > 1
    ring = min(setup.batch + setup.delay, horizon) * block.episodes
    head = tail = seen = 0
    until_update = setup.batch
    for t in range(horizon):
        if setup.drift:
            _move_means(job, setup, block, memory, t)
        if t < setup.opening:
            for i in range(0, block.episodes, WIDTH):
                store(work.pulled, head + i, t % block.arms)
        else:
            store(memory, T * block.stride, t)
            if work.ragged:
                _count_down(block, memory, t)
            else:
                store(memory, LEFT * block.stride, horizon - t)
            run(plan, STEP, memory, 0, WIDTH)
            run(plan, MIXED, memory, 0, states)
            source, rule = plan.result, job.rules[work.policy]
            if rule != rules.GREEDY:
                rules.apply(rule, job.settings[work.policy], memory, block, work.keys, source, t)
                source = INDEX * block.stride
            _choose(job, block, work, source, head, t)
        if setup.drift or job.trace.shape[1]:
            _record(job, work.policy, setup, block, memory, work.pulled, head, t)
        _fetch(block, work, head)
        _draw_rewards(setup.rewards, block, work, head, delayed)
        if delayed:
            _add_pending(block, work, t, 1)
            write_back(memory, block, work.fetched, work.pulled, head)
        head = 0 if head + block.episodes == ring else head + block.episodes
        until_update -= 1
        if until_update == 0:
            until_update = setup.batch
            while seen + setup.delay <= t:
                if delayed:
                    _fetch(block, work, tail)
                    _add_pending(block, work, t, -1)
                _observe(plan, setup, block, work, tail, t)
                _write_back(block, work, tail)
                tail = 0 if tail + block.episodes == ring else tail + block.episodes
                seen += 1


@hot
def _reset(job: Job, block: Block, memory: Array, keys: Array) -> int:
    """Start the block's episodes, and return the longest horizon among them."""
    for row in (MEAN, STD, N, TOTAL, PENDING, RECENT_MEAN, RECENT_N, SQUARES, QUANTILE):
        fill(memory, block, row, 0.0)
    for i in range(0, block.episodes, WIDTH):
        for half in range(2):
            store(keys, half * block.episodes + i, load(job.keys, half * job.keys.shape[1] + block.first + i))
        store(memory, HORIZON * block.stride + i, convert(load(job.horizons, block.first + i), memory))
        for offset in range(FIELDS - FIELD_LOCATION):
            for k in range(block.arms):
                value = convert(field(job.arms, block, FIELD_LOCATION + offset, k, i), memory)
                store(memory, (LOCATION + offset) * block.stride + k * block.episodes + i, value)
    horizon = 0.0
    for episode in range(block.first, block.first + block.episodes):
        horizon = max(horizon, job.horizons[episode])
    return int(horizon)


@hot
def _count_down(block: Block, memory: Array, t: int) -> None:
    for i in range(0, block.episodes, WIDTH):
        left = at_least(load(memory, HORIZON * block.stride + i) - t, 1)
        for k in range(block.arms):
            store(memory, LEFT * block.stride + k * block.episodes + i, left)


@hot
def _move_means(job: Job, setup: Setup, block: Block, memory: Array, t: int) -> None:
    """Means drift along straight lines from one drawn set to the next."""
    for i in range(0, block.episodes, WIDTH):
        progress = t * setup.drift / at_least(load(job.horizons, block.first + i), 1)
        for k in range(block.arms):
            mean = at_least(1 - progress, 0) * field(job.arms, block, FIELD_MEAN, k, i)
            for knot in range(setup.drift):
                weight = at_least(at_most(progress - knot, (knot + 2) - progress), 0)
                mean += weight * field(job.arms, block, FIELDS + knot, k, i)
            store(memory, LOCATION * block.stride + k * block.episodes + i, convert(mean, memory))


# Two arms are the commonest case. Told so, LLVM unrolls the loops over arms.


@inline
def _two_arms(block: Block) -> Block:
    return Block(2, block.episodes, block.stride, block.first)


@inline
def _fetch(block: Block, work: _Work, start: int) -> None:
    if block.arms == 2:
        fetch(work.memory, _two_arms(block), work.fetched, work.pulled, start)
    else:
        fetch(work.memory, block, work.fetched, work.pulled, start)


@inline
def _write_back(block: Block, work: _Work, start: int) -> None:
    if block.arms == 2:
        write_back(work.memory, _two_arms(block), work.written, work.pulled, start)
    else:
        write_back(work.memory, block, work.written, work.pulled, start)


@inline
def _choose(job: Job, block: Block, work: _Work, source: int, head: int, t: int) -> None:
    if block.arms == 2:
        _choose_best(job, _two_arms(block), work, source, head, t)
    else:
        _choose_best(job, block, work, source, head, t)


@inline
def _choose_best(job: Job, block: Block, work: _Work, source: int, head: int, t: int) -> None:
    for i in range(0, block.episodes, WIDTH):
        keys = episode_keys(work.keys, block, i)
        arm, all_finite = argmax(work.memory, source + i, block.episodes, block.arms, keys, t)
        store(work.pulled, head + i, arm)
        if not all_finite:
            playing = load(job.horizons, block.first + i) > t
            count_faults(
                work.memory, source + i, block.episodes, block.arms, playing, job.faults[work.policy]
            )


@inline
def _draw_rewards(rewards: int, block: Block, work: _Work, head: int, delayed: bool) -> None:
    """A reward depends on the episode, the arm and how often the arm was pulled before."""
    memory, stride = work.memory, block.stride
    for i in range(0, block.episodes, WIDTH):
        spare = block.arms * block.episodes + i
        earlier = load(memory, N * stride + spare)
        if delayed:
            earlier += load(memory, PENDING * stride + spare)
        arm = convert(load(work.pulled, head + i), np.uint32)
        u = noise.uniform(episode_keys(work.keys, block, i), convert(earlier, np.uint32), arm)
        if rewards == BERNOULLI:
            reward = where(convert(u, memory) < load(memory, LOCATION * stride + spare), 1, full(0, memory))
        else:
            reward = _real_reward(rewards, memory, stride, spare, u)
        store(work.paid, head + i, reward)


@inline
def _real_reward(rewards: int, memory: Array, stride: int, spare: int, u: Lanes) -> Lanes:
    """A normal variate from the part of its distribution that runs from LOW to LOW + SPAN."""
    if rewards != GAUSSIAN:
        u = convert(load(memory, LOW * stride + spare), u) + u * convert(
            load(memory, SPAN * stride + spare), u
        )
    z = convert(noise.normal_quantile(at_most(at_least(u, 2.0**-33), 1 - 2.0**-24)), memory)
    reward = load(memory, LOCATION * stride + spare) + load(memory, SCALE * stride + spare) * z
    if rewards == GAUSSIAN:
        return reward
    if rewards == TRUNCATED_GAUSSIAN:
        return at_most(at_least(reward, 0), 1)
    # Revenue is log-normal. Its SPAN is one over the chance of a sale, and a draw past 1 is no sale.
    return where(u < 1, convert(bounded_exp(convert(reward, u)), memory), 0)


@inline
def _playing(block: Block, work: _Work, i: int, t: int) -> Lanes:
    """1 for the episodes that have a pull at time t, and 0 for those that are over."""
    one = full(1, work.memory)
    return where(load(work.memory, HORIZON * block.stride + i) > t, one, 0) if work.ragged else one


@inline
def _add_pending(block: Block, work: _Work, t: int, change: int) -> None:
    for i in range(0, block.episodes, WIDTH):
        place = PENDING * block.stride + block.arms * block.episodes + i
        store(work.memory, place, load(work.memory, place) + change * _playing(block, work, i, t))


@inline
def _observe(plan: Plan, setup: Setup, block: Block, work: _Work, tail: int, t: int) -> None:
    """In the spare arm, count the oldest reward awaited, and run the formula's STATE part."""
    memory, stride, spare = work.memory, block.stride, block.arms * block.episodes
    for i in range(0, block.episodes, WIDTH):
        place, one = spare + i, _playing(block, work, i, t)
        reward = load(work.paid, tail + i) * one
        n, total = load(memory, N * stride + place) + one, load(memory, TOTAL * stride + place) + reward
        store(memory, N * stride + place, n)
        store(memory, TOTAL * stride + place, total)
        mean = total / n
        if plan.uses[STD]:
            squares = total
            if setup.rewards != BERNOULLI:
                squares = load(memory, SQUARES * stride + place) + reward * reward
                store(memory, SQUARES * stride + place, squares)
            store(memory, STD * stride + place, sqrt(at_least(squares / n - mean * mean, 0)))
        if setup.step_size:
            mean = load(memory, MEAN * stride + place)
            mean += setup.step_size * (reward - mean)
        store(memory, MEAN * stride + place, mean)
    if plan.uses[RECENT_N] or plan.uses[RECENT_MEAN]:
        _observe_recent(setup.retention, block, memory, work.paid, tail)
    run(plan, STATE, memory, spare, spare + block.episodes)


@hot
def _observe_recent(retention: float, block: Block, memory: Array, paid: Array, tail: int) -> None:
    weights, means, spare = RECENT_N * block.stride, RECENT_MEAN * block.stride, block.arms * block.episodes
    for i in range(0, spare + block.episodes, WIDTH):
        store(memory, weights + i, at_least(load(memory, weights + i) * retention, RECENT_FLOOR))
    for i in range(0, block.episodes, WIDTH):
        weight, mean = load(memory, weights + spare + i) + 1, load(memory, means + spare + i)
        store(memory, weights + spare + i, weight)
        store(memory, means + spare + i, mean + (load(paid, tail + i) - mean) / weight)


RECENT_FLOOR = 1e-9
"""`recent_n` decays no further, so that dividing by it stays finite however long an arm rests."""


@hot
def _record(
    job: Job, policy: int, setup: Setup, block: Block, memory: Array, pulled: Array, head: int, t: int
) -> None:
    """Regret pull by pull, for curves and for means that move."""
    for i in range(0, block.episodes, WIDTH):
        arm = load(pulled, head + i)
        best = chosen = full(-np.inf, np.float64)
        for k in range(block.arms):
            mean = field(job.arms, block, FIELD_MEAN, k, i)
            if setup.drift:
                mean = convert(load(memory, LOCATION * block.stride + k * block.episodes + i), mean)
            best, chosen = at_least(mean, best), where(arm == k, mean, chosen)
        playing = load(job.horizons, block.first + i) > t
        lost = where(playing, best - chosen, 0)
        place = policy * job.regrets.shape[1] + block.first + i
        store(job.regrets, place, load(job.regrets, place) + lost)
        if job.trace.shape[1]:
            job.trace[policy, t, 0] += lane_sum(lost)
            job.trace[policy, t, 1] += count(playing & (lost == 0))
            job.trace[policy, t, 2] += lane_sum(where(playing, chosen, 0))


@hot
def _settle(job: Job, policy: int, setup: Setup, block: Block, memory: Array, counts: Array) -> None:
    for i in range(0, block.episodes, WIDTH):
        for k in range(block.arms):
            place = k * block.episodes + i
            n = convert(load(memory, N * block.stride + place), counts)
            store(counts, 3 * k * WIDTH, n + convert(load(memory, PENDING * block.stride + place), counts))
            store(counts, (3 * k + 1) * WIDTH, n)
            store(counts, (3 * k + 2) * WIDTH, convert(load(memory, TOTAL * block.stride + place), counts))
        lost = posterior.regret(counts, job.arms, block, setup, i)
        store(job.regrets, policy * job.regrets.shape[1] + block.first + i, lost)
