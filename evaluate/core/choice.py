"""The best of several options: ties are broken uniformly, and NaN never beats a number."""

import hashlib
import math

import numpy as np

from formulasmith.evaluate.core.noise import Keys
from formulasmith.evaluate.core.outcomes import COMPUTED, INFINITE, NAN
from formulasmith.evaluate.core.streams import draw
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import WIDTH, Lanes, absolute, convert, count, flag_bits, full, load, where
from formulasmith.formulas.vector_math import at_least, at_most

MAX_OPTIONS = 1 << 12
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"ties").digest(4 * MAX_OPTIONS), "<u4") | 1


@inline
def _tie_bits(keys: Keys, step: int) -> Lanes:
    mixed = np.uint32((step + 1) * 0x9E3779B1)
    mixed = np.uint32((mixed ^ (mixed >> 16)) * 0x21F0AAAD)
    return (keys[0] ^ (mixed ^ (mixed >> 15))) + keys[1]


@inline
def _draw_among(
    memory: Array, start: int, options: int, best: Lanes, bits: Lanes, any_will_do: bool
) -> Lanes:
    """Draw uniformly among the options whose value is `best`, or among all of them with `any_will_do`.

    The result has random high bits, and MAX_OPTIONS plus the option's number in its low bits. It is 0 if no option
    qualifies.
    """
    top, number, bits = full(0, bits), full(MAX_OPTIONS, bits), bits * (2 * MAX_OPTIONS)
    for option in range(options):
        rank, number = bits * _MULTIPLIERS[option] | number, number + 1
        top = at_least(
            rank if any_will_do else where(load(memory, start + option * WIDTH) == best, rank, 0), top
        )
    return top


@inline
def _better_of_two(first: Lanes, second: Lanes, coin: Lanes) -> tuple[Lanes, Lanes, bool]:
    option = where(first == second, coin, where(second > first, 1, full(0, coin)))
    if not flag_bits((first - second) * 0 != 0):
        return convert(option, np.int32), at_most(first, second), True
    option = where(first == first, option, where(second == second, 1, coin))
    return convert(option, np.int32), full(np.nan, first), False


@inline
def argmax(memory: Array, start: int, options: int, keys: Keys, step: int) -> tuple[Lanes, Lanes, bool]:
    """For each lane, the best option and the runner-up's value; and whether all values are certainly finite.

    If they may not be, the runner-up's value is NaN. With discrete rewards, most steps have a tie in some lane, so ties
    are broken without a branch.
    """
    checksum, bits = load(memory, start), _tie_bits(keys, step)
    if options == 2:
        return _better_of_two(checksum, load(memory, start + WIDTH), bits * _MULTIPLIERS[0] >> 31)
    best, second = at_least(checksum, -np.inf), full(-np.inf, memory)
    for option in range(1, options):
        value = load(memory, start + option * WIDTH)
        best, second = at_least(value, best), at_least(at_most(value, best), second)
        checksum += value
    top = _draw_among(memory, start, options, best, bits, False)
    all_finite = not flag_bits(checksum - checksum != 0)
    if not all_finite:
        top = where(top == 0, _draw_among(memory, start, options, best, bits, True), top)
        second = full(np.nan, memory)
    return convert(top & (MAX_OPTIONS - 1), np.int32), second, all_finite


@inline
def count_faults(values: Lanes, wanted: Lanes, faults: Array) -> None:
    """Add to `faults` the numbers of NaN and of infinite values in the `wanted` lanes."""
    faults[NAN] += count(wanted & (values != values))
    faults[INFINITE] += count(wanted & (absolute(values) == np.inf))


@inline
def best_option(values: Array, first: int, options: int, stream: Array, faults: Array) -> int:
    """The scalar form of `argmax` and `count_faults`, for one episode whose options' values are contiguous."""
    best, chosen, ties = -math.inf, 0, 0
    for option in range(options):
        value = values[first + option]
        if not math.isfinite(value):
            faults[NAN if math.isnan(value) else INFINITE] += 1
        if value > best:
            best, chosen, ties = value, option, 1
        elif value == best:
            ties += 1
            chosen = option if draw(stream) * ties < 1 else chosen
    faults[COMPUTED] += options
    return chosen if ties else int(draw(stream) * options)
