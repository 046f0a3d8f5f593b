"""Elementary functions on lanes."""

import math

from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    bits,
    convert,
    floor,
    from_bits,
    full,
    is_single,
    lane,
    libm_exp,
    libm_log,
    multiply_add,
    where,
)

_LN2 = math.log(2)
_LN2_HIGH = 355 / 512  # few bits, so that its product with a whole exponent is exact
_LN2_LOW = -2.1219444005469058e-4
_INVERSE_FACTORIALS = tuple(1 / math.factorial(k) for k in range(14))


@inline
def minimum(a: Lanes, b: Lanes) -> Lanes:
    return where((b < a) | (b != b), b, a)


@inline
def maximum(a: Lanes, b: Lanes) -> Lanes:
    return where((b > a) | (b != b), b, a)


@inline
def at_least(x: Lanes, low: Lanes) -> Lanes:
    """`low` also replaces NaN."""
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
def bounded_exp(x: Lanes) -> Lanes:
    """The exponential, to a few units in the last place. NaN counts as minus infinity."""
    mantissa_bits, bias, limit, terms = (23, 127, 110.0, 7) if is_single(x) else (52, 1023, 750.0, 13)
    x = at_most(at_least(x, -limit), limit)
    k = floor(multiply_add(x, 1 / _LN2, 0.5))
    rest = multiply_add(k, -_LN2_LOW, multiply_add(k, -_LN2_HIGH, x))
    series = full(_INVERSE_FACTORIALS[terms], x)
    for term in range(terms):
        series = multiply_add(series, rest, _INVERSE_FACTORIALS[terms - 1 - term])
    # 2^k in two factors, so that overflow and underflow come out as IEEE has them.
    whole = convert(k, bits(x))
    half = whole >> 1
    return (
        series
        * from_bits((half + bias) << mantissa_bits, x)
        * from_bits((whole - half + bias) << mantissa_bits, x)
    )


@inline
def log(x: Lanes) -> Lanes:
    """In double precision this is the C library's, so that it has the same bits as an export."""
    if not is_single(x):
        return libm_log(x)
    tiny = x < 2.0**-126
    value = positive_log(where(tiny, x * 2.0**24, x))
    value = where(x < math.inf, where(tiny, value - 24 * _LN2, value), x)
    return where(x > 0, value, where(x == 0, -math.inf, full(math.nan, x)))


@inline
def exp(x: Lanes) -> Lanes:
    if not is_single(x):
        return libm_exp(x)
    return where(x == x, bounded_exp(x), x)
