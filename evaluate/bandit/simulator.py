"""The bandit simulator: blocks of episodes in lockstep, with the formula interpreted."""

import numpy as np

from formulasmith.evaluate.bandit import drift, rules, turns
from formulasmith.evaluate.bandit.accounts import record, settle
from formulasmith.evaluate.bandit.layout import (
    ARMS,
    AT_ONCE,
    BY_BATCH,
    COMING_N,
    FIELD_LOCATION,
    FIELDS,
    FROM_QUEUE,
    HORIZON,
    INDEX,
    LEFT,
    LOCATION,
    MEAN,
    PENDING,
    QUANTILE,
    RECENT_MEAN,
    RECENT_N,
    ROWS,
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
from formulasmith.evaluate.bandit.moves import has_streaks, moves_for, uses_recent, way_of_counting
from formulasmith.evaluate.bandit.updates import (
    count_batch,
    count_pull,
    draw_and_count,
    draw_and_hold,
    draw_rewards,
    observe,
    show_pending,
)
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
from formulasmith.formulas.jit import hot, inline, kernel
from formulasmith.formulas.simd import (
    WIDTH,
    convert,
    load,
    store,
)
from formulasmith.formulas.vector_math import at_least

_ROW_BYTES, _ARM_BYTES = 6144, 1536
"""Long enough to pay for an instruction's dispatch, short enough that a formula's rows stay in L1."""
_QUEUE_ENTRIES = 1 << 20
_START_AT_ZERO = (
    MEAN,
    STD,
    N,
    TOTAL,
    PENDING,
    RECENT_MEAN,
    RECENT_N,
    SQUARES,
    QUANTILE,
    *range(COMING_N, ROWS),
)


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
    levels[ARMS], levels[T] = FIXED, STEP
    ragged = False
    for episode in range(episodes):
        ragged |= 0 < job.horizons[episode] < horizon
    levels[LEFT] = MIXED if ragged else STEP
    levels[PENDING] = levels[RECENT_N] = levels[RECENT_MEAN] = MIXED
    store(memory, ARMS * stride, arm_count)

    for policy in range(len(job.rules)):
        plan = lay_out(programs, policy, levels, memory, stride)
        counting = way_of_counting(plan, setup, arm_count, ragged)
        moves = moves_for(plan, setup, stride, counting)
        work = Work(policy, memory, keys, pulled, paid, luck, moves, groups, ragged, counting)
        for first in range(0, episodes, width):
            block = Block(arm_count, min(width, episodes - first), stride, first)
            _play(plan, job, setup, block, work)
            if not setup.drift:
                settle(job, policy, setup, block, memory, counts)


@hot
def _play(plan: Plan, job: Job, setup: Setup, block: Block, work: Work) -> None:
    """One block of episodes."""
    memory, states, moves = work.memory, block.arms * block.episodes, work.moves
    horizon = _reset(job, block, memory, work.keys)
    run(plan, STATE, memory, 0, states)
    _set_clock(plan, block, work, setup.opening, horizon)
    queued, by_batch = work.counting == FROM_QUEUE, work.counting == BY_BATCH
    plain = not (queued or uses_recent(plan) or work.ragged or setup.step_size or plan.uses[STD])
    streaks = job.rules[work.policy] == rules.GREEDY and has_streaks(plan, setup, work.counting)
    ring = (min(setup.batch + setup.delay, horizon) if queued else 1) * block.episodes
    groups, head, tail, seen = turns.relist(block, work, plan.result, False), 0, 0, 0
    until_update, next_turn = setup.batch, 0.0
    for t in range(horizon):
        if setup.drift:
            if t >= next_turn:
                next_turn = drift.aim(job, setup.drift, block, memory, t)
            drift.move(block, memory, t)
        _decide(plan, job, setup, block, work, groups, head, t, horizon)
        if setup.drift or job.trace.shape[1]:
            record(job, work.policy, setup, block, memory, work.pulled, head, t)
        turns.fetch(block, work, moves.before_pull, groups, head)
        until_update = (until_update or setup.batch) - 1
        streaks_go_on = streaks and setup.opening <= t < horizon - 1
        if by_batch:
            draw_and_hold(setup.rewards, block, work, plan.uses[STD] != 0)
            groups = turns.relist(block, work, plan.result, streaks_go_on and until_update > 0)
            turns.write_back(block, work, moves.after_pull, groups, head)
            if not until_update:
                count_batch(setup.rewards, block, memory, plan.uses[STD] != 0)
                run(plan, STATE, memory, 0, states)
            continue
        if plain:
            draw_and_count(setup.rewards, block, work)
        else:
            draw_rewards(setup.rewards, block, work, head)
        if queued:
            count_pull(block, work, t)
            turns.write_back(block, work, moves.after_pull, groups, head)
        head = 0 if head + block.episodes == ring else head + block.episodes
        while not until_update and seen + setup.delay <= t:
            if queued:
                turns.fetch(block, work, moves.before_count, groups, tail)
            if not plain:
                observe(plan, setup, block, work, tail, t)
            run(plan, STATE, memory, states, states + block.episodes)
            if streaks:
                groups = turns.relist(block, work, plan.result, streaks_go_on)
            turns.write_back(block, work, moves.after_count, groups, tail)
            tail = 0 if tail + block.episodes == ring else tail + block.episodes
            seen += 1
    if work.counting != AT_ONCE:
        show_pending(block, memory)


@inline
def _decide(
    plan: Plan, job: Job, setup: Setup, block: Block, work: Work, groups: int, slot: int, t: int, horizon: int
) -> None:
    if t < setup.opening:
        for i in range(0, block.episodes, WIDTH):
            store(work.pulled, slot + i, t % block.arms)
    else:
        if work.ragged:
            _count_down(block, work.memory, t)
        if plan.uses[PENDING] and work.counting != AT_ONCE:
            show_pending(block, work.memory)
        run(plan, MIXED, work.memory, 0, block.arms * block.episodes)
        _set_clock(plan, block, work, t + 1, horizon)  # early, so that the next step need not wait for it
        source, rule = plan.result, job.rules[work.policy]
        if rule != rules.GREEDY:
            rules.apply(rule, job.settings[work.policy], work.memory, block, work.keys, source, t)
            source = INDEX * block.stride
        turns.choose(job, block, work, groups, source, slot, t)


@hot
def _reset(job: Job, block: Block, memory: Array, keys: Array) -> int:
    """Start the block's episodes, and return the longest horizon among them."""
    for row in _START_AT_ZERO:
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


@inline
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
