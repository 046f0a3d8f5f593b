"""Counting regret: pull by pull, or once at the end of a block."""

import numpy as np

from formulasmith.evaluate.bandit import beliefs, posterior
from formulasmith.evaluate.bandit.layout import (
    FIELD_MEAN,
    LOCATION,
    PENDING,
    TOTAL,
    TRACE_BEST_PULLS,
    TRACE_REGRET,
    TRACE_REWARD,
    BanditJob,
    BanditSetup,
    Block,
    N,
    field,
    place_of,
)
from formulasmith.evaluate.core.outcomes import WINNERS, WRONG_WINNERS
from formulasmith.formulas.interpreter import (
    Array,
)
from formulasmith.formulas.jit import hot, inline, separate
from formulasmith.formulas.simd import (
    WIDTH,
    convert,
    count,
    full,
    load,
    store,
    where,
)
from formulasmith.formulas.vector_math import at_least, lane_sum


@inline
def must_record(job: BanditJob, setup: BanditSetup, block: Block, t: int) -> bool:
    """Whether `record` is needed at step t."""
    may_be_last = setup.judges_last_pull and t + 1 >= job.horizons[block.first]
    return bool(setup.drift > 0 or job.trace.shape[1] > 0 or may_be_last)


@separate()
def record(
    job: BanditJob,
    policy: int,
    setup: BanditSetup,
    block: Block,
    memory: Array,
    pulled: Array,
    head: int,
    t: int,
) -> None:
    """Add step t's regret to each episode's total and to the trace, and judge the pull if it is an episode's last.

    Curves and drifting means need this. Otherwise `settle` computes the regret from the final counts.
    """
    for i in range(0, block.episodes, WIDTH):
        arm = load(pulled, head + i)
        if setup.drift:
            top = mine = load(memory, LOCATION * block.stride + place_of(block, 0, i))
            for k in range(1, block.arms):
                moving = load(memory, LOCATION * block.stride + place_of(block, k, i))
                top, mine = at_least(moving, top), where(arm == k, moving, mine)
            best, chosen = convert(top, np.float64), convert(mine, np.float64)
        else:
            best = chosen = field(job.arms, block, FIELD_MEAN, 0, i)
            for k in range(1, block.arms):
                mean = field(job.arms, block, FIELD_MEAN, k, i)
                best, chosen = at_least(mean, best), where(arm == k, mean, chosen)
        playing = load(job.horizons, block.first + i) > t
        lost = where(playing, best - chosen, 0)
        place = policy * job.regrets.shape[1] + block.first + i
        store(job.regrets, place, load(job.regrets, place) + lost)
        if setup.judges_last_pull:
            last = load(job.horizons, block.first + i) == t + 1
            job.faults[policy, WINNERS] += count(last)
            job.faults[policy, WRONG_WINNERS] += count(last & (lost != 0))
        if job.trace.shape[1]:
            job.trace[policy, t, TRACE_REGRET] += lane_sum(lost)
            job.trace[policy, t, TRACE_BEST_PULLS] += count(playing & (lost == 0))
            job.trace[policy, t, TRACE_REWARD] += lane_sum(where(playing, chosen, 0))


@separate()
def ship(job: BanditJob, policy: int, setup: BanditSetup, block: Block, memory: Array) -> None:
    """Give the pulls after the horizon to the arm with the best posterior mean, and count the wrong winners.

    Those pulls are added to PENDING, so `settle` charges their regret. With drift it is charged here.
    """
    for i in range(0, block.episodes, WIDTH):
        top = best = shipped = full(-np.inf, np.float64)
        winner = full(0, np.int32)
        for k in range(block.arms):
            n, total = beliefs.counts(memory, block, k, i)
            estimate, mean = (
                (total + setup.prior_total) / (n + setup.prior_weight),
                field(job.arms, block, FIELD_MEAN, k, i),
            )
            if setup.drift:
                mean = convert(load(memory, LOCATION * block.stride + place_of(block, k, i)), mean)
            winner, shipped = where(estimate > top, k, winner), where(estimate > top, mean, shipped)
            top, best = at_least(estimate, top), at_least(mean, best)
        playing, place = (
            load(job.horizons, block.first + i) > 0,
            policy * job.regrets.shape[1] + block.first + i,
        )
        job.faults[policy, WINNERS] += count(playing)
        job.faults[policy, WRONG_WINNERS] += count(playing & (shipped < best))
        if setup.drift:
            store(job.regrets, place, load(job.regrets, place) + setup.after * (best - shipped))
        for k in range(block.arms):
            place = PENDING * block.stride + place_of(block, k, i)
            store(memory, place, where(winner == k, load(memory, place) + setup.after, load(memory, place)))


@hot
def settle(
    job: BanditJob, policy: int, setup: BanditSetup, block: Block, memory: Array, counts: Array
) -> None:
    """Store each episode's regret, computed from its final counts. `counts` is scratch for `posterior.regret`."""
    for i in range(0, block.episodes, WIDTH):
        for k in range(block.arms):
            place = place_of(block, k, i)
            n = convert(load(memory, N * block.stride + place), counts)
            store(counts, 3 * k * WIDTH, n + convert(load(memory, PENDING * block.stride + place), counts))
            store(counts, (3 * k + 1) * WIDTH, n)
            store(counts, (3 * k + 2) * WIDTH, convert(load(memory, TOTAL * block.stride + place), counts))
        _store_regret(counts, job.arms, block, setup, i, job.regrets, policy)


@separate()
def _store_regret(
    counts: Array, arms: Array, block: Block, setup: BanditSetup, i: int, regrets: Array, policy: int
) -> None:
    store(
        regrets, policy * regrets.shape[1] + block.first + i, posterior.regret(counts, arms, block, setup, i)
    )
