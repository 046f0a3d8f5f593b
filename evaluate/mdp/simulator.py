"""The fast simulator of an agent in an unknown MDP. Read `plain.py` first, which has the algorithm in plain form.

An episode is one trajectory. After each step the agent solves its models, and the formula picks the action.
"""

import math
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.choice import best_option
from formulasmith.evaluate.core.streams import draw, hashed
from formulasmith.evaluate.mdp import flows, models
from formulasmith.evaluate.mdp.models import OPTIMISTIC, POSTERIOR_MEAN, SUFFIXES, WITH_BONUS, MdpFamily
from formulasmith.evaluate.mdp.solver import Solver, new_solver, pair_of, solve, solve_again, sweep
from formulasmith.formulas.interpreter import MIXED, Array, Plan, Programs, allocate, lay_out, run
from formulasmith.formulas.jit import hot, inline, kernel
from formulasmith.formulas.simd import WIDTH, zeros

VARIABLES = (*(letter + suffix for suffix in SUFFIXES for letter in "QV"), "mean", "n", "t", "discount")
_MEAN, _N, _T, _DISCOUNT = range(2 * len(SUFFIXES), len(VARIABLES))

RULES = ("greedy", "epsilon", "softmax", "lowest", "sampled", "oracle", "frozen", "known")
_GREEDY, _EPSILON, _SOFTMAX, _LOWEST, _SAMPLED, _ORACLE, _FROZEN, _KNOWN = range(len(RULES))

RESOLUTION = 1e-9
"""Q-values are rounded to about this share of their range, so that floating-point errors do not break ties."""


class MdpJob(NamedTuple):
    """The inputs and the output arrays of one call of `simulate`."""

    keys: Array  # (episodes,)
    horizon: int
    sweeps: int
    """The sweeps of value iteration before each decision. 0 solves each model exactly."""
    oracle_value: bool
    """Whether the oracle is scored by its start's optimal value, which avoids the noise of a sampled trajectory."""
    rules: Array  # (policies,)
    settings: (
        Array  # (policies, 3): the rule's parameter, the value of an untried pair, and the size of the bonus
    )
    returns: Array  # out: (policies, episodes)
    faults: Array  # out: (policies, 3)
    trace: Array  # out: (episodes, steps, variables, actions), of the last policy; may have no steps


class _Episode(NamedTuple):
    """The true MDP of the current episode, and the agent's working arrays."""

    chances: Array  # (states, actions, states)
    rewards: Array
    counts: Array
    paid: Array
    """Each transition's mean observed reward. Only posterior sampling and R-max keep this and `counts`."""
    tallies: Array  # (states, actions, 2): plays, and the sum of their rewards
    rows: Array  # (2, states in whole lanes), scratch
    stream: Array
    memory: Array
    stride: int
    quantum: float


def quantum(family: MdpFamily) -> float:
    """The power of two to whose multiples Q-values are rounded: about RESOLUTION times the largest possible value."""
    reach = max(np.abs(family.rewards).max(), family.reward_bound) / (1 - family.discount)
    return float(2.0 ** math.floor(math.log2(RESOLUTION * (reach or 1))))


