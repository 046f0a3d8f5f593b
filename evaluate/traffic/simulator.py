"""The fast simulator of traffic weights, which plays 16 tests at a time, period by period.

Read `plain.py` first: it plays one test in ordinary Python. `layout` defines lane, group and the table's rows.
"""

from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.choice import count_faults
from formulasmith.evaluate.core.outcomes import COMPUTED, WINNERS, WRONG_WINNERS
from formulasmith.evaluate.traffic import rules
from formulasmith.evaluate.traffic.estimates import compare, winner_gap
from formulasmith.evaluate.traffic.export_estimates import DONE_WHEN_OVERDUE
from formulasmith.evaluate.traffic.layout import (
    ARMS,
    BEST_MEAN,
    COUNTED,
    DONE,
    ERROR,
    ESTIMATE,
    FIRST,
    GAP,
    IS_NEW,
    LEAD,
    LEFT,
    MEAN,
    PERIODS,
    PLANNED,
    ROWS,
    SECOND,
    SHARE,
    SPREAD,
    TOTAL,
    VISITORS,
    WEIGHT,
    Group,
    N,
    Tests,
    TrafficSetup,
    Z,
    fact,
    get,
    put,
)
from formulasmith.evaluate.traffic.rewards import DRAWS, draw_noise, draw_numbers, set_rates
from formulasmith.formulas.interpreter import (
    MIXED,
    STEP,
    Array,
    Plan,
    Programs,
    aligned_zeros,
    allocate,
    lay_out,
    run,
)
from formulasmith.formulas.jit import hot, inline, kernel
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    convert,
    count,
    flag_bits,
    floor,
    full,
    largest,
    load,
    sqrt,
    store,
    where,
)
from formulasmith.formulas.vector_math import at_least

_NUMBERS_AT_ONCE = 1 << 15
"""How many common random numbers are drawn at a time for all policies. This many stay in the processor's cache."""
_LEVELS = np.array([STEP if row in (DONE, LEFT, ARMS) else MIXED for row in range(ERROR + 1)])


class TrafficJob(NamedTuple):
    """The policies of one kernel call, and the arrays for its results."""

    rules: Array  # (policies,)
    constants: Array  # (policies,)
    regrets: Array  # out: (policies, tests)
    faults: Array  # out: as `Outcomes.faults`
    trace: Array  # out: (policies, periods, variants + 1, tests), the shares and then the rates' level; may be empty


class _Work(NamedTuple):
    policy: int
    plan: Plan
    memory: Array
    """The interpreter's memory."""
    history: Array
    """A ring buffer of each variant's cumulative visitors and reward, after each of the last delay + 1 periods."""
    numbers: Array


