"""The finite-horizon Gittins index of a Beta posterior, from one table that serves every prior and horizon.

The index is the largest payment λ per pull at which playing the arm, with the right to stop, is still worth it. The
table holds the index's lead: its log-odds less those of the posterior mean, divided by √(1/(a + 1) + 1/(b + 1)).
The lead changes slowly with the logarithms of a, b and the ratio (left − 1)/(a + b), and hardly at all once a or b
is large.
"""

import contextlib
import functools
import math
import uuid

import numpy as np

from formulasmith.evaluate.bandit import normal_gittins
from formulasmith.evaluate.bandit.posterior import normal_tail_and_excess
from formulasmith.formulas.interpreter import Array, aligned_zeros
from formulasmith.formulas.jit import hot, inline, kernel
from formulasmith.formulas.kernel_cache import cache_folder
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    absolute,
    convert,
    flag_bits,
    floor,
    full,
    gather,
    load,
    sqrt,
    store,
    where,
)
from formulasmith.formulas.vector_math import at_least, at_most, bounded_exp, positive_log

_SHAPE_VALUES = (*(4.0**power for power in range(-5, 0)), *(2.0**power for power in range(7)))
"""The table's grid for a and for b. It begins below the least value that a prior may have."""
SHAPES, _PLACE_OF_ONE = len(_SHAPE_VALUES), _SHAPE_VALUES.index(1)
LEAST_RATIO, RATIOS = -8, 2 * WIDTH
"""The grid for (left − 1)/(a + b) is RATIOS successive powers of two, from 2^LEAST_RATIO."""
_DEPTH = 256
"""The number of pulls planned exactly. Beyond them the posterior is taken as normal, with one more chance to stop."""
NO_TABLE: Array = np.zeros(0, np.float32)


@functools.cache
def table(for_clicks: bool = True) -> Array:
    """The table of leads, with shape (a, b, ratio) for Beta posteriors or (count, ratio) for normal ones.

    It takes a second or two to compute, so it is cached on disk beside the compiled kernels.
    """
    path = cache_folder() / f"gittins-{'beta' if for_clicks else 'normal'}.npz"
    with contextlib.suppress(Exception), np.load(path) as stored:  # Any damage fails the archive's checksum.
        return np.array(stored["table"])
    ratios = 2.0 ** np.arange(LEAST_RATIO, LEAST_RATIO + RATIOS)
    found: Array = np.round((_beta_leads if for_clicks else normal_gittins.leads)(ratios), 3).astype(
        np.float32
    )
    with contextlib.suppress(OSError):
        np.savez(partial := path.with_name(f"{uuid.uuid4().hex}.npz"), table=found)
        partial.replace(path)
    return found


def _beta_leads(ratios: Array) -> Array:
    a, b, ratio = np.meshgrid(_SHAPE_VALUES, _SHAPE_VALUES, ratios, indexing="ij")
    indices = a / (a + b)
    _calibrate(a.ravel(), b.ravel(), (1 + ratio * (a + b)).ravel(), indices.ravel())
    # Where b is tiny, the approximation beyond `_DEPTH` can leave a dip. The true index never falls as `left` grows.
    indices = np.maximum.accumulate(np.minimum(indices, 1 - 1e-15), axis=-1)
    return np.asarray((np.log(indices / (1 - indices)) - np.log(a / b)) / np.sqrt(1 / (a + 1) + 1 / (b + 1)))


@kernel
def _calibrate(a: Array, b: Array, left: Array, indices: Array) -> None:
    """Refine `indices` in place by Dinkelbach's method: the best policy's reward per pull at one λ is the next λ."""
    gains, pulls = aligned_zeros((_DEPTH + 1) * WIDTH, a), aligned_zeros((_DEPTH + 1) * WIDTH, a)
    for i in range(0, len(a), WIDTH):
        wins, losses, index = load(a, i), load(b, i), load(indices, i)
        low, high = index, full(1, index)
        for _ in range(60):
            step = _gain_a_pull(wins, losses, load(left, i), index, gains, pulls)
            low, high = where(step > 0, index, low), where(step > 0, high, index)
            # The approximation beyond `_DEPTH` can make a step overshoot, and bisection then takes its place.
            step = where((index + step >= low) & (index + step <= high), step, (low + high) / 2 - index)
            index += step
            if not flag_bits(
                absolute(step) > 1e-3 * at_most(index - wins / (wins + losses), 1 - index) + 1e-13
            ):
                break
        store(indices, i, index)


