"""Elementary functions on lanes."""

import math

import numpy as np

from formulasmith.formulas import operators
from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    absolute,
    bits,
    convert,
    count,
    every,
    flag_bits,
    from_bits,
    full,
    gather,
    is_single,
    lane,
    lane_numbers,
    libm_exp,
    libm_log,
    multiply_add,
    shift_in,
    where,
)

_LN2 = math.log(2)
_LN2_HIGH = 355 / 512  # It has few bits, so that its product with a whole exponent is exact.
_LN2_LOW = -2.1219444005469058e-4
_INVERSE_FACTORIALS = tuple(1 / math.factorial(k) for k in range(14))
_SMALLEST_NORMAL = 2.0**-126
_WHOLE_LOGS = np.array([operators.log(float(whole)) for whole in range(1 << 14)])
"""The logarithms of small whole numbers. Most logarithms in formulas are of counts, so a table serves them."""


@inline
def minimum(a: Lanes, b: Lanes) -> Lanes:
    return where((b < a) | (b != b), b, a)


@inline
def maximum(a: Lanes, b: Lanes) -> Lanes:
    return where((b > a) | (b != b), b, a)


@inline
def at_least(x: Lanes, low: Lanes) -> Lanes:
    """`x` clamped from below at `low`. NaN becomes `low` too."""
    return where(x > low, x, low)


@inline
def at_most(x: Lanes, high: Lanes) -> Lanes:
    return where(x < high, x, high)


@inline
def lane_sum(x: Lanes) -> float:
    total = 0.0
    for index in range(WIDTH):
        total += lane(x, index)
    return total


@inline
def positive_log(x: Lanes) -> Lanes:
    """The logarithm of normal, positive, finite numbers, to a few units in the last place."""
    # x = m·2^e with m in [√½, √2), and ln m = 2·atanh((m − 1)/(m + 1)).
    mantissa_bits, root_half, terms = (23, 0x3F3504F3, 4) if is_single(x) else (52, 0x3FE6A09E667F3BCD, 10)
    shifted = bits(x) - root_half
    m = from_bits((shifted & ((1 << mantissa_bits) - 1)) + root_half, x)
    s = (m - 1) / (m + 1)
    series = full(2 / (2 * terms + 1), x)
    for k in range(terms):
        series = multiply_add(series, s * s, 2 / (2 * (terms - k) - 1))
    return multiply_add(convert(shifted >> mantissa_bits, x), _LN2, s * series)


@inline
def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return m and the integer k such that exp(x) = m·2^k."""
    rounder, terms = (1.5 * 2.0**23, 6) if is_single(x) else (1.5 * 2.0**52, 13)
    shifted = multiply_add(x, 1 / _LN2, rounder)  # Its low bits hold x/ln 2, rounded to a whole number.
    k = shifted - rounder
    rest = multiply_add(k, -_LN2_LOW, multiply_add(k, -_LN2_HIGH, x))
    series = full(_INVERSE_FACTORIALS[terms], x)
    for term in range(terms):
        series = multiply_add(series, rest, _INVERSE_FACTORIALS[terms - 1 - term])
    return series, bits(shifted) - bits(full(rounder, x))


@inline
def bounded_exp(x: Lanes) -> Lanes:
    """The exponential, to a few units in the last place. NaN counts as minus infinity."""
    mantissa_bits, bias, limit = (23, 127, 110.0) if is_single(x) else (52, 1023, 750.0)
    m, k = _exp_parts(at_most(at_least(x, -limit), limit))
    # 2^k is applied in two factors, so that overflow and underflow follow IEEE.
    half = k >> 1
    return m * from_bits((half + bias) << mantissa_bits, x) * from_bits((k - half + bias) << mantissa_bits, x)


@inline
def moderate_exp(x: Lanes) -> Lanes:
    """The exponential without range checks, only for single precision and x between -86 and 86."""
    m, k = _exp_parts(x)
    return from_bits(bits(m) + (k << 23), x)


@inline
def _from_libm(x: Lanes, is_log: bool) -> Lanes:
    """The C library's log or exp. It takes one lane at a time, so equal neighbours (padding, the time) share a call."""
    new = (x != shift_in(x, x)) | (lane_numbers() == 0)
    if count(new) > WIDTH // 2:
        return libm_log(x) if is_log else libm_exp(x)
    values, todo, index = x, flag_bits(new), 0
    while todo >> index:
        if todo >> index & 1:
            value = math.log(lane(x, index)) if is_log else math.exp(lane(x, index))
            values = where(lane_numbers() >= index, value, values)
        index += 1
    return values


@inline
def log(x: Lanes) -> Lanes:
    """The natural logarithm. In double precision this and `exp` use the C library, to match an export bit for bit."""
    if not is_single(x):
        place = convert(at_most(at_least(x, 0), len(_WHOLE_LOGS) - 1), np.int32)
        if every(convert(place, x) == x):
            return convert(gather(_WHOLE_LOGS, 0, place), x)
        return _from_libm(x, True)
    if every((x >= _SMALLEST_NORMAL) & (x < math.inf)):
        return positive_log(x)
    tiny = x < _SMALLEST_NORMAL
    value = positive_log(where(tiny, x * 2.0**24, x))
    value = where(x < math.inf, where(tiny, value - 24 * _LN2, value), x)
    return where(x > 0, value, where(x == 0, -math.inf, full(math.nan, x)))


@inline
def exp(x: Lanes) -> Lanes:
    if not is_single(x):
        return _from_libm(x, False)
    if every(absolute(x) < 86):
        return moderate_exp(x)
    return where(x == x, bounded_exp(x), x)
