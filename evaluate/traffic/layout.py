"""How the simulator holds a group of 16 tests, one in each lane.

The counts and estimates are in single precision. To keep them exact enough at any traffic, every mean is held
as its distance from the test's best true mean, and every total as its distance from that mean times the visitors.
"""

from typing import NamedTuple

from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import WIDTH, Lanes, load, store

VARIABLES = ("z", "share", "done", "left", "arms", "mean", "n", "error")
Z, SHARE, DONE, LEFT, ARMS, MEAN, N, ERROR = range(len(VARIABLES))

REWARDS = ("bernoulli", "revenue", "gaussian")
CLICKS, REVENUE, AMOUNTS = range(len(REWARDS))

# The rows of `Tests.facts`. NOISE is an amount's variance, or for revenue a sale's variance over its squared mean.
BEST_MEAN, NOISE, SALE_CHANCE, PERIODS, PLANNED, VISITORS, TREND, FIRST_WEEKDAY, FACTS = range(9)

# The rows of `Group.table`, each with an entry for every variant. The last three are scratch.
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
    """What the tests of one kernel call share."""

    rewards: int
    min_share: float
    after: float
    delay: int
    wait: int
    """The periods for which a visitor is left out of the counts: the delay, or 0."""
    joining: int
    """The period in which the last variant is added."""
    weekday: float
    is_moving: bool
    """Whether the rates change from one period to the next."""
    effect_size: float
    effect_prior: Array  # (sizes, 2): each size, and the logarithm of its prior probability


class Tests(NamedTuple):
    """Tests with one number of variants, in whole lanes. Those that only fill a lane have no periods."""

    gaps: Array  # (variants, tests): each true mean less the best
    facts: Array  # (FACTS, tests)
    keys: Array  # (2, tests), uint32


class Group(NamedTuple):
    table: Array
    stride: int
    first: int
    """The place of its first test."""
    arms: int
    """The variants that take part so far."""


@inline
def get(group: Group, row: int, arm: int) -> Lanes:
    return load(group.table, row * group.stride + arm * WIDTH)


@inline
def put(group: Group, row: int, arm: int, value: Lanes) -> None:
    store(group.table, row * group.stride + arm * WIDTH, value)


@inline
def fact(tests: Tests, group: Group, row: int) -> Lanes:
    return load(tests.facts, row * tests.facts.shape[1] + group.first)
