"""The true MDP of an episode, and the models of it that an agent keeps."""

from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.streams import dirichlet, draw
from formulasmith.evaluate.mdp import flows
from formulasmith.evaluate.mdp.solver import Solver, pair_of
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, inline

# The models that formulas can read. Each has a Q and a V variable, in this order.
SUFFIXES = ("", "_mean", "_self", "_uniform", "_opt", "_bonus")
EMPIRICAL, POSTERIOR_MEAN, SELF_LOOP, UNIFORM, OPTIMISTIC, WITH_BONUS = range(len(SUFFIXES))

FIXED, DIRICHLET, SPARSE_RANDOM = range(3)


class MdpFamily(NamedTuple):
    """A distribution over MDPs, and the agent's prior. Arrays have shape (states, actions, states) unless noted."""

    kind: int
    weights: Array
    """A FIXED family's probabilities, or a DIRICHLET family's counts."""
    rewards: Array
    prior: Array
    """The pseudo-counts of the agent's Dirichlet prior over transitions."""
    expected_rewards: Array
    """The reward that the agent expects from a transition that it has not seen."""
    start: Array  # (states,)
    discount: float
    knows_rewards: bool
    reward_bound: float
    random_rewards: Array = np.zeros((0, 0, 0, 3))
    """The distributions of the rewards that are random, for which `rewards` holds only the mean.

    The shape is (states, actions, rows, 3). A row is a successor, a probability given that successor, and a reward.
    """


@hot
def draw_world(family: MdpFamily, chances: Array, rewards: Array, row: Array, stream: Array) -> None:
    """Draw one MDP from the family into `chances` and `rewards`. `row` is scratch space."""
    states, actions = chances.shape[0], chances.shape[1]
    for s in range(states):
        for a in range(actions):
            total = 0.0
            if family.kind == DIRICHLET:
                dirichlet(family.weights[s, a], row, stream)
            for y in range(states):
                chances[s, a, y] = row[y] if family.kind == DIRICHLET else family.weights[s, a, y]
                rewards[s, a, y] = family.rewards[s, a, y]
                total += chances[s, a, y]
            # Each pair can lead to a tenth of the states, and each such transition pays with probability 0.1.
            for _ in range(max((states + 5) // 10, 1) if family.kind == SPARSE_RANDOM else 0):
                y = int(draw(stream) * states)
                while chances[s, a, y]:
                    y = int(draw(stream) * states)
                chances[s, a, y] = draw(stream)
                rewards[s, a, y] = draw(stream) if draw(stream) < 0.1 else 0.0
                total += chances[s, a, y]
            for y in range(states):
                chances[s, a, y] /= total


@inline
def drawn_reward(family: MdpFamily, s: int, a: int, successor: int, mean: float, u: float) -> float:
    """The transition's reward, drawn with the uniform number `u`, or `mean` if that reward is not random."""
    reward = mean
    for row in range(family.random_rewards.shape[2]):
        chance = family.random_rewards[s, a, row, 1]
        if u >= 0 and chance > 0 and family.random_rewards[s, a, row, 0] == successor:
            reward, u = family.random_rewards[s, a, row, 2], u - chance
    return reward


@hot
def set_row(solver: Solver, s: int, a: int, weights: Array, rewards: Array, discount: float) -> None:
    """Set a pair's flows, mean reward and mass from unnormalised `weights`. The pair must have no flows yet."""
    pair, total, reward, least = pair_of(solver, s, a), 0.0, 0.0, weights[0]
    for y in range(solver.states):
        total += weights[y]
        reward += weights[y] * rewards[y]
        least = min(least, weights[y])
    for y in range(solver.states + 1):
        flow = (weights[y] - least if y < solver.states else least) * (discount / total)
        if flow:
            flows.add(solver.flows, pair, y, flow)
    solver.rewards[pair], solver.mass[pair] = reward / total, total


@hot
def reset_model(solver: Solver, model: int, family: MdpFamily, parameter: float, row: Array) -> None:
    """Reset a model to its state before any observation. `row` is scratch space.

    `parameter` is an untried pair's value in the OPTIMISTIC model, and the bonus's β in WITH_BONUS.
    """
    flows.clear(solver.flows)
    from_prior = model in (POSTERIOR_MEAN, WITH_BONUS)
    for s in range(solver.states):
        for a in range(solver.actions):
            for y in range(solver.states):
                row[y] = family.prior[s, a, y] if from_prior else 1.0 * (model == UNIFORM or y == s)
            discount = 0.0 if model == OPTIMISTIC else family.discount
            set_row(solver, s, a, row, family.expected_rewards[s, a], discount)
            pair = pair_of(solver, s, a)
            if model in (EMPIRICAL, OPTIMISTIC):  # With no mass, the first observation replaces the row.
                solver.rewards[pair], solver.mass[pair] = parameter if model == OPTIMISTIC else 0.0, 0
            elif model == WITH_BONUS:
                solver.rewards[pair] += parameter / (1 + solver.mass[pair])
            elif not (from_prior or family.knows_rewards):
                solver.rewards[pair] = 0


@inline
def observe(
    solver: Solver, s: int, a: int, successor: int, reward: float, discount: float, bonus: float
) -> None:
    """Add one transition to a model. `bonus` is BEB's β: a pair's stored reward includes β/(1 + its counts)."""
    pair = pair_of(solver, s, a)
    mass = solver.mass[pair]
    share = 1 / (mass + 1)
    flows.scale(solver.flows, pair, mass * share)
    flows.add(solver.flows, pair, successor, discount * share)
    solver.rewards[pair] = (
        (solver.rewards[pair] - bonus * share) * (mass * share) + reward * share + bonus / (mass + 2)
    )
    solver.mass[pair] = mass + 1


@hot
def sample_model(
    solver: Solver, family: MdpFamily, counts: Array, paid: Array, rows: Array, stream: Array
) -> None:
    """Fill the solver with an MDP drawn from the posterior. `paid` holds each seen transition's mean reward.

    An unseen reward is the reward bound times u¹⁹ for uniform u, which averages a twentieth of the bound.
    """
    flows.clear(solver.flows)
    for s in range(solver.states):
        for a in range(solver.actions):
            for y in range(solver.states):
                rows[1, y] = family.prior[s, a, y] + counts[s, a, y]
            dirichlet(rows[1, : solver.states], rows[0], stream)
            for y in range(solver.states):
                if family.knows_rewards:
                    rows[1, y] = family.rewards[s, a, y]
                else:
                    rows[1, y] = (
                        paid[s, a, y] if counts[s, a, y] else family.reward_bound * draw(stream) ** 19
                    )
            set_row(solver, s, a, rows[0], rows[1], family.discount)
