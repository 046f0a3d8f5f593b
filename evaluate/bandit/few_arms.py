"""One step of Bernoulli episodes with few arms, in two passes: choose the arm, then draw and count its reward.

The general way moves the pulled arm to the spare arm and back, in further passes. With few arms it is quicker to
update them in place, while the reward is still in a register. Both ways give the same results.
"""

from formulasmith.evaluate.bandit.layout import (
    AT_ONCE,
    BY_BATCH,
    COMING_N,
    COMING_TOTAL,
    FROM_QUEUE,
    LOCATION,
    MEAN,
    STD,
    TOTAL,
    BanditJob,
    Block,
    N,
    Work,
    episode_keys,
    place_of,
)
from formulasmith.evaluate.bandit.turns import best_arm, of_pulled, set_pulled
from formulasmith.evaluate.bandit.updates import bernoulli_deviation, bernoulli_reward, reward_variate
from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import WIDTH, load, store, store_where


@inline
def choose(job: BanditJob, block: Block, work: Work, source: int, head: int, t: int) -> None:
    for i in range(0, block.episodes, WIDTH):
        store(work.pulled, head + i, best_arm(job, block, work, source, i, t)[0])


@inline
def pull(counting: int, block: Block, work: Work, head: int, tail: int, to_spare: int) -> None:
    """Draw the rewards of the pulls at `head`. With a queue, count the rewards at `tail`, unless `tail` is -1.

    If `to_spare` is 1, the counted arm's N, TOTAL and MEAN are also written to the spare arm. If it is 2, so is
    STD.
    """
    memory, stride = work.memory, block.stride
    counts, totals = (
        (N * stride, TOTAL * stride) if counting == AT_ONCE else (COMING_N * stride, COMING_TOTAL * stride)
    )
    for i in range(0, block.episodes, WIDTH):
        arm, home = load(work.pulled, head + i), place_of(block, 0, i)
        n, total, chance = of_pulled(
            memory, block.arms, arm, (counts + home, totals + home, LOCATION * stride + home)
        )
        reward = bernoulli_reward(chance, reward_variate(episode_keys(work.keys, block, i), arm, n))
        for k in range(0 if counting == AT_ONCE else block.arms):
            store_where(memory, counts + home + k * WIDTH, arm == k, n + 1)
            if counting == BY_BATCH:
                store_where(memory, totals + home + k * WIDTH, arm == k, total + reward)
        if counting == FROM_QUEUE:
            store(work.paid, head + i, reward)
        if counting == BY_BATCH or tail < 0:
            continue
        rows = N * stride + home, TOTAL * stride + home, MEAN * stride + home
        if counting == FROM_QUEUE:
            arm, reward = load(work.pulled, tail + i), load(work.paid, tail + i)
            n, total, _ = of_pulled(memory, block.arms, arm, rows)
        n, total = n + 1, total + reward
        mean, spare = total / n, block.arms * block.episodes + i
        set_pulled(memory, block.arms, arm, rows, (n, total, mean))
        if to_spare:
            store(memory, N * stride + spare, n)
            store(memory, TOTAL * stride + spare, total)
            store(memory, MEAN * stride + spare, mean)
            if to_spare > 1:
                store(memory, STD * stride + spare, bernoulli_deviation(mean))
