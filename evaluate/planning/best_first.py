"""The best-first planner. Many episodes expand a node in lockstep, so that the formula runs on whole rows."""

import math
import sys
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.planning.dynamics import (
    ACTION,
    DEPTH,
    DISCOUNT,
    DONE,
    GAIN,
    REWARD,
    STATE_ROW,
    Model,
    step_batch,
)
from formulasmith.formulas.interpreter import MIXED, Array, Plan, Programs, allocate, lay_out, run
from formulasmith.formulas.jit import hot, inline, kernel
from formulasmith.formulas.simd import WIDTH

_NODES_AT_ONCE = 4096
_LOWEST = -sys.float_info.max


class Job(NamedTuple):
    starts: Array  # (episodes, state size)
    budget: int
    horizon: int
    cache: Array
    """Expansions already made, (entries, state size + actions × (state size + 1)); may have no entries."""
    scratch: Array
    returns: Array  # out: (policies, episodes)
    faults: Array  # out: (policies, 3)


class _Trees(NamedTuple):
    """One for each episode of a block. Node 1 + a is the root's child by action a."""

    states: Array  # (episodes, nodes, state size)
    gains: Array  # (episodes, nodes)
    links: Array  # (episodes, nodes, 2): depth, and the root's child that the node descends from
    keys: Array  # (episodes, nodes): a heap of the open nodes' scores
    heap: Array  # (episodes, nodes): their numbers
    counts: Array  # (episodes, 6), by the columns below
    ended: Array  # (episodes, 1 + actions): whether the root, and each of its children, is terminal


_OPEN, _MADE, _BEST, _PARENT, _SLOT, _ENTRY = range(6)


