"""The best of several options on lanes: ties are broken uniformly, and NaN never beats a number."""

import hashlib

import numpy as np

from formulasmith.evaluate.noise import Keys
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import Lanes, convert, count, flag_bits, full, load, where
from formulasmith.formulas.vector_math import at_least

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
def argmax(memory: Array, start: int, gap: int, options: int, keys: Keys, step: int) -> tuple[Lanes, bool]:
    """The best option, whose values lie `gap` apart, and whether all values are known to be finite.

    With discrete rewards some lane ties at most steps, so ties are broken without a branch.
    """
    best = checksum = load(memory, start)
    best = at_least(best, -np.inf)
    for option in range(1, options):
        value = load(memory, start + option * gap)
        best = at_least(value, best)
        checksum += value
    luck = _tie_luck(keys, step)
    lowest = top = full(-(1 << 31), np.int32)
    for option in range(options):
        top = at_least(where(load(memory, start + option * gap) == best, _rank(luck, option), lowest), top)
    if not flag_bits(checksum - checksum != 0):
        return top & _NUMBER, True
    any_option = lowest
    for option in range(options):
        any_option = at_least(_rank(luck, option), any_option)
    return where(top == lowest, any_option, top) & _NUMBER, False


@inline
def count_faults(memory: Array, start: int, gap: int, options: int, playing: Lanes, faults: Array) -> None:
    """Add the number of NaN values to `faults[0]`, and of infinite ones to `faults[1]`."""
    for option in range(options):
        value = load(memory, start + option * gap)
        faults[0] += count(playing & (value != value))
        faults[1] += count(playing & (value == value) & (value - value != 0))
