"""The bandit simulator: blocks of episodes in lockstep, with the formula interpreted."""

import numpy as np

from formulasmith.evaluate.bandit import rules
from formulasmith.evaluate.bandit.accounts import record, settle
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
    Block,
    Job,
    N,
    Setup,
    T,
    Work,
    episode_keys,
    fetch,
    field,
    fill,
    write_back,
)
from formulasmith.evaluate.bandit.updates import add_pending, draw_and_count, draw_rewards, observe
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
    convert,
    load,
    store,
)
from formulasmith.formulas.vector_math import at_least, at_most

_ROW_BYTES, _ARM_BYTES = 6144, 1536
"""Long enough to pay for an instruction's dispatch, short enough that a formula's rows stay in L1."""
_QUEUE_ENTRIES = 1 << 20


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
        work = Work(policy, memory, keys, pulled, paid, fetched, written, levels[LEFT] == MIXED)
        for first in range(0, episodes, width):
            block = Block(arm_count, min(width, episodes - first), stride, first)
            _play(plan, job, setup, block, work)
            if not setup.drift:
                settle(job, policy, setup, block, memory, counts)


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
def _play(plan: Plan, job: Job, setup: Setup, block: Block, work: Work) -> None:
    """One block of episodes."""
    memory, states = work.memory, block.arms * block.episodes
    horizon = _reset(job, block, memory, work.keys)
    run(plan, STATE, memory, 0, states)
    delayed = setup.batch + setup.delay > 1
    statistics = plan.uses[STD] or plan.uses[RECENT_N] or plan.uses[RECENT_MEAN]
    plain = not (delayed or work.ragged or setup.step_size or statistics)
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
            record(job, work.policy, setup, block, memory, work.pulled, head, t)
        _fetch(block, work, head)
        if not plain:
            draw_rewards(setup.rewards, block, work, head)
        elif setup.rewards == BERNOULLI:  # told so, LLVM drops the other families from the loop
            draw_and_count(BERNOULLI, block, work)
        else:
            draw_and_count(setup.rewards, block, work)
        if delayed:
            add_pending(block, work, t, 1)
            write_back(memory, block, work.fetched, work.pulled, head)
        head = 0 if head + block.episodes == ring else head + block.episodes
        until_update -= 1
        if until_update == 0:
            until_update = setup.batch
            while seen + setup.delay <= t:
                if delayed:
                    _fetch(block, work, tail)
                    add_pending(block, work, t, -1)
                if not plain:
                    observe(plan, setup, block, work, tail, t)
                run(plan, STATE, memory, states, states + block.episodes)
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
def _fetch(block: Block, work: Work, start: int) -> None:
    if block.arms == 2:
        fetch(work.memory, _two_arms(block), work.fetched, work.pulled, start)
    else:
        fetch(work.memory, block, work.fetched, work.pulled, start)


@inline
def _write_back(block: Block, work: Work, start: int) -> None:
    if block.arms == 2:
        write_back(work.memory, _two_arms(block), work.written, work.pulled, start)
    else:
        write_back(work.memory, block, work.written, work.pulled, start)


@inline
def _choose(job: Job, block: Block, work: Work, source: int, head: int, t: int) -> None:
    if block.arms == 2:
        _choose_best(job, _two_arms(block), work, source, head, t)
    else:
        _choose_best(job, block, work, source, head, t)


@inline
def _choose_best(job: Job, block: Block, work: Work, source: int, head: int, t: int) -> None:
    for i in range(0, block.episodes, WIDTH):
        keys = episode_keys(work.keys, block, i)
        arm, all_finite = argmax(work.memory, source + i, block.episodes, block.arms, keys, t)
        store(work.pulled, head + i, arm)
        if not all_finite:
            playing = load(job.horizons, block.first + i) > t
            count_faults(
                work.memory, source + i, block.episodes, block.arms, playing, job.faults[work.policy]
            )