@kernel
def plan_episodes(programs: Programs, model: Model, job: Job) -> bool:
    """Play every formula from every start. False if the user's step failed."""
    episodes, nodes = len(job.starts), 1 + model.actions * job.budget
    width = min(max(_NODES_AT_ONCE // nodes, WIDTH // model.actions, 1), 64, episodes)
    stride = (width * model.actions + WIDTH - 1) // WIDTH * WIDTH
    own_rows = STATE_ROW + max(model.state_size + model.extras, 2)
    memory, levels = allocate(programs, own_rows, stride, job.returns), np.full(own_rows, MIXED)
    trees = _Trees(
        np.zeros((width, nodes, model.state_size)),
        np.zeros((width, nodes)),
        np.zeros((width, nodes, 2), np.int64),
        np.zeros((width, nodes + 1)),
        np.zeros((width, nodes + 1), np.int64),
        np.zeros((width, 6), np.int64),
        np.zeros((width, 1 + model.actions), np.bool_),
    )
    powers = np.empty(max(job.budget, job.horizon) + 1)
    for power in range(len(powers)):
        powers[power] = math.pow(model.discount, power)
    for policy in range(len(job.returns)):
        plan = lay_out(programs, policy, levels, memory, stride)
        for first in range(0, episodes, width):
            if not _play(
                plan, model, job, policy, first, min(width, episodes - first), trees, memory, stride, powers
            ):
                return False
    return True


@hot
def _play(
    plan: Plan,
    model: Model,
    job: Job,
    policy: int,
    first: int,
    width: int,
    trees: _Trees,
    memory: Array,
    stride: int,
    powers: Array,
) -> bool:
    for e in range(width):
        trees.ended[e, 0] = False
        for row in range(model.state_size):
            trees.states[e, 0, row] = job.starts[first + e, row]
    for step in range(job.horizon):
        for e in range(width):
            trees.counts[e, _OPEN], trees.counts[e, _MADE] = 0 if trees.ended[e, 0] else 1, 1
            trees.counts[e, _BEST], trees.heap[e, 0] = 1, 0
        for _ in range(job.budget):
            simulated = _gather(model, job.cache, trees, width, memory, stride)
            if not step_batch(model, memory, stride, simulated, job.scratch):
                return False
            _complete(model, job.cache, trees, width, memory, stride, powers, simulated)
            run(plan, MIXED, memory, 0, width * model.actions)
            _open_children(
                model.actions,
                trees,
                width,
                memory[plan.result :],
                memory[DONE * stride :],
                job.faults[policy],
            )
        for e in range(width):
            if not trees.ended[e, 0]:
                child = trees.links[e, trees.counts[e, _BEST], 1]
                job.returns[policy, first + e] += powers[step] * trees.gains[e, child]
                trees.ended[e, 0] = trees.ended[e, child]
                for row in range(model.state_size):
                    trees.states[e, 0, row] = trees.states[e, child, row]
    return True


@inline
def _gather(model: Model, cache: Array, trees: _Trees, width: int, memory: Array, stride: int) -> int:
    """Give each episode's best open node a slot an action. Those to simulate fill the front, the cached the back."""
    size, actions = model.state_size, model.actions
    front, back = 0, width * actions
    for e in range(width):
        if not trees.counts[e, _OPEN]:
            trees.counts[e, _PARENT] = -1
            continue
        parent = trees.counts[e, _PARENT] = _pop(trees, e)
        known = False
        if len(cache):
            mixed = 0.0
            for row in range(size):
                mixed = 1.618033988749895 * mixed + trees.states[e, parent, row]
            entry = trees.counts[e, _ENTRY] = int(abs(math.frexp(mixed)[0]) * 2.0**52) % len(cache)
            known = True
            for row in range(size):
                known &= cache[entry, row] == trees.states[e, parent, row]
        if known:
            slot = back = back - actions
            for action in range(actions):
                at = size + action * (size + 1)
                for row in range(size):
                    memory[(STATE_ROW + row) * stride + slot + action] = cache[entry, at + row]
                memory[REWARD * stride + slot + action] = cache[entry, at + size]
        else:
            slot, front = front, front + actions
            for action in range(actions):
                memory[ACTION * stride + slot + action] = action
                for row in range(size):
                    memory[(STATE_ROW + row) * stride + slot + action] = trees.states[e, parent, row]
        trees.counts[e, _SLOT] = slot
    return front


@inline
def _complete(
    model: Model,
    cache: Array,
    trees: _Trees,
    width: int,
    memory: Array,
    stride: int,
    powers: Array,
    simulated: int,
) -> None:
    """Create the children, and fill in their variables."""
    size = model.state_size
    for e in range(width):
        parent, slot = trees.counts[e, _PARENT], trees.counts[e, _SLOT]
        if parent < 0:
            continue
        depth, best = trees.links[e, parent, 0], trees.counts[e, _BEST]
        for action in range(model.actions):
            i, node = slot + action, trees.counts[e, _MADE] + action
            gain = trees.gains[e, node] = trees.gains[e, parent] + powers[depth] * memory[REWARD * stride + i]
            trees.links[e, node, 0], trees.links[e, node, 1] = (
                depth + 1,
                trees.links[e, parent, 1] if parent else node,
            )
            memory[DEPTH * stride + i], memory[GAIN * stride + i] = depth + 1, gain
            memory[DISCOUNT * stride + i] = powers[depth + 1]
            for row in range(size):
                trees.states[e, node, row] = memory[(STATE_ROW + row) * stride + i]
            best = node if gain > trees.gains[e, best] else best
        trees.counts[e, _BEST] = best
        if len(cache) and slot < simulated:
            entry = trees.counts[e, _ENTRY]
            for row in range(size):
                cache[entry, row] = trees.states[e, parent, row]
            for action in range(model.actions):
                at = size + action * (size + 1)
                for row in range(size):
                    cache[entry, at + row] = memory[(STATE_ROW + row) * stride + slot + action]
                cache[entry, at + size] = memory[REWARD * stride + slot + action]


@inline
def _open_children(
    actions: int, trees: _Trees, width: int, scores: Array, done: Array, faults: Array
) -> None:
    for e in range(width):
        if trees.counts[e, _PARENT] < 0:
            continue
        for action in range(actions):
            i, node = trees.counts[e, _SLOT] + action, trees.counts[e, _MADE] + action
            score = scores[i]
            if not math.isfinite(score):
                faults[0 if math.isnan(score) else 1] += 1
                score = -math.inf if math.isnan(score) else max(score, _LOWEST)
            if node <= actions:
                trees.ended[e, node] = done[i] != 0
            if not done[i]:
                _push(trees, e, score, node)
        trees.counts[e, _MADE] += actions
        faults[2] += actions


@inline
def _push(trees: _Trees, e: int, score: float, node: int) -> None:
    """A new node is the youngest, so it passes only lower scores."""
    place = trees.counts[e, _OPEN]
    trees.counts[e, _OPEN] = place + 1
    while place and score > trees.keys[e, (place - 1) >> 1]:
        above = (place - 1) >> 1
        trees.keys[e, place], trees.heap[e, place] = trees.keys[e, above], trees.heap[e, above]
        place = above
    trees.keys[e, place], trees.heap[e, place] = score, node


@inline
def _ahead(score: float, node: int, other_score: float, other_node: int) -> bool:
    return (score > other_score) | ((score == other_score) & (node < other_node))


@inline
def _pop(trees: _Trees, e: int) -> int:
    """The open node with the highest score; of equals, the one created first."""
    top = trees.heap[e, 0]
    length = trees.counts[e, _OPEN] = trees.counts[e, _OPEN] - 1
    score, node, place = trees.keys[e, length], trees.heap[e, length], 0
    while 2 * place + 1 < length:
        left, right = 2 * place + 1, 2 * place + 2
        second = _ahead(trees.keys[e, right], trees.heap[e, right], trees.keys[e, left], trees.heap[e, left])
        below = left + ((right < length) & second)
        if _ahead(score, node, trees.keys[e, below], trees.heap[e, below]):
            break
        trees.keys[e, place], trees.heap[e, place] = trees.keys[e, below], trees.heap[e, below]
        place = below
    trees.keys[e, place], trees.heap[e, place] = score, node
    return top  # type: ignore[no-any-return]