@kernel
def simulate(programs: Programs, family: MdpFamily, job: MdpJob, resolution: float) -> None:
    """Play every policy on every episode's MDP, and fill `job.returns`. `resolution` is the family's `quantum`."""
    states, actions = family.weights.shape[0], family.weights.shape[1]
    stride = (actions + WIDTH - 1) // WIDTH * WIDTH
    memory, levels = allocate(programs, len(VARIABLES), stride, job.returns), np.full(len(VARIABLES), MIXED)
    shape, like, tolerance = family.weights.shape, job.returns, resolution / 256
    episode = _Episode(
        zeros(shape, np.float64),
        zeros(shape, np.float64),
        zeros(shape, np.float64),
        zeros(shape, np.float64),
        zeros((states, actions, 2), np.float64),
        zeros((2, states + WIDTH), np.float64),
        zeros(2, np.int64),
        memory,
        stride,
        resolution,
    )
    truth = new_solver(states, actions, tolerance, like)
    solvers = (
        new_solver(states, actions, tolerance, like),
        new_solver(states, actions, tolerance, like),
        new_solver(states, actions, tolerance, like),
        new_solver(states, actions, tolerance, like),
        new_solver(states, actions, tolerance, like),
        new_solver(states, actions, tolerance, like),
    )
    for number in range(len(job.keys)):
        episode.stream[0], episode.stream[1] = job.keys[number], 0
        models.draw_world(family, episode.chances, episode.rewards, episode.rows[0], episode.stream)
        for policy in range(len(job.rules)):
            if job.rules[policy] == _ORACLE:
                flows.clear(truth.flows)
                for s in range(states):
                    for a in range(actions):
                        models.set_row(
                            truth, s, a, episode.chances[s, a], episode.rewards[s, a], family.discount
                        )
                solve(truth)
            plan = lay_out(programs, policy, levels, memory, stride)
            job.returns[policy, number] = _play(plan, family, job, policy, number, episode, truth, solvers)


@hot
def _play(
    plan: Plan,
    family: MdpFamily,
    job: MdpJob,
    policy: int,
    number: int,
    episode: _Episode,
    truth: Solver,
    solvers: tuple[Solver, ...],
) -> float:
    """The discounted return of one policy on episode `number`. `truth` is the oracle's solver of the true MDP."""
    key, rule, setting = job.keys[number], job.rules[policy], job.settings[policy, 0]
    memory, stride, actions = episode.memory, episode.stride, truth.actions
    used = 0
    for model in range(len(SUFFIXES)):
        if plan.uses[2 * model] or plan.uses[2 * model + 1]:
            used |= 1 << model
    _begin(family, job, policy, episode, solvers, used)
    episode.stream[0], episode.stream[1] = key + 1, 0
    state = _pick(family.start, hashed(key + 2, 0))
    if rule == _ORACLE and job.oracle_value:
        return float(truth.v[state])
    earned, weight = 0.0, 1.0
    for t in range(job.horizon):
        if rule == _SAMPLED and t % max(int(setting), 1) == 0:
            models.sample_model(
                solvers[POSTERIOR_MEAN], family, episode.counts, episode.paid, episode.rows, episode.stream
            )
            solve(solvers[POSTERIOR_MEAN])
        for model in range(len(SUFFIXES)):
            if used >> model & 1:
                if job.sweeps:
                    sweep(solvers[model], job.sweeps, state)
                _show_values(solvers[model], state, episode, 2 * model)
        for a in range(actions):
            plays = episode.tallies[state, a, 0]
            memory[_MEAN * stride + a], memory[_N * stride + a] = (
                episode.tallies[state, a, 1] / max(plays, 1),
                plays,
            )
            memory[_T * stride + a], memory[_DISCOUNT * stride + a] = t, weight
        if t < job.trace.shape[1]:
            for row in range(len(VARIABLES)):
                for a in range(actions):
                    job.trace[number, t, row, a] = memory[row * stride + a]
        run(plan, MIXED, memory, 0, actions)
        if rule == _ORACLE:
            action = truth.policy[state]
        else:
            action = _choose(memory[plan.result :], actions, rule, setting, episode, job.faults[policy])

        # Common random numbers: the n-th play of a pair has the same outcome for every policy.
        plays, pair_key = episode.tallies[state, action, 0], key + 3 + state * actions + action
        successor = _pick(episode.chances[state, action], hashed(pair_key, int(plays)))
        reward = episode.rewards[state, action, successor]
        if family.random_rewards.shape[2]:
            reward = models.drawn_reward(
                family, state, action, successor, reward, hashed(pair_key, -1 - int(plays))
            )
        episode.tallies[state, action, 0] = plays + 1
        episode.tallies[state, action, 1] += reward
        is_unknown = rule in (_KNOWN, _FROZEN) and plays < setting
        if rule == _SAMPLED or is_unknown:
            place = state, action, successor
            episode.counts[place] += 1
            episode.paid[place] += (reward - episode.paid[place]) / episode.counts[place]
            if is_unknown and plays + 1 >= setting:
                _learn_pair(solvers[OPTIMISTIC], state, action, episode, family.discount, job.sweeps)
        elif rule != _FROZEN:
            for model in range(len(SUFFIXES)):
                if used >> model & 1:
                    bonus = job.settings[policy, 2] if model == WITH_BONUS else 0.0
                    models.observe(solvers[model], state, action, successor, reward, family.discount, bonus)
                    if not job.sweeps:
                        solve_again(solvers[model], state, action)
        earned += weight * reward
        state, weight = successor, weight * family.discount
    return earned


