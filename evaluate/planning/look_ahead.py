"""Look-ahead trees: the formula says which node to expand next."""

import functools
import math
import threading
from collections.abc import Sequence
from typing import Literal

import numpy as np

from formulasmith.evaluate.core.capabilities import Explainer
from formulasmith.evaluate.core.episodes import Episodes, Sampling, Split
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import Family, Policy
from formulasmith.evaluate.core.probes import ProbeStates
from formulasmith.evaluate.core.task import Batching
from formulasmith.evaluate.planning import best_first, dynamics, reuse
from formulasmith.evaluate.planning.baselines import look_ahead_baselines
from formulasmith.evaluate.planning.export_best_first import BestFirstPlanner
from formulasmith.evaluate.planning.problem import PlanningTask
from formulasmith.formulas.exporting import Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array, Programs
from formulasmith.formulas.simd import WIDTH
from formulasmith.formulas.variables import Variable, Variables, by_name
lazy from formulasmith.evaluate.planning.explainer import TreeExplainer

_NO_CACHE = np.empty((0, 0))
_LONGEST_WALK = 300
_per_thread = threading.local()
_DOUBLE_INTEGRATOR_OPTIMUM = 5.716719
"""The optimal mean return from the grid of starts, by dynamic programming on the lattice that they never leave.

A test repeats the computation.
"""


class LookAhead(PlanningTask):
    """Planning with a best-first look-ahead tree, which is grown afresh for each decision."""

    kind: Literal["best-first"] = "best-first"
    budget: int = 5
    """Expansions for each decision, the root's included."""

    @functools.cached_property
    def variables(self) -> Variables:
        return by_name(
            *(
                Variable(name, self.world.meanings.get(name, "A part of the node's state."))
                for name in self.world.state_names
            ),
            *(Variable(name, "A function of the node's state.") for name in self.world.extras),
            Variable("depth", "The node's depth.", unbounded=True),
            Variable("reward", "The reward of the step into the node."),
            Variable("gain", "The discounted sum of the rewards from the root to the node."),
            Variable("discount", "The discount factor to the power of the node's depth."),
        )

    @property
    def explainer(self) -> Explainer:
        return TreeExplainer(self)

    @property
    def row_names(self) -> tuple[str, ...]:
        unused = ["#"] * (dynamics.STATE_ROW - dynamics.MEAN)
        return (*dynamics.VARIABLES[: dynamics.MEAN], *unused, *self.world.state_names, *self.world.extras)

    def make_baselines(self) -> list[Family]:
        return look_ahead_baselines(self)

    @property
    def compared_baselines(self) -> tuple[str, ...]:
        return ("mindepth", "greedy1", "greedy2", "greedy-disc", "optimistic", "linear")

    def describe(self, split: Split = "all") -> str:
        return f"look-ahead tree, budget {self.budget:,}, {self.describe_world(split)}"

    def sampling(self, split: Split) -> Sampling:
        listed, periods = self.listed_starts(split), super().sampling(split).periods
        return Sampling() if listed is None else Sampling(len(listed), periods, is_whole=not periods)

    @functools.cached_property
    def _expansion_seconds(self) -> float:
        return len(self.world.actions) * (
            self.world.step_seconds + 1e-9 * math.sqrt(min(self.budget, 400)) + 2e-9
        )

    def cost(self, policy: Policy | None = None, precision: str = "single") -> float:
        formula = 0 if policy is None else 1e-10 * policy.formula.size
        return self.steps * self.budget * (self._expansion_seconds + formula * len(self.world.actions))

    @functools.cached_property
    def batching(self) -> Batching:
        # Only the double integrator needs full vectors. Elsewhere the steps dominate, and idle lanes skip them.
        together = WIDTH if self.world.code == dynamics.DOUBLE_INTEGRATOR else 1
        return Batching(
            64 if self.cost() < 3e-5 else 16 if self.cost() < 2e-4 else max(together, 4), together
        )

    def best_possible(self) -> float | None:
        on_grid = self.system == "double-integrator" and self.initial in (None, "grid") and self.steps == 50
        return _DOUBLE_INTEGRATOR_OPTIMUM if on_grid else None

    def simulate(self, programs: Programs, episodes: Episodes, scratch: Array, scores: Outcomes) -> bool:
        cache = _NO_CACHE
        if self.world.code == dynamics.HIV:
            if not hasattr(_per_thread, "hiv"):
                _per_thread.hiv = reuse.empty_entries(self.model)
            cache = _per_thread.hiv
        job = best_first.BestFirstJob(
            self.starts(episodes),
            self.budget,
            self.steps,
            bool(self.world.survey),
            self.world.reward_floor,
            cache,
            scratch,
            scores.values,
            scores.faults,
        )
        return best_first.plan_episodes(programs, self.model, job)

    @functools.cached_property
    def _visited(self) -> Array:
        """States along random walks, of shape (steps + 1, walks, state size). Walks repeat actions, to travel far."""
        rng, size = np.random.default_rng(0), self.model.state_size
        starts = self.draw_starts(rng, "train", np.arange(4 * WIDTH))
        states, actions, visited = starts, np.zeros(len(starts)), [starts]
        stickiness = rng.random(len(starts)) * 0.95
        for step in range(min(self.steps, _LONGEST_WALK)):
            changes = rng.random(len(starts)) > stickiness * (step > 0)
            actions = np.where(changes, rng.integers(len(self.world.actions), size=len(starts)), actions)
            after, _, done = self.step(states, actions)
            states = np.where(done[:, None], starts, after[:, :size])
            visited.append(states)
        return np.array(visited)

    def probing_cost(self, states: int) -> float:
        return (states + 4 * WIDTH * min(self.steps, _LONGEST_WALK)) * self.world.step_seconds

    def probes(self, options: int, seed: int, incumbents: Sequence[Formula] = ()) -> ProbeStates:
        """Each column holds the nodes of a random tree. Its first rows form a path, as deep as the budget allows."""
        rng, columns, size = np.random.default_rng(seed), np.arange(WIDTH), self.model.state_size
        when = (len(self._visited) * rng.random(WIDTH) ** 4).astype(int)
        nodes = np.zeros((options + 1, WIDTH, size + self.model.extras))
        nodes[0, :, :size] = self._visited[when, rng.integers(self._visited.shape[1], size=WIDTH)]
        depth, reward, gain, ended = np.zeros((4, options + 1, WIDTH))
        for node in range(1, options + 1):
            parent = np.full(WIDTH, node - 1) if node < options // 3 else rng.integers(node, size=WIDTH)
            parent[(depth[parent, columns] >= self.budget) | (ended[parent, columns] > 0)] = 0
            actions = rng.integers(len(self.world.actions), size=WIDTH)
            nodes[node], reward[node], ended[node] = self.step(nodes[parent, columns, :size], actions)
            depth[node] = depth[parent, columns] + 1
            gain[node] = gain[parent, columns] + self.world.discount ** (depth[node] - 1) * reward[node]
        rows = [*nodes.transpose(2, 0, 1), depth, reward, gain, self.world.discount**depth]
        return ProbeStates({name: values[1:] for name, values in zip(self.variables, rows, strict=True)})

    def standalone(self, policy: Policy) -> Standalone:
        world = self.world
        settings = {
            "state_names": world.state_names,
            "horizon": self.steps,
            "reward_floor": world.survey and world.reward_floor,
        }
        return Standalone(BestFirstPlanner, self.planner_settings() | settings)
