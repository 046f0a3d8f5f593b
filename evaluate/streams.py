"""Scalar random numbers for simulators that play one episode at a time. Each episode owns its streams."""

import math

import numpy as np

from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, inline


@inline
def hashed(key: int, counter: int) -> float:
    """Strictly between 0 and 1: SplitMix64's output for that place in the key's stream."""
    x = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def draw(stream: Array) -> float:
    """The next number of a stream, which is a key and a counter."""
    stream[1] += 1
    return hashed(stream[0], stream[1])


@hot
def normal(stream: Array) -> float:
    return math.sqrt(-2 * math.log(draw(stream))) * math.cos(2 * math.pi * draw(stream))


@hot
def gamma(shape: float, stream: Array) -> float:
    """Marsaglia and Tsang (2000)."""
    boost = draw(stream) ** (1 / shape) if shape < 1 else 1.0
    d = shape + (shape < 1) - 1 / 3
    while True:
        x = normal(stream)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(draw(stream)) < x * x / 2 + d * (1 - v + math.log(v)):
            return float(d * v * boost)


@inline
def best_option(values: Array, first: int, count: int, stream: Array, faults: Array) -> int:
    """The largest of `count` values. Ties are broken uniformly, and NaN never beats a number."""
    best, chosen, ties = -math.inf, 0, 0
    for option in range(count):
        value = values[first + option]
        if not math.isfinite(value):
            faults[0 if math.isnan(value) else 1] += 1
        if value > best:
            best, chosen, ties = value, option, 1
        elif value == best:
            ties += 1
            chosen = option if draw(stream) * ties < 1 else chosen
    faults[2] += count
    return chosen if ties else int(draw(stream) * count)
