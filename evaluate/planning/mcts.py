"""Fast Monte Carlo tree search. Read `plain_mcts.py` first, which has the algorithm in plain form.

Several episodes descend their trees side by side, so that one run of the interpreter scores the children of all.
"""

import math
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.choice import best_option
from formulasmith.evaluate.core.streams import draw, hashed
from formulasmith.evaluate.planning.dynamics import (
    ACTION,
    DEPTH,
    DONE,
    FUNCTION_SEARCH,
    MEAN,
    OWN,
    REWARD,
    STATE_ROW,
    STD,
    Dynamics,
    N,
    T,
    landscape,
    repeats,
    step_batch,
)
from formulasmith.formulas.interpreter import MIXED, Array, Plan, Programs, allocate, lay_out, run
from formulasmith.formulas.jit import hot, inline, kernel
from formulasmith.formulas.simd import WIDTH, zeros

_NODES_AT_ONCE = 1 << 19


class MctsJob(NamedTuple):
    """The inputs and the output arrays of one call of `search_episodes`."""

    starts: Array  # (episodes, state size)
    keys: Array  # (episodes,)
    budget: int
    horizon: int
    rollout: int
    scratch: Array
    returns: Array  # out: (policies, episodes)
    faults: Array  # out: (policies, 3)


class _SearchTrees(NamedTuple):
    states: Array  # (episodes, nodes, state size)
    values: Array  # (episodes, nodes, 5): columns _VISITS to _DONE
    links: Array  # (episodes, nodes, 4 + actions): columns _PARENT to _NAME, then the children
    counts: Array  # (episodes, 3): the current node, the nodes made, and the simulations left
    streams: Array  # (episodes, 2)
    batch: Array
    """A batch in the layout of `dynamics`, used to step one state at a time."""


_VISITS, _TOTAL, _SQUARES, _REWARD, _DONE = range(5)
# `_NAME` is a hash of the node's path, and is the key of the node's random numbers.
_PARENT, _DEPTH, _TRIED, _NAME, _CHILDREN = range(5)
_AT, _MADE, _LEFT = range(3)


