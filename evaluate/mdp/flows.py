"""Sparse storage for a model's flows, which are its discounted transition probabilities γ·P(y | s, a).

State-action pairs are grouped in chunks of WIDTH, one pair to a SIMD lane. A chunk has a slot for each successor that
any of its pairs reaches, and a slot holds one vector of flows. Successor number `states` stands for an equal flow to
every state, so that a flat prior leaves the model sparse.
"""

from typing import NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array, aligned_zeros
from formulasmith.formulas.jit import helper, hot, inline
from formulasmith.formulas.simd import WIDTH, Lanes, load, multiply_add, store, zeros


class Flows(NamedTuple):
    room: int
    """The number of slots in a chunk. Slot 0 stays zero, and every unlisted successor maps to it."""
    lanes: Array  # (chunks, room, WIDTH), flattened: the flows
    used: Array  # (chunks,): the last slot in use
    successors: Array  # (chunks, room): the successor in each slot
    slots: Array  # (chunks, room): the slot of each successor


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
    """The number of successors listed for the pair's chunk. The pair's own flow to some of them may be zero."""
    return flows.used[_chunk_of(pair)]  # type: ignore[no-any-return]


@inline
def entry(flows: Flows, pair: int, number: int) -> tuple[int, float]:
    """The pair's listed successor of that number, and the flow to it."""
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
    """The flow from each pair of the chunk to `state`, including the equal flow to every state."""
    flow = load(flows.lanes, (chunk * flows.room + flows.slots[np.uint64(chunk), np.uint64(state)]) * WIDTH)
    to_all = flows.slots[np.uint64(chunk), np.uint64(flows.room - 2)]
    return flow + load(flows.lanes, (chunk * flows.room + to_all) * WIDTH) if to_all else flow


@inline
def plus_expected(start: Lanes, flows: Flows, chunk: int, values: Array) -> Lanes:
    """`start` plus the expected discounted value of the next state, for each pair of the chunk."""
    for slot in range(1, flows.used[chunk] + 1):
        flow = load(flows.lanes, (chunk * flows.room + slot) * WIDTH)
        start = multiply_add(flow, values[flows.successors[chunk, slot]], start)
    return start
