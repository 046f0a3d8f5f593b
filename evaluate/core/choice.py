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
_NUMBER = MAX_OPTIONS - 1
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"ties").digest(4 * MAX_OPTIONS), "<i4") | 1


@inline
def _tie_luck(keys: Keys, step: int) -> Lanes:
    mixed = np.uint32((step + 1) * 0x9E3779B1)
    mixed = np.uint32((mixed ^ (mixed >> 16)) * 0x21F0AAAD)
    return convert((keys[0] ^ (mixed ^ (mixed >> 15))) + keys[1], np.int32)


@inline
def _rank(luck: Lanes, option: int) -> Lanes:
    """A random priority in the high bits, and the option's number in the low ones."""
    return (luck * _MULTIPLIERS[option] & ~_NUMBER) | option


@inline
def argmax(memory: Array, start: int, options: int, keys: Keys, step: int) -> tuple[Lanes, Lanes, bool]:
    """The best option, the next best value, and whether all values are surely finite.

    If they are not, the next best value is NaN. With discrete rewards some lane ties at most steps, so ties
    are broken without a branch.
    """
    checksum = load(memory, start)
    best, second = at_least(checksum, -np.inf), full(-np.inf, memory)
    for option in range(1, options):
        value = load(memory, start + option * WIDTH)
        best, second = at_least(value, best), at_least(at_most(value, best), second)
        checksum += value
    luck = _tie_luck(keys, step)
    lowest = top = full(-(1 << 31), np.int32)
    for option in range(options):
        top = at_least(where(load(memory, start + option * WIDTH) == best, _rank(luck, option), lowest), top)
    all_finite = not flag_bits(checksum - checksum != 0)
    if not all_finite:
        any_option = lowest
        for option in range(options):
            any_option = at_least(_rank(luck, option), any_option)
        top, second = where(top == lowest, any_option, top), full(np.nan, memory)
    return top & _NUMBER, second, all_finite


@inline
def count_faults(values: Lanes, wanted: Lanes, faults: Array) -> None:
    """Count the wanted values that are NaN, and the infinite ones."""
    faults[NAN] += count(wanted & (values != values))
    faults[INFINITE] += count(wanted & (absolute(values) == np.inf))


@inline
def best_option(values: Array, first: int, options: int, stream: Array, faults: Array) -> int:
    """As `argmax` and `count_faults`, for one episode whose options lie side by side."""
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
