"""The fast best-first planner. Read `plain_best_first.py` first, which has the algorithm in plain form.

Each SIMD lane grows one episode's tree, and all lanes expand a node in lockstep. Every expansion adds one node for
each action, so node numbers agree across lanes: node 1 + a is the root's child by action a. In a batch, episode e's
child by action a is at `a*width + e`. Throughout, `i` is the first episode of a SIMD vector, and `made` is the number
of nodes so far.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.choice import count_faults
from formulasmith.evaluate.core.outcomes import COMPUTED
from formulasmith.evaluate.planning import frontier
from formulasmith.evaluate.planning.dynamics import (
    ACTION,
    DEPTH,
    DISCOUNT,
    DONE,
    GAIN,
    OWN,
    REWARD,
    STATE_ROW,
    Dynamics,
    repeats,
    step_batch,
)
from formulasmith.evaluate.planning.export_best_first import floor_under, span
from formulasmith.evaluate.planning.frontier import CLOSED, Frontier
from formulasmith.evaluate.planning.reuse import Cache, step_with_cache
from formulasmith.formulas.interpreter import (
    MIXED,
    Array,
    Plan,
    Programs,
    aligned_zeros,
    allocate,
    lay_out,
    run,
)
from formulasmith.formulas.jit import hot, inline, kernel
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    absolute,
    convert,
    count,
    flag_bits,
    floor,
    full,
    gather,
    lane_numbers,
    load,
    scatter,
    store,
    where,
    zeros,
)
from formulasmith.formulas.vector_math import at_least

_NODES_AT_ONCE = 4096
_NUMBERS_IN_CACHE = 1 << 19
"""Above this many numbers, a node's fields are stored together. Writing is slower, but a read misses the cache once."""
_UNDEFINED_KEY = -sys.float_info.max
_LOWEST_KEY = math.nextafter(_UNDEFINED_KEY, 0)

# A node's fields. To save memory, `_PLACE` holds its depth times `_LEVEL`, plus the root's child that it descends from.
# `_PLACE` is negated if the episode ends at that node.
_GAIN, _PLACE, _STATE = range(3)
_LEVEL = 1024
# The rows of `_Trees.rows`, with one entry for each episode. A "first" is the root's child on the path to a node.
# `_CHEAPEST` is the highest reward of a step that does not end the episode.
_PARENT_GAIN, _PARENT_FIRST, _WEIGHT, _BEST_GAIN, _BEST_FIRST, _FLOOR, _CHEAPEST, _ROWS = range(8)

_floor_under, _span = inline(floor_under), inline(span)


class BestFirstJob(NamedTuple):
    """The inputs and the output arrays of one call of `plan_episodes`."""

    starts: Array  # (episodes, state size)
    budget: int
    horizon: int
    counts_costs: bool
    """Whether rewards may be negative, in which case `_first_under_costs` picks the action."""
    reward_floor: float
    cache: Array
    """The entries of a `reuse.Cache` of transitions, or an empty array for no caching."""
    scratch: Array
    returns: Array  # out: (policies, episodes)
    faults: Array  # out: (policies, 3)


class _Trees(NamedTuple):
    """The look-ahead trees of `width` episodes that are played together, and the interpreter's memory."""

    width: int
    node_size: int
    field_step: int
    episode_step: int
    nodes: Array
    """Field f of episode e's node n is at `n*node_size + f*field_step + e*episode_step`."""
    rows: Array
    open: Frontier
    powers: Array
    spans: Array
    memory: Array
    stride: int


