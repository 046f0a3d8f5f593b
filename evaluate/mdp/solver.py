"""Optimal values of a model that changes by one row at a time.

Value iteration needs hundreds of sweeps after each step when the discount is near 1. Instead, a solver
keeps its greedy policy and the inverse of I − γP for it. A changed row or a switched action is a
rank-one update of that inverse (Sherman and Morrison), so the values are exact after every step.

Pair (s, a) is at `a*width + s`, where `width` is the number of states rounded up to whole SIMD vectors.
"""

from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.mdp import flows
from formulasmith.evaluate.mdp.flows import Flows
from formulasmith.formulas.interpreter import Array, aligned_zeros
from formulasmith.formulas.jit import helper, hot, inline
from formulasmith.formulas.simd import WIDTH, flag_bits, load, multiply_add, store, zeros
from formulasmith.formulas.vector_math import at_least

_NARROW = 2 * WIDTH
"""Up to this width, updating a row of the inverse is quicker than branching to skip it."""


class Solver(NamedTuple):
    """One model of the MDP, with its greedy policy and that policy's values."""

    states: int
    actions: int
    width: int
    tolerance: Array
    """The least improvement that switches an action, in an array of one.

    It must exceed the values' rounding errors, or policy iteration never ends.
    """
    flows: Flows
    """The discounted transition probabilities. A pair with no flows is worth only its reward."""
    rewards: Array
    mass: Array
    """Each pair's observations plus pseudo-counts: the weight of its row against one more observation."""
    q: Array
    v: Array
    """The states' values, followed by their sum. `inverse` likewise ends with the sum of its rows."""
    policy: Array
    inverse: Array
    scratch: Array


@helper
def new_solver(states: int, actions: int, tolerance: float, like: Array) -> Solver:
    width = (states + WIDTH - 1) // WIDTH * WIDTH
    pairs = actions * width
    return Solver(
        states,
        actions,
        width,
        np.full(1, tolerance),
        flows=flows.new_flows(states, pairs, like),
        rewards=aligned_zeros(pairs, like),
        mass=aligned_zeros(pairs, like),
        q=aligned_zeros(pairs, like),
        v=aligned_zeros(width + 1, like),
        policy=zeros(states, np.int64),
        inverse=aligned_zeros((states + 1) * width, like),
        scratch=aligned_zeros(width, like),
    )


@inline
def pair_of(solver: Solver, state: int, action: int) -> int:
    return action * solver.width + state


@inline
def _backed_up(solver: Solver, pair: int) -> float:
    value: float = solver.rewards[pair]
    for number in range(flows.listed(solver.flows, pair)):
        successor, flow = flows.entry(solver.flows, pair, number)
        value += flow * solver.v[successor]
    return value


@hot
def _evaluate(solver: Solver, state: int) -> None:
    """Bring the inverse and the values up to date with the row that the policy now has at `state`."""
    width, inverse, change = solver.width, solver.inverse, solver.scratch
    pair = pair_of(solver, state, solver.policy[state])
    for i in range(0, width, WIDTH):
        store(change, i, 0 - load(inverse, state * width + i))
    residual = solver.rewards[pair] - solver.v[state]
    for number in range(flows.listed(solver.flows, pair)):
        successor, flow = flows.entry(solver.flows, pair, number)
        if flow != 0:
            residual += flow * solver.v[successor]
            for i in range(0, width, WIDTH):
                store(change, i, multiply_add(load(inverse, successor * width + i), flow, load(change, i)))
    # The row vector of the rank-one update is `change` with 1 added at `state`.
    scale = -1 / change[state]
    change[state] += 1
    for row in range(solver.states + 1):
        weight = inverse[row * width + state] * scale
        if weight == 0 and width > _NARROW:  # the policy never leads from there to `state`
            continue
        solver.v[row] += weight * residual
        for i in range(row * width, (row + 1) * width, WIDTH):
            store(inverse, i, multiply_add(load(change, i - row * width), weight, load(inverse, i)))


@hot
def _improve(solver: Solver) -> None:
    """Policy iteration, until no action is better than the policy's."""
    pairs, switched = solver.actions * solver.width, True
    while switched:
        switched = False
        for i in range(0, pairs, WIDTH):
            store(
                solver.q, i, flows.plus_expected(load(solver.rewards, i), solver.flows, i // WIDTH, solver.v)
            )
        for i in range(0, solver.width, WIDTH):
            best = load(solver.q, i)
            for action in range(1, solver.actions):
                best = at_least(load(solver.q, action * solver.width + i), best)
            better, state = flag_bits(best > load(solver.v, i) + solver.tolerance[0]), i
            while better:
                if better & 1 and state < solver.states:
                    switched |= _switch(solver, state)
                better, state = better >> 1, state + 1


@hot
def _switch(solver: Solver, state: int) -> bool:
    """Switch the policy at `state` to its best action if that is still an improvement. Return whether it was."""
    action = 0
    for other in range(1, solver.actions):
        if solver.q[pair_of(solver, state, other)] > solver.q[pair_of(solver, state, action)]:
            action = other
    # Earlier switches of this pass have moved the values.
    if _backed_up(solver, pair_of(solver, state, action)) <= solver.v[state] + solver.tolerance[0]:
        return False
    solver.policy[state] = action
    _evaluate(solver, state)
    return True


@hot
def solve(solver: Solver) -> None:
    """Solve the model from scratch, once its flows and rewards are set."""
    for i in range(0, solver.states * solver.width, WIDTH):
        store(solver.inverse, i, 0)
    for state in range(solver.states):
        solver.inverse[state * solver.width + state], solver.v[state], solver.policy[state] = 1, 0, 0
        solver.inverse[solver.states * solver.width + state] = 1
    solver.v[solver.states] = 0
    for state in range(solver.states):
        _evaluate(solver, state)
    _improve(solver)


@hot
def solve_again(solver: Solver, state: int, action: int) -> None:
    """Restore the optimal policy and values after one pair's flows or reward have changed."""
    if action != solver.policy[state]:
        pair = pair_of(solver, state, action)
        solver.q[pair] = _backed_up(solver, pair)
        if solver.q[pair] <= solver.v[state] + solver.tolerance[0]:
            return
        solver.policy[state] = action
    _evaluate(solver, state)
    _improve(solver)


@hot
def sweep(solver: Solver, sweeps: int, state: int) -> None:
    """Leave in `solver.q` the Q-values of `state` after that many in-place sweeps from zero, in state order."""
    pairs = solver.actions * solver.width
    for i in range(0, pairs, WIDTH):
        store(solver.q, i, load(solver.rewards, i))
    for i in range(0, solver.width, WIDTH):
        store(solver.v, i, 0)
    for visit in range((sweeps - 1) * solver.states + state):
        visited = visit % solver.states
        best = solver.q[visited]
        for action in range(1, solver.actions):
            best = max(best, solver.q[pair_of(solver, visited, action)])
        rise = best - solver.v[visited]
        if rise != 0:
            solver.v[visited] = best
            for chunk in range(pairs // WIDTH):
                flow = flows.towards(solver.flows, chunk, visited)
                store(solver.q, chunk * WIDTH, multiply_add(flow, rise, load(solver.q, chunk * WIDTH)))
