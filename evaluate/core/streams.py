"""Random numbers for simulators that play one episode at a time. Each episode owns its streams."""

import numpy as np

from formulasmith.evaluate.core.noise import log_gamma_draw
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, inline
from formulasmith.formulas.simd import WIDTH, convert, full, lane_numbers, store, where
from formulasmith.formulas.vector_math import bounded_exp


@inline
def hashed(key: int, counter: int) -> float:
    """A uniform draw strictly between 0 and 1: SplitMix64's output at position `counter` of the key's stream."""
    x = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def draw(stream: Array) -> float:
    """Advance a stream, which is the array [key, counter], and return its next uniform draw."""
    stream[1] += 1
    return hashed(stream[0], stream[1])


@hot
def dirichlet(shapes: Array, drawn: Array, stream: Array) -> None:
    """Fill `drawn`, which is padded to whole lanes, with a Dirichlet draw that is not yet scaled to sum to 1."""
    keys = full(draw(stream) * 2.0**32, np.uint32), full(draw(stream) * 2.0**32, np.uint32)
    for i in range(0, len(shapes), WIDTH):
        wanted = full(0, np.float32)
        for place in range(i, min(i + WIDTH, len(shapes))):
            wanted = where(lane_numbers() == place - i, shapes[place], wanted)
        logs = log_gamma_draw(where(wanted > 0, wanted, 1), keys, convert(lane_numbers() + i, np.uint32), 0)
        store(drawn, i, where(wanted > 0, bounded_exp(convert(logs, drawn)) + 1e-300, 0))
