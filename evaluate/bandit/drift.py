"""Drifting arms, whose means are interpolated linearly between sets of means drawn in advance.

Drifting rewards are never truncated, so the rows LOW and SPAN are free to hold each line's intercept and slope.
"""

import numpy as np

from formulasmith.evaluate.bandit.layout import (
    FIELD_MEAN,
    FIELDS,
    LOCATION,
    LOW,
    SPAN,
    BanditJob,
    Block,
    field,
    place_of,
)
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, separate
from formulasmith.formulas.simd import WIDTH, convert, floor, full, lane, load, multiply_add, store, where
from formulasmith.formulas.vector_math import at_least, at_most


@separate(0.0)
def advance(job: BanditJob, lines: int, block: Block, memory: Array, t: int, next_turn: float) -> float:
    """Set the means for time t, and return the new `next_turn`, before which no mean changes direction."""
    if t >= next_turn:
        next_turn = _aim(job, lines, block, memory, t)
    for i in range(0, block.arms * block.episodes, WIDTH):
        start, slope = load(memory, LOW * block.stride + i), load(memory, SPAN * block.stride + i)
        store(memory, LOCATION * block.stride + i, multiply_add(slope, t, start))
    return next_turn


@hot
def _aim(job: BanditJob, lines: int, block: Block, memory: Array, t: int) -> float:
    """Set the line that each mean follows at time t, and return a time before which no mean changes direction."""
    turn = full(np.inf, np.float64)
    for i in range(0, block.episodes, WIDTH):
        horizon = at_least(load(job.horizons, block.first + i), 1)
        line = at_most(floor(t * lines / horizon), lines - 1)
        turn = where(line < lines - 1, at_most(floor((line + 1) * horizon / lines), turn), turn)
        for k in range(block.arms):
            start = end = field(job.arms, block, FIELD_MEAN, k, i)
            for knot in range(lines):
                start = where(line >= knot, end, start)
                end = where(line >= knot, field(job.arms, block, FIELDS + knot, k, i), end)
            place = place_of(block, k, i)
            store(memory, LOW * block.stride + place, convert(start - line * (end - start), memory))
            store(memory, SPAN * block.stride + place, convert((end - start) * lines / horizon, memory))
    first = np.inf
    for index in range(WIDTH):
        first = min(first, lane(turn, index))
    return first
