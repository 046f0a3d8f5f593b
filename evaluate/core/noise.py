"""Counter-based random numbers, drawn for one episode in each SIMD lane.

A draw is a hash of (the episode's two keys, a counter, a stream), so all policies get common random numbers and no
result depends on how episodes are shared out. Variates are made in single precision whatever the formula's precision,
so both precisions play the same episodes.
"""

import math

import numpy as np

from formulasmith.formulas.jit import inline
from formulasmith.formulas.simd import (
    Lanes,
    convert,
    flag_bits,
    full,
    multiply_add,
    negate,
    opposite,
    sqrt,
    where,
)
from formulasmith.formulas.vector_math import at_most, positive_log

Keys = tuple[Lanes, Lanes]

_BELOW_ONE = 1 - 2.0**-24
# Giles (2010), "Approximating the erfinv function": the central and the tail polynomial.
_CENTRE = (2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087, -0.00125372503, -0.00417768164, 0.246640727, 1.50140941)  # fmt: skip # noqa: E501
_TAIL = (-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773, -0.0076224613, 0.00943887047, 1.00167406, 2.83297682)  # fmt: skip # noqa: E501


@inline
def uniform(keys: Keys, counter: Lanes, stream: Lanes) -> Lanes:
    """A uniform draw strictly between 0 and 1. `counter` and `stream` are uint32 lanes or integers."""
    salt = stream * 0x85EBCA77
    x = keys[0] + counter * 0x9E3779B1 + salt
    x = (x ^ (x >> 16)) * 0x21F0AAAD
    x ^= keys[1] + salt
    x = (x ^ (x >> 15)) * 0x735A2D97
    # Without AVX-512, only signed integers convert in one instruction.
    return at_most(
        multiply_add(convert(convert(x >> 1, np.int32), np.float32), 2.0**-31, 2.0**-32), _BELOW_ONE
    )


@inline
def _polynomial(c: tuple[float, ...], x: Lanes) -> Lanes:
    """A polynomial of degree 8, highest coefficient first, by Estrin's scheme so that its products can overlap."""
    square = x * x
    high = multiply_add(multiply_add(x, c[1], c[2]), square, multiply_add(x, c[3], c[4]))
    low = multiply_add(multiply_add(x, c[5], c[6]), square, multiply_add(x, c[7], c[8]))
    fourth = square * square
    return multiply_add(multiply_add(fourth, c[0], high), fourth, low)


@inline
def remoteness(u: Lanes) -> Lanes:
    """−ln(4u(1 − u)), the w of Giles (2010). It is 0 at u = ½, and grows towards either end."""
    return negate(positive_log(u * multiply_add(u, -4, 4)))


@inline
def quantile_from(u: Lanes, w: Lanes) -> Lanes:
    """`normal_quantile(u)`, for a caller that already has `w = remoteness(u)`."""
    ratio = _polynomial(_CENTRE, w - 2.5)
    if flag_bits(w >= 5):
        ratio = where(w >= 5, _polynomial(_TAIL, sqrt(at_most(w, 16.7)) - 3), ratio)
    return ratio * multiply_add(u, 2 * math.sqrt(2), -math.sqrt(2))


@inline
def normal_quantile(u: Lanes) -> Lanes:
    """The standard normal quantile of u in (0, 1), to about seven digits. It stops at 5.5 standard deviations."""
    return quantile_from(u, remoteness(u))


@inline
def gumbel(u: Lanes) -> Lanes:
    return 0 - positive_log(0 - positive_log(u))


GAMMA_STREAMS = 32
"""How many streams, from the one given, a gamma draw may use."""


@inline
def _gamma_from_one_up(shape: Lanes, keys: Keys, counter: Lanes, stream: int) -> Lanes:
    """A Gamma(shape, 1) draw, by Marsaglia and Tsang (2000). A shape below 1 is raised by 1: see `_lowered`."""
    d = where(shape < 1, shape + 1, shape) - 1 / 3
    c = 1 / sqrt(9 * d)
    cube_root = full(1, d)
    waiting = d == d
    for attempt in range(1, GAMMA_STREAMS - 1, 2):
        w = c * normal_quantile(uniform(keys, counter, stream + attempt))
        u, square = uniform(keys, counter, stream + attempt + 1), w * w
        # The method accepts if ln u < 3d·(ln(1 + w) − w + w²/2 − w³/3). A bound usually avoids the logarithms.
        accepted = (1 - u) * (1 + at_most(w, 0)) > 0.75 * d * square * square
        if flag_bits(waiting & opposite(accepted)):
            series = square * square * multiply_add(w, multiply_add(w, -1 / 6, 1 / 5), -1 / 4)
            direct = positive_log(1 + w) - w * multiply_add(w, multiply_add(w, 1 / 3, -1 / 2), 1)
            accepted |= (w > -0.999) & (positive_log(u) < 3 * d * where(square < 0.01, series, direct))
        cube_root = where(waiting & accepted, 1 + w, cube_root)
        waiting &= opposite(accepted)
        if not flag_bits(waiting):
            break
    return d * cube_root * cube_root * cube_root


@inline
def _lowered(drawn: Lanes, shape: Lanes, keys: Keys, counter: Lanes, stream: int, sign: int) -> Lanes:
    """Correct the log-draw `drawn` where a shape below 1 was raised by 1, by adding `sign`·ln(u)/shape."""
    if flag_bits(shape < 1):
        return where(shape < 1, drawn + sign * positive_log(uniform(keys, counter, stream)) / shape, drawn)
    return drawn


@inline
def log_gamma_draw(shape: Lanes, keys: Keys, counter: Lanes, stream: int) -> Lanes:
    """The logarithm of a Gamma(shape, 1) draw."""
    return _lowered(
        positive_log(_gamma_from_one_up(shape, keys, counter, stream)), shape, keys, counter, stream, 1
    )


@inline
def beta_log_odds(a: Lanes, b: Lanes, keys: Keys, counter: Lanes, stream: int) -> Lanes:
    """The log-odds of a Beta(a, b) draw. It may use twice `GAMMA_STREAMS` streams."""
    other = stream + GAMMA_STREAMS
    odds = _gamma_from_one_up(a, keys, counter, stream) / _gamma_from_one_up(b, keys, counter, other)
    return _lowered(_lowered(positive_log(odds), a, keys, counter, stream, 1), b, keys, counter, other, -1)
