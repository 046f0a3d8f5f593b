"""The fast bandit simulator, which plays blocks of episodes in lockstep and interprets the formula.

Read `plain.py` first: it plays one episode in ordinary Python. `layout` defines lane, group, block, row and spare
arm, and `turns` defines streak.
"""

import numpy as np

from formulasmith.evaluate.bandit import drift, few_arms, rules, turns
from formulasmith.evaluate.bandit.accounts import must_record, record, settle, ship
from formulasmith.evaluate.bandit.layout import (
    ARMS,
    AT_ONCE,
    BEST_OTHER,
    BY_BATCH,
    COMING_N,
    FIELD_LOCATION,
    FIELD_MEAN,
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
    BanditJob,
    BanditSetup,
    Block,
    N,
    T,
    Work,
    field,
    fill,
    place_of,
)
from formulasmith.evaluate.bandit.moves import (
    has_streaks,
    moves_for,
    suits_few_arms,
    uses_recent,
    way_of_counting,
)
from formulasmith.evaluate.bandit.updates import (
    count_batch,
    count_pull,
    draw_and_count,
    draw_and_hold,
    draw_rewards,
    observe,
    show_best_other,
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
from formulasmith.formulas.jit import hot, inline, kernel, separate
from formulasmith.formulas.simd import (
    WIDTH,
    convert,
    largest,
    load,
    store,
    zeros,
)
from formulasmith.formulas.vector_math import at_least

_ROW_BYTES, _ARM_BYTES = 4096, 1536
"""The target size of a row, and the most bytes that one arm takes in it.

Rows must be long enough to pay for an instruction's dispatch, and short enough for a formula's to stay in L1.
"""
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
def simulate(programs: Programs, job: BanditJob, setup: BanditSetup, like: Array) -> None:
    """Play every policy on every episode, in the precision of `like`."""
    arm_count, episodes = job.arms.shape[1], job.arms.shape[2]
    horizon = _longest(job, 0, episodes)
    waiting = min(setup.batch + setup.delay, horizon)
    fitting = min(
        min(_ROW_BYTES // arm_count, _ARM_BYTES) // like.itemsize, _QUEUE_ENTRIES // waiting, episodes
    )
    width = max(fitting // WIDTH * WIDTH, WIDTH)
    stride = (arm_count + 1) * width + WIDTH
    memory = allocate(programs, ROWS, stride, like)
    pulled, paid = aligned_zeros(waiting * width, np.int32), aligned_zeros(waiting * width, like)
    keys, variates = aligned_zeros(2 * width, job.keys), aligned_zeros(3 * width, np.float32)
    counts, groups = aligned_zeros(3 * arm_count * WIDTH, np.float64), zeros(width // WIDTH, np.int64)

    levels = zeros(ROWS, np.int64)
    for row in range(ROWS):
        levels[row] = STATE
    levels[ARMS], levels[T] = FIXED, STEP
    ragged = job.horizons[0] < horizon  # The horizons are sorted.
    levels[LEFT] = MIXED if ragged else STEP
    levels[PENDING] = levels[RECENT_N] = levels[RECENT_MEAN] = levels[BEST_OTHER] = MIXED
    store(memory, ARMS * stride, arm_count)

    for policy in range(len(job.rules)):
        plan = lay_out(programs, policy, levels, memory, stride)
        counting = way_of_counting(plan, setup, arm_count, ragged)
        is_greedy = job.rules[policy] == rules.GREEDY
        as_few_arms = not ragged and suits_few_arms(plan, setup, counting, arm_count, horizon, is_greedy)
        moves = moves_for(plan, setup, stride, counting, as_few_arms)
        work = Work(policy, memory, keys, pulled, paid, variates, moves, groups, ragged, counting)
        for first in range(0, episodes, width):
            block = Block(arm_count, min(width, episodes - first), stride, first)
            longest = _reset(job, block, memory, keys)
            run(plan, STATE, memory, 0, arm_count * block.episodes)
            _set_clock(plan, block, work, setup.opening, longest)
            if as_few_arms:
                _play_few_arms(2 * counting + (arm_count == 2), plan, job, setup, block, work, longest)
            else:
                _play(plan, job, setup, block, work, longest)
            if counting != AT_ONCE:
                show_pending(block, memory)
            if setup.after:
                ship(job, policy, setup, block, memory)
            if not setup.drift:
                settle(job, policy, setup, block, memory, counts)


@separate(variants=6)
def _play_few_arms(
    variant: int, plan: Plan, job: BanditJob, setup: BanditSetup, block: Block, work: Work, horizon: int
) -> None:
    """Play one block of Bernoulli episodes, updating the arms in place with `few_arms`.

    `variant` is twice the way of counting, plus 1 for two arms. Each variant is compiled separately, so that LLVM
    can drop branches and loops.
    """
    counting = variant // 2
    block = Block(2 if variant % 2 else block.arms, block.episodes, block.stride, block.first)
    memory, states = work.memory, block.arms * block.episodes
    # With two arms, running a few STATE instructions on both is quicker than going through the spare arm.
    most_in_place = 3 * (block.arms == 2)
    to_spare = 2 if plan.uses[STD] else int(plan.bounds[STATE + 1] - plan.bounds[STATE] > most_in_place)
    ring, groups = min(setup.delay + 1, horizon), turns.relist(block, work, plan.result, False)
    next_turn = 0.0
    for t in range(horizon):
        if setup.drift:
            next_turn = drift.advance(job, setup.drift, block, memory, t, next_turn)
        head = tail = 0
        if counting == FROM_QUEUE:
            head = t % ring * block.episodes
            tail = (t - setup.delay) % ring * block.episodes if t >= setup.delay else -1
        if t < setup.opening:
            _take_turn(block, work, head, t)
        else:
            few_arms.choose(job, block, work, _indices(plan, job, block, work, t, horizon), head, t)
        few_arms.pull(counting, block, work, head, tail, to_spare)
        if must_record(job, setup, block, t):
            record(job, work.policy, setup, block, memory, work.pulled, head, t)
        if counting == BY_BATCH:
            if (t + 1) % setup.batch == 0:
                count_batch(setup.rewards, block, memory, plan.uses[STD] != 0)
                run(plan, STATE, memory, 0, states)
        elif to_spare and tail >= 0:
            run(plan, STATE, memory, states, states + block.episodes)
            turns.write_back_any(block, work, work.moves.after_count, groups, tail)
        elif not to_spare:
            run(plan, STATE, memory, 0, states)


@separate()
def _play(plan: Plan, job: BanditJob, setup: BanditSetup, block: Block, work: Work, horizon: int) -> None:
    """Play one block of episodes in the general way, which updates each pulled arm in the spare arm."""
    memory, states, moves = work.memory, block.arms * block.episodes, work.moves
    queued, by_batch = work.counting == FROM_QUEUE, work.counting == BY_BATCH
    plain = not (queued or uses_recent(plan) or work.ragged or setup.step_size or plan.uses[STD])
    streaks = job.rules[work.policy] == rules.GREEDY and has_streaks(plan, setup, work.counting)
    ring = (min(setup.batch + setup.delay, horizon) if queued else 1) * block.episodes
    groups, head, tail, seen = turns.relist(block, work, plan.result, False), 0, 0, 0
    until_update, next_turn = setup.batch, 0.0
    for t in range(horizon):
        if setup.drift:
            next_turn = drift.advance(job, setup.drift, block, memory, t, next_turn)
        if t < setup.opening:
            _take_turn(block, work, head, t)
        else:
            turns.choose(job, block, work, groups, _indices(plan, job, block, work, t, horizon), head, t)
        if must_record(job, setup, block, t):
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


@inline
def _take_turn(block: Block, work: Work, head: int, t: int) -> None:
    """Choose the arms round-robin, as the opening pulls do."""
    for i in range(0, block.episodes, WIDTH):
        store(work.pulled, head + i, t % block.arms)


@inline
def _indices(plan: Plan, job: BanditJob, block: Block, work: Work, t: int, horizon: int) -> int:
    """Compute every arm's index, and return the offset of the row that holds them."""
    if work.ragged:
        _count_down(block, work.memory, t)
    if plan.uses[PENDING] and work.counting != AT_ONCE:
        show_pending(block, work.memory)
    if plan.uses[BEST_OTHER]:
        show_best_other(block, work.memory)
    run(plan, MIXED, work.memory, 0, block.arms * block.episodes)
    _set_clock(plan, block, work, t + 1, horizon)  # This is done early, so that the next step need not wait.
    if job.rules[work.policy] == rules.GREEDY:
        return plan.result
    rules.apply(job, work.policy, work.memory, block, work.keys, plan.result, t)
    return INDEX * block.stride


@hot
def _reset(job: BanditJob, block: Block, memory: Array, keys: Array) -> int:
    """Start the block's episodes, and return the longest horizon among them."""
    for row in _START_AT_ZERO:
        fill(memory, block, row, 0.0)
    for i in range(0, block.episodes, WIDTH):
        for half in range(2):
            store(keys, half * block.episodes + i, load(job.keys, half * job.keys.shape[1] + block.first + i))
        store(memory, HORIZON * block.stride + i, convert(load(job.horizons, block.first + i), memory))
        only_means = len(job.arms) == 1
        for offset in range(1 if only_means else FIELDS - FIELD_LOCATION):
            for k in range(block.arms):
                value = convert(
                    field(job.arms, block, FIELD_MEAN if only_means else FIELD_LOCATION + offset, k, i),
                    memory,
                )
                store(memory, (LOCATION + offset) * block.stride + place_of(block, k, i), value)
    return _longest(job, block.first, block.first + block.episodes)


@inline
def _longest(job: BanditJob, first: int, stop: int) -> int:
    horizons = load(job.horizons, first)
    for i in range(first, stop, WIDTH):
        horizons = at_least(load(job.horizons, i), horizons)
    return int(largest(horizons))


@inline
def _set_clock(plan: Plan, block: Block, work: Work, t: int, horizon: int) -> None:
    """Set `t`, and `left` if all episodes share it, and run the instructions that depend only on time."""
    store(work.memory, T * block.stride, t)
    if not work.ragged:
        store(work.memory, LEFT * block.stride, horizon - t)
    run(plan, STEP, work.memory, 0, WIDTH)


@separate()
def _count_down(block: Block, memory: Array, t: int) -> None:
    """Set `left` for each episode, when their horizons differ."""
    for i in range(0, block.episodes, WIDTH):
        left = at_least(load(memory, HORIZON * block.stride + i) - t, 1)
        for k in range(block.arms):
            store(memory, LEFT * block.stride + place_of(block, k, i), left)
