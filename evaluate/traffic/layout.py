"""How the simulator holds a group: 16 A/B tests that are played together, one in each lane of a SIMD vector.

The counts and estimates are in single precision. To keep them exact enough at any traffic, every mean is held as
its distance from the test's best true mean, and every total as its distance from that mean times the visitors.
"""

from typing import NamedTuple

from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import WIDTH, Lanes, load, store

VARIABLES = ("z", "share", "done", "left", "arms", "mean", "n", "error")
Z, SHARE, DONE, LEFT, ARMS, MEAN, N, ERROR = range(len(VARIABLES))

REWARDS = ("bernoulli", "revenue", "gaussian")
CLICKS, REVENUE, AMOUNTS = range(len(REWARDS))

# These are the rows of `Tests.facts`. PERIODS is a test's real length, and PLANNED the length that the policy is told.
# NOISE is an amount's variance, or for revenue a sale's variance over its squared mean. VISITORS is per period.
BEST_MEAN, NOISE, SALE_CHANCE, PERIODS, PLANNED, VISITORS, TREND, FIRST_WEEKDAY, FACTS = range(9)

# These are the rows of `Group.table`, each with an entry for every variant. COUNTED and TOTAL are the visitors and
# rewards that the policy sees. `estimates.compare` fills ESTIMATE to IS_NEW, `rewards.set_rates` fills GAP to ODDS,
# and WEIGHT ends up as the share of the traffic. FIRST, SECOND and THIRD are scratch.
(
    COUNTED,
    TOTAL,
    ESTIMATE,
    SPREAD,
    LEAD,
    IS_NEW,
    WEIGHT,
    GAP,
    CHANCE,
    LOG_MISS,
    ODDS,
    FIRST,
    SECOND,
    THIRD,
    ROWS,
) = range(15)


class TrafficSetup(NamedTuple):
    """The settings that all tests of one kernel call share."""

    rewards: int
    min_share: float
    after: float
    delay: int
    wait: int
    """The number of periods for which a visitor is left out of the counts: the delay, or 0."""
    joining: int
    """The period in which the last variant is added."""
    weekday: float
    is_moving: bool
    """Whether the rates change from one period to the next."""
    effect_size: float
    effect_prior: Array  # (sizes, 2): each size, and the logarithm of its prior probability


class Tests(NamedTuple):
    """Tests with the same number of variants, padded to a multiple of WIDTH. The padding has no periods."""

    gaps: Array  # (variants, tests): each true mean less the best
    facts: Array  # (FACTS, tests)
    keys: Array  # (2, tests), uint32


class Group(NamedTuple):
    """The working table of the 16 tests that are being played."""

    table: Array
    stride: int
    first: int
    """The position of the group's first test in `Tests`."""
    arms: int
    """The number of variants that have joined so far."""


@inline
def get(group: Group, row: int, arm: int) -> Lanes:
    return load(group.table, row * group.stride + arm * WIDTH)


@inline
def put(group: Group, row: int, arm: int, value: Lanes) -> None:
    store(group.table, row * group.stride + arm * WIDTH, value)


@inline
def fact(tests: Tests, group: Group, row: int) -> Lanes:
    return load(tests.facts, row * tests.facts.shape[1] + group.first)
