"""The bandit simulator: blocks of episodes in lockstep, with the formula interpreted."""

import numpy as np

from formulasmith.evaluate.bandit import rules, turns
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
    field,
    fill,
    place_of,
)
from formulasmith.evaluate.bandit.updates import add_pending, draw_and_count, draw_rewards, observe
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
from formulasmith.formulas.jit import helper, hot, kernel, pasted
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
    keys, luck = aligned_zeros(2 * width, job.keys), aligned_zeros(3 * width, np.empty(0, np.float32))
    counts, groups = np.empty(3 * arm_count * WIDTH), np.empty(width // WIDTH, np.int64)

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
        work = Work(policy, memory, keys, pulled, paid, luck, fetched, written, groups, levels[LEFT] == MIXED)
        for first in range(0, episodes, width):
            block = Block(arm_count, min(width, episodes - first), stride, first)
            _play(plan, job, setup, block, work)
            if not setup.drift:
                settle(job, policy, setup, block, memory, counts)


@helper
def _moved_rows(plan: Plan, setup: Setup, stride: int) -> tuple[Array, Array]:
    """Offsets of the rows that this formula needs fetched to the spare arm, and written back from it."""
    fetched, written = np.zeros(len(plan.kept), np.int64), plan.kept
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
    offsets, length = np.full((len(wanted) // 3 + 1, 3), N * stride), 0
    for row in range(len(wanted)):
        if wanted[row]:
            offsets[length // 3, length % 3] = row * stride
            length += 1
    return offsets[: (length + 2) // 3]


@hot
def _play(plan: Plan, job: Job, setup: Setup, block: Block, work: Work) -> None:
    """One block of episodes."""
    memory, states, rule = work.memory, block.arms * block.episodes, job.rules[work.policy]
    horizon = _reset(job, block, memory, work.keys)
    run(plan, STATE, memory, 0, states)
    _set_clock(plan, block, work, setup.opening, horizon)
    delayed, recent = setup.batch + setup.delay > 1, plan.uses[RECENT_N] or plan.uses[RECENT_MEAN]
    plain = not (delayed or recent or work.ragged or setup.step_size or plan.uses[STD])
    timeless = plan.bounds[MIXED] == plan.bounds[MIXED + 1] and not (plan.uses[LEFT] or recent)
    streaks = timeless and rule == rules.GREEDY and not (delayed or setup.drift)
    groups, ring = turns.list_all(block, work), min(setup.batch + setup.delay, horizon) * block.episodes
    head = tail = seen = 0
    until_update = setup.batch
    for t in range(horizon):
        if setup.drift:
            _move_means(job, setup, block, memory, t)
        if t < setup.opening:
            for i in range(0, block.episodes, WIDTH):
                store(work.pulled, head + i, t % block.arms)
        else:
            if work.ragged:
                _count_down(block, memory, t)
            run(plan, MIXED, memory, 0, states)
            _set_clock(plan, block, work, t + 1, horizon)  # early, so that the next step need not wait for it
            source = plan.result
            if rule != rules.GREEDY:
                rules.apply(rule, job.settings[work.policy], memory, block, work.keys, source, t)
                source = INDEX * block.stride
            turns.choose(job, block, work, groups, source, head, t)
        if setup.drift or job.trace.shape[1]:
            record(job, work.policy, setup, block, memory, work.pulled, head, t)
        turns.fetch(block, work, groups, head)
        if plain:
            draw_and_count(setup.rewards, block, work)
        else:
            draw_rewards(setup.rewards, block, work, head)
        if delayed:
            add_pending(block, work, t, 1)
            turns.write_back(block, work, work.fetched, groups, head)
        head = 0 if head + block.episodes == ring else head + block.episodes
        until_update -= 1
        if until_update == 0:
            until_update = setup.batch
            while seen + setup.delay <= t:
                if delayed:
                    turns.fetch(block, work, groups, tail)
                    add_pending(block, work, t, -1)
                if not plain:
                    observe(plan, setup, block, work, tail, t)
                run(plan, STATE, memory, states, states + block.episodes)
                if streaks and t + 1 == horizon:
                    groups = turns.list_all(block, work)
                elif streaks and t >= setup.opening:
                    groups = turns.list_overtaken(block, work, plan.result)
                turns.write_back(block, work, work.written, groups, tail)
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
                store(memory, (LOCATION + offset) * block.stride + place_of(block, k, i), value)
    horizon = 0.0
    for episode in range(block.first, block.first + block.episodes):
        horizon = max(horizon, job.horizons[episode])
    return int(horizon)


@pasted
def _set_clock(plan: Plan, block: Block, work: Work, t: int, horizon: int) -> None:
    store(work.memory, T * block.stride, t)
    if not work.ragged:
        store(work.memory, LEFT * block.stride, horizon - t)
    run(plan, STEP, work.memory, 0, WIDTH)


@hot
def _count_down(block: Block, memory: Array, t: int) -> None:
    for i in range(0, block.episodes, WIDTH):
        left = at_least(load(memory, HORIZON * block.stride + i) - t, 1)
        for k in range(block.arms):
            store(memory, LEFT * block.stride + place_of(block, k, i), left)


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
            store(memory, LOCATION * block.stride + place_of(block, k, i), convert(mean, memory))
