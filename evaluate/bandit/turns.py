"""Choosing each episode's arm, and moving that arm to the spare arm and back.

Each pass works on the groups (see `layout`) that are listed in `work.groups`. Usually that is all of them. But if
an arm's index changes only when it is pulled, an episode keeps pulling the same arm for as long as that index stays
above the runner-up's. Such a run of pulls is a streak, and during it the arm stays in the spare arm. Only the
groups in which a streak ends then choose again.
"""

import numpy as np

from formulasmith.evaluate.bandit.layout import (
    RUNNER_UP,
    BanditJob,
    Block,
    Work,
    are_many,
    episode_keys,
    place_of,
)
from formulasmith.evaluate.core.choice import argmax, count_faults
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    every,
    full,
    load,
    store,
    store_where,
    where,
)


@inline
def relist(block: Block, work: Work, source: int, streaks: bool) -> int:
    """List the groups that must choose again in `work.groups`, and return their number.

    `source` is the offset of the row of indices. Without `streaks`, every group is listed.
    """
    length = 0
    for i in range(0, block.episodes, WIDTH):
        index = load(work.memory, source + block.arms * block.episodes + i)
        ahead = every((index > load(work.memory, RUNNER_UP * block.stride + i)) & (index < np.inf))
        work.groups[length] = i
        length += not (streaks & ahead)
    return length


# Two arms are the commonest case. Given that number as a constant, LLVM unrolls the loops over arms.


@inline
def _two_arms(block: Block) -> Block:
    return Block(2, block.episodes, block.stride, block.first)


@inline
def choose(job: BanditJob, block: Block, work: Work, groups: int, source: int, slot: int, t: int) -> None:
    """Write the arms with the best indices to `work.pulled`, from `slot` on."""
    if block.arms == 2:
        _choose(job, _two_arms(block), work, groups, source, slot, t)
    else:
        _choose(job, block, work, groups, source, slot, t)


@inline
def fetch(block: Block, work: Work, rows: Array, groups: int, slot: int) -> None:
    """Copy `rows` of each pulled arm to the spare arm."""
    if block.arms == 2:
        _fetch(_two_arms(block), work, rows, groups, slot)
    else:
        _fetch(block, work, rows, groups, slot)


@inline
def write_back(block: Block, work: Work, rows: Array, groups: int, slot: int) -> None:
    """Copy `rows` of the spare arm back to each pulled arm."""
    if block.arms == 2:
        write_back_any(_two_arms(block), work, rows, groups, slot)
    else:
        write_back_any(block, work, rows, groups, slot)


@inline
def _choose(job: BanditJob, block: Block, work: Work, groups: int, source: int, slot: int, t: int) -> None:
    for group in range(groups):
        i = work.groups[group]
        arm, runner_up = best_arm(job, block, work, source, i, t)
        store(work.pulled, slot + i, arm)
        store(work.memory, RUNNER_UP * block.stride + i, runner_up)


@inline
def best_arm(job: BanditJob, block: Block, work: Work, source: int, i: int, t: int) -> tuple[Lanes, Lanes]:
    """The arm with the best index, and the runner-up's index."""
    indices = source + place_of(block, 0, i)
    arm, runner_up, all_finite = argmax(
        work.memory, indices, block.arms, episode_keys(work.keys, block, i), t
    )
    if not all_finite:
        playing = load(job.horizons, block.first + i) > t
        for k in range(block.arms):
            count_faults(load(work.memory, indices + k * WIDTH), playing, job.faults[work.policy])
    return arm, runner_up


@inline
def _fetch(block: Block, work: Work, rows: Array, groups: int, slot: int) -> None:
    memory, spare = work.memory, block.arms * block.episodes
    for triple in range(len(rows)):
        a, b, c = rows[triple, 0], rows[triple, 1], rows[triple, 2]
        for group in range(groups):
            i = work.groups[group]
            home = place_of(block, 0, i)
            if are_many(block.arms):
                for lane in range(WIDTH):
                    pulled = _pulled_place(work, slot + i, home, lane)
                    _copy(memory, (a, b, c), pulled, spare + i + lane)
                continue
            x, y, z = of_pulled(
                memory, block.arms, load(work.pulled, slot + i), (a + home, b + home, c + home)
            )
            store(memory, a + spare + i, x)
            store(memory, b + spare + i, y)
            store(memory, c + spare + i, z)


@inline
def write_back_any(block: Block, work: Work, rows: Array, groups: int, slot: int) -> None:
    """`write_back` without the special case for two arms."""
    memory, spare = work.memory, block.arms * block.episodes
    for triple in range(len(rows)):
        a, b, c = rows[triple, 0], rows[triple, 1], rows[triple, 2]
        for group in range(groups):
            i = work.groups[group]
            home = place_of(block, 0, i)
            if are_many(block.arms):
                for lane in range(WIDTH):
                    _copy(memory, (a, b, c), spare + i + lane, _pulled_place(work, slot + i, home, lane))
                continue
            values = load(memory, a + spare + i), load(memory, b + spare + i), load(memory, c + spare + i)
            set_pulled(
                memory, block.arms, load(work.pulled, slot + i), (a + home, b + home, c + home), values
            )


@inline
def _pulled_place(work: Work, slot: int, home: int, lane: int) -> int:
    return home + lane + int(work.pulled[np.uint64(slot + lane)]) * WIDTH


@inline
def _copy(memory: Array, rows: tuple[int, int, int], source: int, target: int) -> None:
    """Copy one entry in each of three rows. The indices are unsigned, so that numba skips its test for negatives."""
    a, b, c = rows
    x, y, z = memory[np.uint64(a + source)], memory[np.uint64(b + source)], memory[np.uint64(c + source)]
    memory[np.uint64(a + target)], memory[np.uint64(b + target)], memory[np.uint64(c + target)] = x, y, z


@inline
def of_pulled(memory: Array, arms: int, arm: Lanes, rows: tuple[int, int, int]) -> tuple[Lanes, Lanes, Lanes]:
    """Each lane's values for its pulled `arm` in three rows. `rows` holds the offsets of the first arm's values."""
    a, b, c = rows
    x, y, z, number = load(memory, a), load(memory, b), load(memory, c), full(1, arm)
    for k in range(WIDTH, arms * WIDTH, WIDTH):
        is_pulled, number = arm == number, number + 1
        x = where(is_pulled, load(memory, a + k), x)
        y = where(is_pulled, load(memory, b + k), y)
        z = where(is_pulled, load(memory, c + k), z)
    return x, y, z


@inline
def set_pulled(
    memory: Array, arms: int, arm: Lanes, rows: tuple[int, int, int], values: tuple[Lanes, Lanes, Lanes]
) -> None:
    """Store `values` in each lane's pulled `arm`, with `rows` as in `of_pulled`."""
    number = full(0, arm)
    for k in range(0, arms * WIDTH, WIDTH):
        is_pulled, number = arm == number, number + 1
        store_where(memory, rows[0] + k, is_pulled, values[0])
        store_where(memory, rows[1] + k, is_pulled, values[1])
        store_where(memory, rows[2] + k, is_pulled, values[2])