@kernel
def search_episodes(programs: Programs, model: Dynamics, job: MctsJob) -> bool:
    """Play every formula from every start. Return False if the user's step failed."""
    episodes, nodes = len(job.starts), 1 + job.budget
    width = min(max(_NODES_AT_ONCE // nodes, 1), 16, episodes)
    stride = (width * model.actions + WIDTH - 1) // WIDTH * WIDTH
    memory, levels = allocate(programs, STATE_ROW, stride, job.returns), np.full(STATE_ROW, MIXED)
    trees = _SearchTrees(
        zeros((width, nodes, model.state_size), np.float64),
        zeros((width, nodes, 5), np.float64),
        zeros((width, nodes, _CHILDREN + model.actions), np.int64),
        zeros((width, 3), np.int64),
        zeros((width, 2), np.int64),
        zeros((STATE_ROW + 2 + model.state_size + model.extras) * WIDTH, np.float64),
    )
    for policy in range(len(job.returns)):
        plan = lay_out(programs, policy, levels, memory, stride)
        for first in range(0, episodes, width):
            if not _play(
                plan, model, job, policy, first, min(width, episodes - first), trees, memory, stride
            ):
                return False
    return True


@hot
def _play(
    plan: Plan,
    model: Dynamics,
    job: MctsJob,
    policy: int,
    first: int,
    width: int,
    trees: _SearchTrees,
    memory: Array,
    stride: int,
) -> bool:
    """Play one formula on `width` episodes, beginning with `first`. Return False if the user's step failed."""
    for e in range(width):
        trees.streams[e, 0], trees.streams[e, 1], trees.values[e, 0, _DONE] = job.keys[first + e], 0, 0
        for row in range(model.state_size):
            trees.states[e, 0, row] = job.starts[first + e, row]
    for step in range(job.horizon):
        for e in range(width):
            _clear(trees, e, 0, 0, 0, model.actions)
            trees.links[e, 0, _NAME] = trees.streams[e, 0] + step
            trees.counts[e, _AT], trees.counts[e, _MADE] = 0, 1
            trees.counts[e, _LEFT] = 0 if trees.values[e, 0, _DONE] else job.budget
        searching = True
        while searching:
            searching = False
            for e in range(width):
                # Simulate until this episode stands at a node whose children have all been tried.
                while trees.counts[e, _LEFT] and trees.links[e, trees.counts[e, _AT], _TRIED] < model.actions:
                    if not _simulate(model, job, trees, e):
                        return False
                if trees.counts[e, _LEFT]:
                    searching = True
                    _describe_children(model.actions, trees, e, memory, stride, plan.uses[STD])
            run(plan, MIXED, memory, 0, width * model.actions)
            for e in range(width):
                if trees.counts[e, _LEFT]:
                    action = best_option(
                        memory,
                        plan.result + e * model.actions,
                        model.actions,
                        trees.streams[e],
                        job.faults[policy],
                    )
                    trees.counts[e, _AT] = trees.links[e, trees.counts[e, _AT], _CHILDREN + action]
        for e in range(width):
            if trees.values[e, 0, _DONE]:
                continue
            node = _most_visited(model.actions, trees, e, 0)
            if model.system == OWN and not _repeats(model, trees, e, node, job.scratch):
                return False
            job.returns[policy, first + e] += model.discount**step * _act(model, trees, e, node)
    return True


@inline
def _clear(trees: _SearchTrees, e: int, node: int, parent: int, depth: int, actions: int) -> None:
    trees.values[e, node, _VISITS] = trees.values[e, node, _TOTAL] = trees.values[e, node, _SQUARES] = 0
    trees.links[e, node, _PARENT], trees.links[e, node, _DEPTH], trees.links[e, node, _TRIED] = (
        parent,
        depth,
        0,
    )
    for action in range(actions):
        trees.links[e, node, _CHILDREN + action] = 0


@inline
def _describe_children(
    actions: int, trees: _SearchTrees, e: int, memory: Array, stride: int, with_std: int
) -> None:
    """Write the formula's variables for the children of episode e's current node to the interpreter's memory."""
    node = trees.counts[e, _AT]
    for action in range(actions):
        i, child = e * actions + action, trees.links[e, node, _CHILDREN + action]
        visits = trees.values[e, child, _VISITS]
        mean = trees.values[e, child, _TOTAL] / visits
        memory[MEAN * stride + i], memory[N * stride + i] = mean, visits
        memory[T * stride + i], memory[DEPTH * stride + i] = (
            trees.values[e, node, _VISITS],
            trees.links[e, child, _DEPTH],
        )
        if with_std:
            memory[STD * stride + i] = math.sqrt(
                max(trees.values[e, child, _SQUARES] / visits - mean * mean, 0)
            )


@hot
def _simulate(model: Dynamics, job: MctsJob, trees: _SearchTrees, e: int) -> bool:
    """Add one untried child, roll out from it, and back the result up. A terminal node is only revisited."""
    node, batch, size = trees.counts[e, _AT], trees.batch, model.state_size
    if not trees.values[e, node, _DONE]:
        # Common random numbers: draws depend on a node's path, not the order of visits, so formulas share most of them.
        name, tried = trees.links[e, node, _NAME], trees.links[e, node, _TRIED]
        skip, action = int(hashed(name, -1 - tried) * (model.actions - tried)), 0
        while skip or trees.links[e, node, _CHILDREN + action]:
            skip -= trees.links[e, node, _CHILDREN + action] == 0
            action += 1
        parent, node = node, trees.counts[e, _MADE]
        trees.counts[e, _MADE] += 1
        trees.links[e, parent, _TRIED], trees.links[e, parent, _CHILDREN + action] = tried + 1, node
        _clear(trees, e, node, parent, trees.links[e, parent, _DEPTH] + 1, model.actions)
        trees.links[e, node, _NAME] = int(hashed(name + 1, action) * 2.0**62)
        for row in range(size):
            batch[(STATE_ROW + row) * WIDTH] = trees.states[e, parent, row]
        batch[ACTION * WIDTH] = action
        if not step_batch(model, batch, WIDTH, 1, job.scratch):
            return False
        for row in range(size):
            trees.states[e, node, row] = batch[(STATE_ROW + row) * WIDTH]
        trees.values[e, node, _REWARD], trees.values[e, node, _DONE] = (
            batch[REWARD * WIDTH],
            batch[DONE * WIDTH],
        )

    name, value = trees.links[e, node, _NAME], 0.0
    if model.system == FUNCTION_SEARCH:
        place = 0.5 if trees.values[e, node, _DONE] else hashed(name, 0)
        value = 1.0 * (hashed(name, 1 + int(trees.values[e, node, _VISITS])) < _height(trees, e, node, place))
    elif not trees.values[e, node, _DONE]:
        weight = 1.0
        for step in range(job.rollout):
            batch[ACTION * WIDTH] = int(hashed(name, step) * model.actions)
            if not step_batch(model, batch, WIDTH, 1, job.scratch):
                return False
            value, weight = value + weight * batch[REWARD * WIDTH], weight * model.discount
            if batch[DONE * WIDTH]:
                break
    while node:
        value = trees.values[e, node, _REWARD] + model.discount * value
        trees.values[e, node, _VISITS] += 1
        trees.values[e, node, _TOTAL] += value
        trees.values[e, node, _SQUARES] += value * value
        node = trees.links[e, node, _PARENT]
    trees.values[e, 0, _VISITS] += 1
    trees.counts[e, _AT] = 0
    trees.counts[e, _LEFT] -= 1
    return True


@inline
def _height(trees: _SearchTrees, e: int, node: int, place: float) -> float:
    """The searched function's value at the fraction `place` of the node's interval."""
    low, length = trees.states[e, node, 0], trees.states[e, node, 1]
    return landscape(
        low + place * length, trees.states[e, node, 2], trees.states[e, node, 3], trees.states[e, node, 4]
    )


@hot
def _most_visited(actions: int, trees: _SearchTrees, e: int, node: int) -> int:
    chosen, most = 0, 0.0
    for action in range(actions):
        child = trees.links[e, node, _CHILDREN + action]
        visits = trees.values[e, child, _VISITS] + 0.5 * draw(trees.streams[e])  # the fraction breaks ties
        if child and visits > most:
            chosen, most = child, visits
    return chosen


@inline
def _repeats(model: Dynamics, trees: _SearchTrees, e: int, child: int, scratch: Array) -> bool:
    action = 0
    while trees.links[e, 0, _CHILDREN + action] != child:
        action += 1
    reward = trees.values[e, child, _REWARD]
    return repeats(model, trees.states[e, 0], action, trees.states[e, child], reward, scratch)


@hot
def _act(model: Dynamics, trees: _SearchTrees, e: int, node: int) -> float:
    """Move the root to its child `node`, and return the reward.

    A function search instead follows the most visited children down, and returns the function's value there.
    """
    if model.system == FUNCTION_SEARCH:
        while trees.links[e, node, _TRIED] == model.actions:
            node = _most_visited(model.actions, trees, e, node)
        return _height(trees, e, node, 0.5)
    for row in range(model.state_size):
        trees.states[e, 0, row] = trees.states[e, node, row]
    trees.values[e, 0, _DONE] = trees.values[e, node, _DONE]
    return trees.values[e, node, _REWARD]  # type: ignore[no-any-return]
