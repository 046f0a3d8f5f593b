"""A cache of expensive transitions, which recur from one decision to the next and between candidate formulas."""

import math
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.planning.dynamics import ACTION, DONE, REWARD, STATE_ROW, Dynamics, step_batch
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot

_STATES = (1 << 16) - 15


class Cache(NamedTuple):
    """A direct-mapped cache, indexed by a hash of the state and by the action."""

    entries: Array  # (states × actions, 2 × state size + 1): the state, the next state and the reward
    batch: Array
    """The cache misses, packed together so that they are stepped in full SIMD vectors."""
    missing: Array  # (slots, 2): each miss's slot in the caller's batch, and its row of `entries`


def empty_entries(model: Dynamics) -> Array:
    return np.full((_STATES * model.actions, 2 * model.state_size + 1), np.nan)


@hot
def step_with_cache(model: Dynamics, cache: Cache, memory: Array, stride: int, scratch: Array) -> None:
    """Step a batch as `step_batch` does, computing only the cache misses. The system must neither fail nor end."""
    size, entries, batch, count = model.state_size, cache.entries, cache.batch, 0
    for slot in range(stride):
        action = int(memory[ACTION * stride + slot])
        if action < 0:
            continue
        mixed = 0.0
        for row in range(size):
            mixed = 1.618033988749895 * mixed + memory[(STATE_ROW + row) * stride + slot]
        entry = int(abs(math.frexp(mixed)[0]) * 2.0**52) % _STATES * model.actions + action
        known = True
        for row in range(size):
            known &= entries[entry, row] == memory[(STATE_ROW + row) * stride + slot]
        memory[DONE * stride + slot] = 0
        if known:
            memory[REWARD * stride + slot] = entries[entry, 2 * size]
            for row in range(size):
                memory[(STATE_ROW + row) * stride + slot] = entries[entry, size + row]
        else:
            cache.missing[count, 0], cache.missing[count, 1], batch[ACTION * stride + count] = (
                slot,
                entry,
                action,
            )
            for row in range(size):
                batch[(STATE_ROW + row) * stride + count] = memory[(STATE_ROW + row) * stride + slot]
            count += 1
    step_batch(model, batch, stride, count, scratch)
    for place in range(count):
        slot, entry = cache.missing[place, 0], cache.missing[place, 1]
        memory[REWARD * stride + slot] = entries[entry, 2 * size] = batch[REWARD * stride + place]
        for row in range(size):
            entries[entry, row] = memory[(STATE_ROW + row) * stride + slot]
            memory[(STATE_ROW + row) * stride + slot] = entries[entry, size + row] = batch[
                (STATE_ROW + row) * stride + place
            ]
