"""A model's discounted transition chances, γ·P(y | pair), held so that sparse models are quick.

Each chunk of WIDTH pairs lists the successors that any of them has, and has lanes of flows for each.
Successor number `states` stands for all states at once, so that a flat prior leaves a model sparse.
"""

from typing import NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array, aligned_zeros
from formulasmith.formulas.jit import helper, hot, inline
from formulasmith.formulas.simd import WIDTH, Lanes, load, multiply_add, store, zeros


class Flows(NamedTuple):
    room: int
    """Slots for each chunk. Slot 0 stays zero, and is that of every successor that is not listed."""
    lanes: Array
    used: Array  # (chunks,): the last slot
    successors: Array  # (chunks, room): by slot
    slots: Array  # (chunks, room): by successor


@helper
def new_flows(states: int, pairs: int, like: Array) -> Flows:
    room, chunks = states + 2, pairs // WIDTH
    successors, slots = zeros((chunks, room), np.uint16), zeros((chunks, room), np.uint16)
    return Flows(room, aligned_zeros(room * pairs, like), zeros(chunks, np.int64), successors, slots)


@hot
def clear(flows: Flows) -> None:
    for chunk in range(len(flows.used)):
        for slot in range(1, flows.used[chunk] + 1):
            flows.slots[chunk, flows.successors[chunk, slot]] = 0
        flows.used[chunk] = 0


@inline
def _chunk_of(pair: int) -> int:
    return np.uint32(pair) // np.uint32(WIDTH)  # type: ignore[return-value]


@inline
def _place(flows: Flows, pair: int, slot: int) -> int:
    return np.uint64((_chunk_of(pair) * flows.room + slot) * WIDTH + (pair & WIDTH - 1))  # type: ignore[return-value]


@inline
def listed(flows: Flows, pair: int) -> int:
    """How many entries the pair has. Some are zero."""
    return flows.used[_chunk_of(pair)]  # type: ignore[no-any-return]


@inline
def entry(flows: Flows, pair: int, number: int) -> tuple[int, float]:
    """A successor and the flow to it."""
    return flows.successors[_chunk_of(pair), number + 1], flows.lanes[_place(flows, pair, number + 1)]


@inline
def add(flows: Flows, pair: int, successor: int, flow: float) -> None:
    chunk = _chunk_of(pair)
    if not flows.slots[chunk, successor]:
        flows.used[chunk] += 1
        flows.slots[chunk, successor], flows.successors[chunk, flows.used[chunk]] = (
            flows.used[chunk],
            successor,
        )
        store(flows.lanes, _place(flows, chunk * WIDTH, flows.used[chunk]), 0)
    flows.lanes[_place(flows, pair, flows.slots[chunk, successor])] += flow


@inline
def scale(flows: Flows, pair: int, factor: float) -> None:
    for number in range(listed(flows, pair)):
        flows.lanes[_place(flows, pair, number + 1)] *= factor


@inline
def towards(flows: Flows, chunk: int, state: int) -> Lanes:
    """All that flows to one state."""
    flow = load(flows.lanes, (chunk * flows.room + flows.slots[np.uint64(chunk), np.uint64(state)]) * WIDTH)
    to_all = flows.slots[np.uint64(chunk), np.uint64(flows.room - 2)]
    return flow + load(flows.lanes, (chunk * flows.room + to_all) * WIDTH) if to_all else flow


@inline
def plus_expected(start: Lanes, flows: Flows, chunk: int, values: Array) -> Lanes:
    """`start`, plus the discounted value of the next state."""
    for slot in range(1, flows.used[chunk] + 1):
        flow = load(flows.lanes, (chunk * flows.room + slot) * WIDTH)
        start = multiply_add(flow, values[flows.successors[chunk, slot]], start)
    return start