@hot
def _learn_pair(solver: Solver, s: int, a: int, episode: _Episode, discount: float, sweeps: int) -> None:
    """Add all of a pair's stored samples to the model. R-max does so only once it has enough of them."""
    for y in range(solver.states):
        for _ in range(int(episode.counts[s, a, y])):
            models.observe(solver, s, a, y, episode.paid[s, a, y], discount, 0.0)
    if not sweeps:
        solve_again(solver, s, a)


@hot
def _begin(
    family: MdpFamily,
    job: MdpJob,
    policy: int,
    episode: _Episode,
    solvers: tuple[Solver, ...],
    used: int,
) -> None:
    """Reset the counts and the models for a new trajectory. `used` has a bit for each model that the formula reads."""
    for s in range(solvers[0].states):
        for a in range(solvers[0].actions):
            episode.tallies[s, a, 0] = episode.tallies[s, a, 1] = 0
            for y in range(solvers[0].states if job.rules[policy] in (_SAMPLED, _KNOWN, _FROZEN) else 0):
                episode.counts[s, a, y] = episode.paid[s, a, y] = 0
    for model in range(len(SUFFIXES)):
        if used >> model & 1:
            solver = solvers[model]
            parameter = job.settings[policy, 1 + (model == WITH_BONUS)] if model >= OPTIMISTIC else 0.0
            largest = abs(parameter) / (1 - family.discount if model == WITH_BONUS else 1)
            solver.tolerance[0] = max(episode.quantum, RESOLUTION * largest / 2) / 256
            models.reset_model(solver, model, family, parameter, episode.rows[0])
            if not job.sweeps:
                solve(solver)


@inline
def _pick(chances: Array, u: float) -> int:
    """The index that the uniform number `u` draws from the probabilities `chances`."""
    last = 0
    for place in range(len(chances)):
        last = place if (u >= 0) & (chances[place] > 0) else last
        u -= chances[place]
    return last


@inline
def _show_values(solver: Solver, state: int, episode: _Episode, row: int) -> None:
    """Write the state's rounded Q-values to that row of the interpreter's memory, and their maximum to the next."""
    best, per_unit = -math.inf, 1 / episode.quantum
    for a in range(solver.actions):
        value = np.rint(solver.q[pair_of(solver, state, a)] * per_unit) * episode.quantum + 0.0
        episode.memory[row * episode.stride + a] = value
        best = max(best, value)
    for a in range(solver.actions):
        episode.memory[(row + 1) * episode.stride + a] = best


@inline
def _choose(values: Array, actions: int, rule: int, setting: float, episode: _Episode, faults: Array) -> int:
    if rule == _EPSILON and draw(episode.stream) < setting:
        return int(draw(episode.stream) * actions)
    if rule == _SOFTMAX:
        for a in range(actions):
            values[a] = values[a] / setting - math.log(-math.log(draw(episode.stream)))
    elif rule == _LOWEST:  # BEB's ties go to the lowest action
        for a in range(actions):
            values[a] -= a * episode.quantum / (2 * actions)
    return best_option(values, 0, actions, episode.stream, faults)