@hot
def _gain_a_pull(a: Lanes, b: Lanes, left: Lanes, payment: Lanes, gains: Array, pulls: Array) -> Lanes:
    """The expected gain over `payment` per expected pull, under optimal stopping, by backward induction.

    The first pull must be made. `gains` and `pulls` are scratch, with a vector for each number of wins.
    """
    beyond, zero = at_least(left - _DEPTH, 0), full(0, gains)
    for wins in range(_DEPTH + 1):
        gain, count = zero, zero
        if flag_bits(beyond > 0):
            gain, count = _beyond_the_plan((a + wins) / (a + b + _DEPTH), a + b + _DEPTH, beyond, payment)
        store(gains, wins * WIDTH, gain)
        store(pulls, wins * WIDTH, count)
    for made in range(_DEPTH - 1, -1, -1):
        # The last pull may be fractional, so `left` need not be a whole number.
        weight, each = at_most(at_least(left - made, 0), 1), 1 / (a + b + made)
        for wins in range(made + 1 if flag_bits(weight > 0) else 0):
            p, here = (a + wins) * each, wins * WIDTH
            gain, count = load(gains, here), load(pulls, here)
            gain += weight * (p - payment) + p * (load(gains, here + WIDTH) - gain)
            count += weight + p * (load(pulls, here + WIDTH) - count)
            goes_on = gain > (0.0 if made else -np.inf)
            store(gains, here, where(goes_on, gain, 0))
            store(pulls, here, where(goes_on, count, 0))
    return load(gains, 0) / load(pulls, 0)


@inline
def _beyond_the_plan(mean: Lanes, weight: Lanes, left: Lanes, payment: Lanes) -> tuple[Lanes, Lanes]:
    """Approximate the expected gain and number of pulls beyond `_DEPTH`.

    This takes the best of a few policies that make some pulls, and then either stop or play to the end.
    """
    best, pulls, trial = at_least(left * (mean - payment), 0), where(mean > payment, left, 0), weight / 4
    deviation = sqrt(mean * (1 - mean) / (weight + 1))
    for _ in range(3 if flag_bits((mean - payment) * (mean - payment) < 36 * deviation * deviation) else 0):
        first = at_most(trial, left / 3) + 1e-9
        tail, excess = normal_tail_and_excess(mean, deviation * sqrt(first / (weight + first)), payment)
        gain = first * (mean - payment) + (left - first) * excess
        best, pulls = at_least(gain, best), where(gain > best, first + (left - first) * tail, pulls)
        trial = trial * 4
    # A normal tail reaches past 1. The Beta tail is at most (weight·(1 − λ))^b / b!, even for a player who knows θ.
    b, room = weight * (1 - mean), at_least(1 - payment, 1e-300)
    log_tail = b * (1 + positive_log(weight * room / b)) - positive_log(1 + 2 * math.pi * b) / 2
    most_pulls = left * bounded_exp(at_most(log_tail, 50))
    most = most_pulls * room / (b + 1)
    return at_most(best, most), where(most < best, most_pulls, pulls)


@inline
def log_odds_index(lookup: Array, a: Lanes, b: Lanes, left: Lanes) -> Lanes:
    """The Gittins index of Beta(a, b) as log-odds, interpolated linearly from the table in single precision."""
    a, b = convert(a, lookup), convert(b, lookup)
    log_a, log_b = positive_log(a), positive_log(b)
    i, u = _cell(at_least(log_a, log_a / 2), -_PLACE_OF_ONE, SHAPES)
    j, v = _cell(at_least(log_b, log_b / 2), -_PLACE_OF_ONE, SHAPES)
    k, w = _cell(positive_log(at_least((convert(left, lookup) - 1) / (a + b), 1e-9)), LEAST_RATIO, RATIOS)
    corner = convert((i * SHAPES + j) * RATIOS + k, np.int32)
    low = _between(_along_ratio(lookup, 0, corner, w), _along_ratio(lookup, 1, corner, w), v)
    high = _between(_along_ratio(lookup, SHAPES, corner, w), _along_ratio(lookup, SHAPES + 1, corner, w), v)
    return (
        log_a
        - log_b
        + where(convert(left, lookup) > 1, _between(low, high, u), 0) * sqrt(1 / (a + 1) + 1 / (b + 1))
    )


@inline
def normal_lead(lookup: Array, count: Lanes, left: Lanes) -> Lanes:
    """How many posterior standard deviations a normal posterior's Gittins index lies above its mean."""
    count, left = convert(count, lookup), convert(left, lookup)
    i, u = _cell(positive_log(count), normal_gittins.LEAST_COUNT, normal_gittins.COUNTS)
    k, w = _cell(positive_log(at_least((left - 1) / count, 1e-9)), LEAST_RATIO, RATIOS)
    corner = convert(i * RATIOS + k, np.int32)
    return where(
        left > 1, _between(_along_ratio(lookup, 0, corner, w), _along_ratio(lookup, 1, corner, w), u), 0
    )


@inline
def _cell(logarithm: Lanes, least: int, count: int) -> tuple[Lanes, Lanes]:
    """The grid cell that holds a value with this natural logarithm, and the position in that cell from 0 to 1."""
    place = at_most(at_least(logarithm * (1 / math.log(2)) - least, 0), count - 1)
    cell = at_most(floor(place), count - 2)
    return cell, place - cell


@inline
def _along_ratio(lookup: Array, row: int, corner: Lanes, share: Lanes) -> Lanes:
    return _between(gather(lookup, row * RATIOS, corner), gather(lookup, row * RATIOS + 1, corner), share)


@inline
def _between(low: Lanes, high: Lanes, share: Lanes) -> Lanes:
    return low + share * (high - low)
