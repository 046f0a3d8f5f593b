"""How bandit episodes are laid out in the interpreter's memory.

A lane is one place in a SIMD vector, and holds one episode. A group is the 16 (WIDTH) episodes of one vector. A
block is the groups that are in memory together and are played in lockstep. In the simulator's code, `i` is the
first episode of a group, counted from the start of its block.

A row holds one quantity for every arm of every episode in the block: the first group arm by arm, then the next
group, and so on. After them comes each episode's spare arm, a slot for a working copy of the arm that it pulls. The
pulled arm is fetched into that slot, updated there and written back, so a reward and a formula's STATE instructions
are computed once per episode, however many arms it has.
"""

from typing import NamedTuple

from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    has_mask_registers,
    load,
    store,
)

MAX_HORIZON = 10_000_000
"""Pulls are counted in single precision, which is exact up to 2^24."""

VARIABLES = (
    "mean",
    "std",
    "n",
    "t",
    "left",
    "arms",
    "total",
    "pending",
    "recent_mean",
    "recent_n",
    "best_other",
)
(MEAN, STD, N, T, LEFT, ARMS, TOTAL, PENDING, RECENT_MEAN, RECENT_N, BEST_OTHER) = range(len(VARIABLES))
(SQUARES, INDEX, QUANTILE, LOCATION, SCALE, LOW, SPAN, HORIZON, RUNNER_UP) = range(
    BEST_OTHER + 1, BEST_OTHER + 10
)
# SQUARES sums the squared deviations from the mean. Bernoulli rewards need no such sum.
# INDEX is the output of a baseline's rule, and QUANTILE is what that rule keeps from one step to the next.
# LOCATION, SCALE, LOW and SPAN are the parameters of the arm's reward distribution.
# HORIZON and RUNNER_UP (the second-best index) have one entry per episode, not per arm.
# The COMING rows are N, TOTAL and SQUARES as they will be once all pulls so far are counted.
(COMING_N, COMING_TOTAL, COMING_SQUARES, ROWS) = range(RUNNER_UP + 1, RUNNER_UP + 5)

# These are the fields of `BanditJob.arms`, which has the shape (fields, arms, episodes).
# The four from FIELD_LOCATION on are copied to the rows from LOCATION on.
# Bernoulli arms that share the prior in `BanditSetup` have only the first field.
(FIELD_MEAN, FIELD_PRIOR_A, FIELD_PRIOR_B, FIELD_LOCATION, FIELD_SCALE, FIELD_LOW, FIELD_SPAN, FIELDS) = (
    range(8)
)

REWARDS = ("bernoulli", "gaussian", "truncated-gaussian", "revenue")
BERNOULLI, GAUSSIAN, TRUNCATED_GAUSSIAN, REVENUE = range(len(REWARDS))

AT_ONCE, BY_BATCH, FROM_QUEUE = range(3)
"""When rewards are counted: right after the pull, from sums at the end of a batch, or one by one from a queue.

Summing a batch as it comes is quicker than queueing it, but loses the order of its rewards.
"""

TRACE_REGRET, TRACE_BEST_PULLS, TRACE_REWARD, TRACE_SUMS = range(4)

NO_POSTERIOR, BETA_POSTERIOR, NORMAL_POSTERIOR = range(3)


class BanditSetup(NamedTuple):
    """The settings that all episodes of one kernel call share."""

    rewards: int
    opening: int
    """The number of initial pulls that go to the arms in turn."""
    batch: int
    delay: int
    drift: int
    """The number of further sets of means, which follow the FIELDS in `BanditJob.arms`."""
    step_size: float
    """The constant step size of `mean`, or 0 for the sample mean."""
    retention: float
    """The discount factor of `recent_mean` and `recent_n`, applied at each counted reward."""
    posterior: int
    """Which posterior the variance-reduced regret uses. The next four fields describe a Beta one's prior."""
    support_low: float
    support_high: float
    prior_a: float
    prior_b: float
    judges_last_pull: bool
    """Whether an episode's last pull counts as its choice of a winner."""
    after: float
    """The number of pulls after the horizon, which go to the arm with the best posterior mean."""
    prior_total: float
    """With `prior_weight`, the prior of that posterior mean, as a sum of rewards and their number."""
    prior_weight: float


class Block(NamedTuple):
    """The size and position of the episodes that are played in lockstep."""

    arms: int
    episodes: int
    stride: int
    """The distance in memory from one row to the next."""
    first: int
    """The position of the block's first episode in the arrays of the `BanditJob`."""


class BanditJob(NamedTuple):
    """The arrays of one call. The number of episodes is a multiple of WIDTH."""

    arms: Array  # (fields, arms, episodes)
    horizons: Array  # (episodes,), 0 for padding
    keys: Array  # (2, episodes), uint32
    rules: Array  # (policies,)
    settings: Array  # (policies, rules.SETTINGS)
    regrets: Array  # out: (policies, episodes)
    faults: Array  # out: as `Outcomes.faults`, of which the kernel counts the NaN and the infinite indices
    trace: Array  # out: (policies, steps, TRACE_SUMS); may have no steps
    gittins_table: Array  # empty unless a rule needs it


class Moves(NamedTuple):
    """Which rows are copied to the spare arm (`before_*`) and back (`after_*`).

    Each array holds row offsets, with shape (passes, 3). The three rows of a pass share the work of finding the
    arm.
    """

    before_pull: Array
    after_pull: Array
    """This and `before_count` are used only when a reward is counted later than its pull."""
    before_count: Array
    after_count: Array


class Work(NamedTuple):
    """The buffers and choices with which one policy is played."""

    policy: int
    memory: Array
    keys: Array
    pulled: Array
    """A ring buffer of the pulled arms whose rewards are not yet counted. `paid` holds those rewards.

    Each step takes one entry per episode. `head` is the offset of the newest step, and `tail` that of the oldest.
    """
    paid: Array
    variates: Array
    """Three rows of scratch in single precision."""
    moves: Moves
    groups: Array
    """The first episode of each group that `turns` works on in this step."""
    ragged: bool
    """Whether the episodes' horizons differ."""
    counting: int
    """AT_ONCE, BY_BATCH or FROM_QUEUE."""


@inline
def are_many(arms: int) -> bool:
    """Whether moving each episode's pulled arm by itself is quicker than a masked pass over all arms."""
    return arms >= (40 if has_mask_registers() else 9)


@inline
def place_of(block: Block, arm: int, i: int) -> int:
    """The offset of an arm within a row, for the group that begins at episode i."""
    return i * block.arms + arm * WIDTH


@inline
def fill(memory: Array, block: Block, row: int, value: float) -> None:
    for i in range(0, (block.arms + 1) * block.episodes, WIDTH):
        store(memory, row * block.stride + i, value)


@inline
def episode_keys(keys: Array, block: Block, i: int) -> tuple[Lanes, Lanes]:
    return load(keys, i), load(keys, block.episodes + i)


@inline
def field(arms: Array, block: Block, which: int, arm: int, i: int) -> Lanes:
    """One field of an arm's description, for the group that begins at episode i."""
    return load(arms, (which * arms.shape[1] + arm) * arms.shape[2] + block.first + i)
