"""How a block of bandit episodes lies in the interpreter's memory.

A row holds one quantity for every arm of every episode: the first 16 episodes arm by arm, then the next 16,
and so on. After them comes a spare arm for each episode. The pulled arm is fetched into it, updated there,
and written back, so a reward and a formula's STATE instructions are computed once an episode, however many
arms it has.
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
"""Single precision counts exactly up to 2^24."""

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
# N, TOTAL and SQUARES as they will be once all pulls so far are counted.
(COMING_N, COMING_TOTAL, COMING_SQUARES, ROWS) = range(RUNNER_UP + 1, RUNNER_UP + 5)

# Fields of the array that describes the arms, of shape (fields, arms, episodes).
# The four from FIELD_LOCATION on are copied to the rows from LOCATION on.
# Bernoulli arms that share the prior in `BanditSetup` have only the first field.
(FIELD_MEAN, FIELD_PRIOR_A, FIELD_PRIOR_B, FIELD_LOCATION, FIELD_SCALE, FIELD_LOW, FIELD_SPAN, FIELDS) = (
    range(8)
)

REWARDS = ("bernoulli", "gaussian", "truncated-gaussian", "revenue")
BERNOULLI, GAUSSIAN, TRUNCATED_GAUSSIAN, REVENUE = range(len(REWARDS))

AT_ONCE, BY_BATCH, FROM_QUEUE = range(3)
"""How rewards are counted. Summing a batch as it comes is quicker than queueing it, but loses their order."""

TRACE_REGRET, TRACE_BEST_PULLS, TRACE_REWARD, TRACE_SUMS = range(4)

NO_POSTERIOR, BETA_POSTERIOR, NORMAL_POSTERIOR = range(3)


class BanditSetup(NamedTuple):
    """What the episodes of one kernel call share."""

    rewards: int
    opening: int
    """Pulls that go to the arms in turn."""
    batch: int
    delay: int
    drift: int
    """How many further sets of means follow the FIELDS."""
    step_size: float
    """0 for the sample mean."""
    retention: float
    """The weight that the recent statistics keep at each pull."""
    posterior: int
    support_low: float
    support_high: float
    prior_a: float
    prior_b: float
    judges_last_pull: bool
    """Whether an episode's last pull counts as its choice of a winner."""
    after: float
    """Further pulls of the arm that ends with the best posterior mean."""
    prior_total: float
    prior_weight: float


class Block(NamedTuple):
    arms: int
    episodes: int
    stride: int
    """From one row to the next."""
    first: int
    """The place of its first episode in the call's arrays."""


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
    """Offsets of the rows that go to the spare arm and back, three to a pass, which share finding the arm."""

    before_pull: Array
    after_pull: Array
    """With `before_count`, for when a reward is counted later than its pull."""
    before_count: Array
    after_count: Array


class Work(NamedTuple):
    policy: int
    memory: Array
    keys: Array
    pulled: Array
    """With `paid`, a ring of the pulls whose rewards are still to be counted."""
    paid: Array
    variates: Array
    """Three rows of scratch in single precision."""
    moves: Moves
    groups: Array
    """Those that `turns` works on."""
    ragged: bool
    """Whether the horizons differ."""
    counting: int


@inline
def are_many(arms: int) -> bool:
    """Whether moving each episode's pulled arm by itself is quicker than a masked pass over all arms."""
    return arms >= (40 if has_mask_registers() else 9)


@inline
def place_of(block: Block, arm: int, i: int) -> int:
    """Within a row, for the group of lanes that begins at episode i."""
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
    return load(arms, (which * arms.shape[1] + arm) * arms.shape[2] + block.first + i)