@kernel
def simulate(programs: Programs, tests: Tests, setup: TrafficSetup, job: TrafficJob, like: Array) -> None:
    """Play every policy on every test. Formulas are computed in the precision of `like`."""
    arms, length = tests.gaps.shape
    stride, periods = arms * WIDTH, 1
    for test in range(length):
        periods = max(periods, int(tests.facts[PERIODS, test]))
    each = periods * (DRAWS * arms + 1) * WIDTH
    groups = min(max(_NUMBERS_AT_ONCE // each, 1), length // WIDTH)
    memory, table = allocate(programs, len(_LEVELS), stride, like), aligned_zeros(ROWS * stride, tests.gaps)
    history = aligned_zeros(2 * (setup.delay + 1) * stride, table)
    numbers = aligned_zeros(groups * each, table)
    for start in range(0, length, groups * WIDTH):
        firsts = range(start, min(start + groups * WIDTH, length), WIDTH)
        for first in firsts:
            draw_numbers(tests, first, periods, setup.rewards, numbers, (first - start) // WIDTH * each)
        for policy in range(len(job.rules)):
            work = _Work(policy, lay_out(programs, policy, _LEVELS, memory, stride), memory, history, numbers)
            for first in firsts:
                _play(
                    tests,
                    setup,
                    job,
                    work,
                    Group(table, stride, first, arms),
                    (first - start) // WIDTH * each,
                )


@hot
def _play(tests: Tests, setup: TrafficSetup, job: TrafficJob, work: _Work, whole: Group, place: int) -> None:
    """Play one group of tests to the end. Its random numbers begin at offset `place` of `work.numbers`."""
    periods, ring = fact(tests, whole, PERIODS), setup.delay + 1
    for i in range(0, 2 * ring * whole.stride, WIDTH):
        store(work.history, i, 0)
    regret = level = full(0, periods)
    latest, oldest = 0, 2 * whole.stride * (1 % ring)
    for period in range(int(largest(periods))):
        group = Group(whole.table, whole.stride, whole.first, whole.arms - (period < setup.joining))
        if setup.is_moving or not period:
            level = set_rates(tests, setup, group, period)
        if period <= setup.wait or group.arms == 1:
            for arm in range(group.arms):
                put(group, WEIGHT, arm, full(1 / group.arms, level))
        else:
            _count(tests, group, work.history, oldest if setup.wait else latest, oldest)
            _set_shares(tests, setup, job, work, group, period)
        if job.trace.size:
            row = (work.policy * job.trace.shape[1] + period) * job.trace.shape[2]
            for arm in range(group.arms):
                store(job.trace, (row + arm) * job.trace.shape[3] + group.first, get(group, WEIGHT, arm))
            store(job.trace, (row + whole.arms) * job.trace.shape[3] + group.first, level)
        visitors = where(periods > period, fact(tests, group, VISITORS), 0)
        regret += _serve(tests, setup, work, group, visitors, level, latest, oldest, place)
        latest, oldest = oldest, oldest + 2 * whole.stride
        oldest, place = oldest * (oldest < 2 * ring * whole.stride), place + (DRAWS * whole.arms + 1) * WIDTH
    _count(tests, whole, work.history, latest, latest)
    gap = winner_gap(tests, setup, whole)
    regrets = convert(regret, job.regrets) - setup.after * convert(gap, job.regrets)
    store(job.regrets, work.policy * job.regrets.shape[1] + whole.first, regrets)
    job.faults[work.policy, WINNERS] += count(periods > 0)
    job.faults[work.policy, WRONG_WINNERS] += count((periods > 0) & (gap < 0))


@inline
def _count(tests: Tests, group: Group, history: Array, visitors: int, totals: int) -> None:
    """Fill COUNTED and TOTAL, the counts that the policy sees, from the offsets `visitors` and `totals` of `history`.

    The offsets differ when visitors are counted before their delayed conversions.
    """
    for arm in range(group.arms):
        n = load(history, visitors + arm * WIDTH)
        unanswered = n - load(history, totals + arm * WIDTH)
        total = load(history, totals + group.stride + arm * WIDTH)
        put(group, COUNTED, arm, n)
        put(group, TOTAL, arm, total - unanswered * fact(tests, group, BEST_MEAN))


@inline
def _set_shares(
    tests: Tests, setup: TrafficSetup, job: TrafficJob, work: _Work, group: Group, period: int
) -> None:
    """Fill WEIGHT with the period's shares. A new variant gets an even share, and the policy divides the rest."""
    visitors, variance = compare(tests, setup, group, period)
    if job.rules[work.policy] == rules.FORMULA:
        _compute_formula(tests, job, work, group, period, visitors, variance)
        rules.softmax(group, work.memory, work.plan.result)
    else:
        rules.weigh(job.rules[work.policy], job.constants[work.policy], tests, setup, group, variance, period)
    total = newcomers = full(0, visitors)
    for arm in range(group.arms):
        is_new = get(group, IS_NEW, arm)
        total, newcomers = total + where(is_new > 0, 0, get(group, WEIGHT, arm) + 1e-30), newcomers + is_new
    even = 1 / group.arms
    scale = (group.arms - newcomers) * (even - setup.min_share) / total
    for arm in range(group.arms):
        share = setup.min_share + (get(group, WEIGHT, arm) + 1e-30) * scale
        put(group, WEIGHT, arm, where(get(group, IS_NEW, arm) > 0, even, share))


@inline
def _compute_formula(
    tests: Tests, job: TrafficJob, work: _Work, group: Group, period: int, visitors: Lanes, variance: Lanes
) -> None:
    memory, plan, stride = work.memory, work.plan, group.stride
    planned = convert(fact(tests, group, PLANNED), memory)
    done = where(planned > period, period / planned, DONE_WHEN_OVERDUE)
    store(memory, DONE * stride, done)
    store(memory, LEFT * stride, 1 - done)
    store(memory, ARMS * stride, group.arms)
    per_visitor = 1 / at_least(visitors, 1)
    for arm in range(group.arms):
        place, n = arm * WIDTH, get(group, COUNTED, arm)
        store(memory, Z * stride + place, convert(get(group, LEAD, arm), memory))
        store(memory, SHARE * stride + place, convert(at_least(n, 1) * per_visitor, memory))
        if plan.uses[MEAN] | plan.uses[N] | plan.uses[ERROR]:
            mean = convert(fact(tests, group, BEST_MEAN), memory) + convert(get(group, ESTIMATE, arm), memory)
            store(memory, MEAN * stride + place, mean)
            store(memory, N * stride + place, convert(at_least(n, 1), memory))
            store(memory, ERROR * stride + place, convert(sqrt(variance * get(group, SPREAD, arm)), memory))
    run(plan, STEP, memory, 0, WIDTH)
    run(plan, MIXED, memory, 0, group.arms * WIDTH)
    checksum, playing = full(0, memory), fact(tests, group, PERIODS) > period
    for arm in range(group.arms):
        checksum += load(memory, plan.result + arm * WIDTH)
    if flag_bits(checksum - checksum != 0):
        for arm in range(group.arms):
            count_faults(load(memory, plan.result + arm * WIDTH), playing, job.faults[work.policy])
    job.faults[work.policy, COMPUTED] += group.arms * count(playing)


@inline
def _serve(
    tests: Tests,
    setup: TrafficSetup,
    work: _Work,
    group: Group,
    visitors: Lanes,
    level: Lanes,
    latest: int,
    target: int,
    place: int,
) -> Lanes:
    """Show the variants to a period's visitors, and add the outcome to the history. Returns the period's regret."""
    top, lost = get(group, GAP, 0), full(0, visitors)
    for arm in range(1, group.arms):
        top = at_least(get(group, GAP, arm), top)
    carried, shift = load(work.numbers, place), fact(tests, group, BEST_MEAN) * (level - 1)
    for arm in range(group.arms):
        # Each variant gets whole visitors, and the fraction that is left over goes to the next.
        due = get(group, WEIGHT, arm) * visitors
        whole = floor(due)
        carried += due - whole
        put(group, FIRST, arm, whole + floor(carried))
        carried, lost = carried - floor(carried), lost + due * (top - get(group, GAP, arm))
    draw_noise(tests, setup.rewards, group, level, work.numbers, place)
    for arm in range(group.arms):
        n = get(group, FIRST, arm)
        total = n * (get(group, GAP, arm) + shift) + get(group, SECOND, arm)
        for row, more in ((arm * WIDTH, n), (group.stride + arm * WIDTH, total)):
            store(work.history, target + row, load(work.history, latest + row) + more)
    return lost
