"""What a formula needs of the simulator: how its rewards are counted, and which rows move to the spare arm."""

import numpy as np

from formulasmith.evaluate.bandit.layout import (
    AT_ONCE,
    BERNOULLI,
    BEST_OTHER,
    BY_BATCH,
    COMING_N,
    COMING_SQUARES,
    COMING_TOTAL,
    FROM_QUEUE,
    GAUSSIAN,
    LEFT,
    LOCATION,
    LOW,
    MEAN,
    PENDING,
    RECENT_MEAN,
    RECENT_N,
    SCALE,
    SPAN,
    SQUARES,
    STD,
    TOTAL,
    BanditSetup,
    Moves,
    N,
    are_many,
)
from formulasmith.formulas.interpreter import MIXED, Array, Plan
from formulasmith.formulas.jit import helper, inline, separate
from formulasmith.formulas.simd import zeros

_PULLS_FOR_STREAKS = 60
"""Above this many pulls per arm, streaks (see `turns`) are long enough to be quicker than `few_arms`."""
# A row is marked with one of these bits for each field of `Moves` that lists it.
_BEFORE_PULL, _AFTER_PULL, _BEFORE_COUNT, _AFTER_COUNT = 1, 2, 4, 8


@inline
def uses_recent(plan: Plan) -> bool:
    return bool(plan.uses[RECENT_N] | plan.uses[RECENT_MEAN])


@inline
def way_of_counting(plan: Plan, setup: BanditSetup, arms: int, ragged: bool) -> int:
    """Choose AT_ONCE, BY_BATCH or FROM_QUEUE."""
    if setup.batch + setup.delay == 1:
        return AT_ONCE
    in_order = setup.delay > 0 or setup.step_size > 0 or ragged or uses_recent(plan)
    return (
        FROM_QUEUE if in_order or 4 * setup.batch < arms else BY_BATCH
    )  # Ending a batch visits every arm, so batches that are short for the number of arms are queued.


@inline
def has_streaks(plan: Plan, setup: BanditSetup, counting: int) -> bool:
    """Whether only the pulled arm's index can change from one step to the next, as streaks require."""
    changing = (
        plan.bounds[MIXED] < plan.bounds[MIXED + 1]
        or plan.uses[LEFT] + plan.uses[PENDING] + plan.uses[BEST_OTHER] > 0
    )
    return not (changing or uses_recent(plan) or counting == FROM_QUEUE or setup.drift > 0)


@inline
def suits_few_arms(
    plan: Plan, setup: BanditSetup, counting: int, arms: int, horizon: int, is_greedy: bool
) -> bool:
    """Whether `few_arms` can play this policy, and is quicker than the general way."""
    counts_singly = counting == BY_BATCH or setup.batch == 1
    is_plain = setup.rewards == BERNOULLI and counts_singly and not (setup.step_size or uses_recent(plan))
    long_streaks = is_greedy and has_streaks(plan, setup, counting) and horizon > _PULLS_FOR_STREAKS * arms
    return is_plain and not are_many(arms) and not long_streaks


@separate(Moves(*[np.empty((0, 3), np.int64)] * 4), allocates=True)
def moves_for(plan: Plan, setup: BanditSetup, stride: int, counting: int, as_few_arms: bool) -> Moves:
    """Work out which rows this formula needs copied to the spare arm and back."""
    marks, pulled = zeros(len(plan.kept), np.int64), _BEFORE_PULL | _AFTER_PULL
    marks[LOCATION] = _BEFORE_PULL
    marks[SCALE] = _BEFORE_PULL * (setup.rewards != BERNOULLI)
    marks[LOW] = marks[SPAN] = _BEFORE_PULL * (setup.rewards > GAUSSIAN)
    marks[COMING_N] = pulled * (counting != AT_ONCE)
    if counting == BY_BATCH:
        marks[COMING_TOTAL], marks[COMING_SQUARES] = (
            pulled,
            pulled * plan.uses[STD] * (setup.rewards != BERNOULLI),
        )
        marks[plan.result // stride] |= _BEFORE_PULL * has_streaks(plan, setup, counting)
    else:
        counted = _AFTER_COUNT | (_BEFORE_PULL if counting == AT_ONCE else _BEFORE_COUNT)
        marks[N] = marks[TOTAL] = counted
        marks[MEAN] = counted * (setup.step_size > 0)
        marks[SQUARES] = counted * plan.uses[STD] * (setup.rewards != BERNOULLI)
        marks[RECENT_N] = marks[RECENT_MEAN] = counted * uses_recent(plan)
        for row in range(len(marks)):
            marks[row] |= _AFTER_COUNT * plan.kept[row]
    if as_few_arms:
        marks[N] = marks[TOTAL] = marks[MEAN] = 0
    return Moves(
        _in_threes(marks, _BEFORE_PULL, stride),
        _in_threes(marks, _AFTER_PULL, stride),
        _in_threes(marks, _BEFORE_COUNT, stride),
        _in_threes(marks, _AFTER_COUNT, stride),
    )


@helper
def _in_threes(marks: Array, wanted: int, stride: int) -> Array:
    """The offsets of the rows that are marked `wanted`, with shape (passes, 3)."""
    offsets, length = zeros((len(marks) // 3 + 1, 3), np.int64), 0
    for row in range(len(marks)):
        if marks[row] & wanted:
            for place in range(length % 3, 3):  # The last row is repeated to fill its pass.
                offsets[length // 3, place] = row * stride
            length += 1
    return offsets[: (length + 2) // 3]