@kernel
def plan_episodes(programs: Programs, model: Dynamics, job: BestFirstJob) -> bool:
    """Play every formula from every start. Return False if the user's step failed."""
    episodes, nodes = len(job.starts), 1 + model.actions * job.budget
    width = (min(max(_NODES_AT_ONCE // nodes, 1), 64, episodes) + WIDTH - 1) // WIDTH * WIDTH
    stride, node_size = width * model.actions, (_STATE + model.state_size) * width
    own_rows, like = STATE_ROW + max(model.state_size + model.extras, 2), job.returns
    memory, levels = allocate(programs, own_rows, stride, like), np.full(own_rows, MIXED)
    powers = zeros(max(job.budget, job.horizon) + 2, np.float64)
    spans = zeros(len(powers), powers)
    for power in range(len(powers)):
        powers[power], spans[power] = math.pow(model.discount, power), _span(model.discount, power)
    open_nodes = frontier.new_frontier(nodes, width, like)
    is_large = nodes * node_size > _NUMBERS_IN_CACHE
    trees = _Trees(
        width,
        node_size,
        1 if is_large else width,
        node_size // width if is_large else 1,
        aligned_zeros(nodes * node_size, like),
        aligned_zeros(_ROWS * width, like),
        open_nodes,
        powers,
        spans,
        memory,
        stride,
    )
    cache = Cache(job.cache, aligned_zeros(own_rows * stride, like), zeros((stride, 2), np.int64))
    for policy in range(len(job.returns)):
        plan = lay_out(programs, policy, levels, memory, stride)
        for first in range(0, episodes, width):
            if not _play(plan, model, job, policy, first, trees, cache):
                return False
    return True


@hot
def _play(
    plan: Plan, model: Dynamics, job: BestFirstJob, policy: int, first: int, trees: _Trees, cache: Cache
) -> bool:
    """Play one formula on up to `width` episodes, beginning with `first`. Return False if the user's step failed."""
    width, nodes, playing = trees.width, trees.nodes, min(trees.width, len(job.starts) - first)
    for e in range(width):
        root = trees.nodes[_start_of(trees, 0, e) :: trees.field_step]
        root[_PLACE] = -1.0 if e >= playing else 0.0
        for row in range(model.state_size):
            root[_STATE + row] = job.starts[first + min(e, playing - 1), row]
    for step in range(job.horizon):
        frontier.clear(trees.open)
        for i in range(0, width, WIDTH):
            frontier.add(
                trees.open,
                0,
                i,
                where(_read(trees, full(0, np.int32), _PLACE, i) == 0, 0, full(CLOSED, nodes)),
            )
            store(trees.rows, _BEST_GAIN * width + i, -math.inf)
            store(trees.rows, _BEST_FIRST * width + i, 1)
            store(trees.rows, _FLOOR * width + i, job.reward_floor)
            store(trees.rows, _CHEAPEST * width + i, -math.inf)
        for made in range(1, 1 + model.actions * job.budget, model.actions):
            for i in range(0, width, WIDTH):
                _take_parent(model, trees, made, i)
            if len(job.cache):
                step_with_cache(model, cache, trees.memory, trees.stride, job.scratch)
            elif not step_batch(model, trees.memory, trees.stride, trees.stride, job.scratch):
                return False
            for i in range(0, width, WIDTH):
                _make_children(model, trees, made, i)
            if job.counts_costs:
                _note_costs(model.actions, trees)
            run(plan, MIXED, trees.memory, 0, trees.stride)
            for i in range(0, width, WIDTH):
                _open_children(model.actions, trees, made, i, plan.result, job.faults[policy])
        for e in range(playing):
            root = trees.nodes[_start_of(trees, 0, e) :: trees.field_step]
            if not root[_PLACE]:
                first_node = int(trees.rows[_BEST_FIRST * width + e])
                if trees.rows[_FLOOR * width + e] < 0:
                    first_node = _first_under_costs(trees, 1 + model.actions * job.budget, job.horizon, e)
                child = trees.nodes[_start_of(trees, first_node, e) :: trees.field_step]
                if model.system == OWN and not repeats(
                    model, root[_STATE:], first_node - 1, child[_STATE:], child[_GAIN], job.scratch
                ):
                    return False
                job.returns[policy, first + e] += trees.powers[step] * child[_GAIN]
                root[_PLACE] = -1.0 if child[_PLACE] < 0 else 0.0
                for field in range(_STATE, _STATE + model.state_size):
                    root[field] = child[field]
    return True


@inline
def _start_of(trees: _Trees, node: int, episode: int) -> int:
    return node * trees.node_size + episode * trees.episode_step


@inline
def _read(trees: _Trees, nodes: Lanes, field: int, i: int) -> Lanes:
    places = nodes * trees.node_size + lane_numbers() * trees.episode_step
    return gather(trees.nodes, field * trees.field_step + i * trees.episode_step, places)


@inline
def _write(trees: _Trees, node: int, field: int, i: int, value: Lanes) -> None:
    start = _start_of(trees, node, i) + field * trees.field_step
    if trees.episode_step == 1:
        store(trees.nodes, start, value)
    else:
        scatter(trees.nodes, start, lane_numbers() * trees.episode_step, value)


@hot
def _note_costs(actions: int, trees: _Trees) -> None:
    """Update each episode's reward floor and cheapest step with the rewards of the new children."""
    memory, stride = trees.memory, trees.stride
    floors, cheapest = trees.rows[_FLOOR * trees.width :], trees.rows[_CHEAPEST * trees.width :]
    for action in range(actions):
        for e in range(trees.width):
            slot = action * trees.width + e
            reward, done = memory[REWARD * stride + slot], memory[DONE * stride + slot] != 0
            if memory[ACTION * stride + slot] >= 0:
                floors[e] = min(floors[e], _floor_under(reward, done))
                cheapest[e] = cheapest[e] if done else max(cheapest[e], reward)


@hot
def _first_under_costs(trees: _Trees, count: int, horizon: int, e: int) -> int:
    """The root's child on the path to the best leaf when rewards can be negative. See `BestFirstPlanner.best`."""
    width, floor = trees.width, trees.rows[_FLOOR * trees.width + e]
    going, going_gain, going_span, ended, ended_gain = 0, 0.0, 0.0, 0, -math.inf
    for node in range(1, count):
        fields = trees.nodes[_start_of(trees, node, e) :: trees.field_step]
        gain, (depth, first) = fields[_GAIN], divmod(int(abs(fields[_PLACE])), _LEVEL)
        if frontier.is_open(trees.open, node, e):
            if not going or gain - going_gain > floor * (trees.spans[depth] - going_span):
                going, going_gain, going_span = first, gain, trees.spans[depth]
        elif depth and fields[_PLACE] < 0 and gain > ended_gain:
            ended, ended_gain = first, gain
    if not going:
        return ended
    outlook = going_gain + min(trees.rows[_CHEAPEST * width + e], 0) * (trees.spans[horizon] - going_span)
    return ended if ended_gain >= outlook else going


@inline
def _take_parent(model: Dynamics, trees: _Trees, made: int, i: int) -> None:
    """Put each lane's best open node into the batch, once for each action."""
    width, memory, stride = trees.width, trees.memory, trees.stride
    parent, found = frontier.take_best(trees.open, made, i)
    place = absolute(_read(trees, parent, _PLACE, i))
    depth = floor(place * (1 / _LEVEL))
    discount = gather(trees.powers, 1, convert(depth, np.int32))
    store(trees.rows, _WEIGHT * width + i, gather(trees.powers, 0, convert(depth, np.int32)))
    store(trees.rows, _PARENT_GAIN * width + i, _read(trees, parent, _GAIN, i))
    store(trees.rows, _PARENT_FIRST * width + i, place - depth * _LEVEL)
    for action in range(model.actions):
        slot = action * width + i
        store(memory, ACTION * stride + slot, where(found, action, full(-1, memory)))
        store(memory, DEPTH * stride + slot, where(found, depth + 1, 0))
        store(memory, DISCOUNT * stride + slot, discount)
    for row in range(model.state_size):
        value = _read(trees, parent, _STATE + row, i)
        for action in range(model.actions):
            store(memory, (STATE_ROW + row) * stride + action * width + i, value)


@inline
def _is_real(trees: _Trees, slot: int) -> Lanes:
    """Which lanes hold a real child. A lane with no open node to expand has action -1."""
    return load(trees.memory, ACTION * trees.stride + slot) >= 0


@inline
def _make_children(model: Dynamics, trees: _Trees, made: int, i: int) -> None:
    """Store the stepped batch as new nodes, and keep track of each episode's highest gain."""
    width, memory, stride, rows = trees.width, trees.memory, trees.stride, trees.rows
    best_gain, best_first = load(rows, _BEST_GAIN * width + i), load(rows, _BEST_FIRST * width + i)
    for action in range(model.actions):
        slot, node = action * width + i, made + action
        gain = load(rows, _PARENT_GAIN * width + i) + load(rows, _WEIGHT * width + i) * load(
            memory, REWARD * stride + slot
        )
        first = full(1 + action, rows) if made == 1 else load(rows, _PARENT_FIRST * width + i)
        store(memory, GAIN * stride + slot, gain)
        _write(trees, node, _GAIN, i, gain)
        place = load(memory, DEPTH * stride + slot) * _LEVEL + first
        _write(trees, node, _PLACE, i, where(load(memory, DONE * stride + slot) == 0, place, 0 - place))
        for row in range(model.state_size):
            _write(trees, node, _STATE + row, i, load(memory, (STATE_ROW + row) * stride + slot))
        better = _is_real(trees, slot) & (gain > best_gain)
        best_gain, best_first = where(better, gain, best_gain), where(better, first, best_first)
    store(rows, _BEST_GAIN * width + i, best_gain)
    store(rows, _BEST_FIRST * width + i, best_first)


@inline
def _open_children(actions: int, trees: _Trees, made: int, i: int, scores: int, faults: Array) -> None:
    """Add the new non-terminal nodes to the frontier, keyed by the formula's values. NaN ranks last."""
    for action in range(actions):
        slot = action * trees.width + i
        key, real = load(trees.memory, scores + slot), _is_real(trees, slot)
        if flag_bits(key - key != 0):
            count_faults(key, real, faults)
            key = where(key == key, at_least(key, _LOWEST_KEY), _UNDEFINED_KEY)
        faults[COMPUTED] += count(real)
        goes_on = real & (load(trees.memory, DONE * trees.stride + slot) == 0)
        frontier.add(trees.open, made + action, i, where(goes_on, key, CLOSED))
