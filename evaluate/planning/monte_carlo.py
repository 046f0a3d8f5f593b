"""Monte Carlo tree search: the formula says which child to descend to."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from formulasmith.errors import FormulasmithError, require_between, require_choice
from formulasmith.evaluate.core.capabilities import Explainer, IndexExplainer
from formulasmith.evaluate.core.episodes import Episodes, Split
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import Family, Parameter, Policy, baseline
from formulasmith.evaluate.core.probes import ProbeStates, spread_counts
from formulasmith.evaluate.core.task import Batching
from formulasmith.evaluate.planning import mcts, systems
from formulasmith.evaluate.planning.dynamics import FUNCTIONS
from formulasmith.evaluate.planning.export_mcts import MonteCarloPlanner
from formulasmith.evaluate.planning.problem import PlanningTask
from formulasmith.evaluate.planning.systems import World
from formulasmith.formulas.exporting import Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array, Programs
from formulasmith.formulas.simd import WIDTH
from formulasmith.formulas.variables import Variables, by_name, in_paper_notation


class MonteCarlo(PlanningTask):
    """Planning by Monte Carlo tree search, with a new tree for each decision."""

    kind: Literal["mcts"] = "mcts"
    budget: int = 50
    """Simulations for each decision."""
    rollout: int = 10
    """The number of random steps in the rollout that values a new node."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_between("rollout", self.rollout, 0, 100_000)
        return self

    @functools.cached_property
    def variables(self) -> Variables:
        return by_name(
            in_paper_notation("mean", "The mean of the returns through the child."),
            in_paper_notation("std", "The standard deviation of those returns."),
            in_paper_notation("n", "The number of visits to the child.", unbounded=True),
            in_paper_notation("t", "The number of visits to the child's parent.", unbounded=True),
            in_paper_notation("depth", "The child's depth.", unbounded=True),
        )

    @property
    def explainer(self) -> Explainer:
        return IndexExplainer()

    @functools.cached_property
    def sample_values(self) -> Array:
        """The returns of random rollouts from training starts, which give the scale of `mean`."""
        rng = np.random.default_rng(0)
        states = self.draw_starts(rng, "train", np.arange(256))
        starts, values, alive = states, np.zeros(256), np.ones(256, bool)
        for step in range(self.rollout + 1):
            after, reward, done = self.step(states, rng.integers(len(self.world.actions), size=256))
            values += alive * self.world.discount**step * reward
            alive &= ~done
            states = np.where(alive[:, None], after[:, : states.shape[1]], starts)
        return values

    def make_baselines(self) -> list[Family]:
        scale = float(f"{np.ptp(self.sample_values) or 1:.2g}")
        return [
            baseline("greedy", "mean"),
            baseline("uct", "mean + c*sqrt(log(t)/n)", c=Parameter(scale, high=1e18)),
        ]

    def describe(self, split: Split = "all") -> str:
        return (
            f"MCTS, {self.budget:,} simulations, rollouts of {self.rollout:,}, {self.describe_world(split)}"
        )

    @functools.cached_property
    def _seconds(self) -> float:
        descent = 1.2e-8 * len(self.world.actions) * math.log(self.budget + 1, len(self.world.actions))
        return self.steps * self.budget * ((self.rollout + 1) * (self.world.step_seconds + 5e-9) + descent)

    def cost(self, policy: Policy | None = None, precision: str = "single") -> float:
        return self._seconds

    @property
    def batching(self) -> Batching:
        return Batching(16 if self.cost() < 1e-3 else 4)

    def simulate(self, programs: Programs, episodes: Episodes, scratch: Array, scores: Outcomes) -> bool:
        job = mcts.MctsJob(
            self.starts(episodes),
            episodes.keys(),
            self.budget,
            self.steps,
            self.rollout,
            scratch,
            scores.values,
            scores.faults,
        )
        return mcts.search_episodes(programs, self.model, job)

    def probes(self, options: int, seed: int, incumbents: Sequence[Formula] = ()) -> ProbeStates:
        rng, shape, actions = np.random.default_rng(seed), (options, WIDTH), len(self.world.actions)
        t = (actions * max(self.budget / actions, 1) ** np.r_[0, 1, rng.random(WIDTH - 2)]).round()
        n = spread_counts(rng, shape, t - actions + 1)
        low, high = self.sample_values.min(), self.sample_values.max()
        chance = rng.random(shape)
        chance[[0, 3]], chance[[1, 4]] = 0, 1
        share = rng.binomial(n.astype(int), chance) / n
        values = {
            "mean": low + (high - low) * share,
            "std": (high - low)
            * np.sqrt(share * (1 - share))
            * (1 if high - low == 1 else rng.random(shape)),
            "n": n,
            "t": t,
            "depth": 1 + (np.log2(np.maximum(self.budget / t, 1)) * 2 * rng.random(WIDTH)).round(),
        }
        return ProbeStates(
            {name: np.broadcast_to(column, shape).astype(float) for name, column in values.items()}
        )

    def standalone(self, policy: Policy) -> Standalone:
        return Standalone(MonteCarloPlanner, self.planner_settings() | {"rollout": self.rollout})


class FunctionSearch(MonteCarlo):
    """MCTS that bisects [0, 1] to maximise a noisy function. The return is the true value at the chosen point."""

    kind: Literal["function-search"] = "function-search"  # type: ignore[assignment]
    system: Literal["function-search"] = "function-search"
    budget: int = 500
    rollout: int = 0
    function: str | None = None
    """The one function to play, unchanged. By default episodes cycle through all, shifted and mirrored at random."""

    @model_validator(mode="after")
    def _check_function(self) -> Self:
        if self.function is not None:
            require_choice("function", self.function, FUNCTIONS)
        if self.horizon not in (None, 1) or self.initial is not None or self.rollout:
            raise FormulasmithError(
                "A function search is one search of [0, 1]. Set its size with the budget alone."
            )
        return self

    @property
    def duration(self) -> tuple[str, int]:
        return "budget", self.budget

    @property
    def settings(self) -> dict[str, Any]:
        return {"budget": self.budget, "function": self.function}

    @property
    def world(self) -> World:
        return systems.FUNCTION_SEARCH

    @functools.cached_property
    def sample_values(self) -> Array:
        return np.array([0.0, 1.0])

    def draw_starts(self, rng: np.random.Generator, split: Split, numbers: Array) -> Array:
        """A state is an interval's low end and width, then the function's index, shift and mirror flag."""
        starts = np.zeros((len(numbers), 5))
        starts[:, 1] = 1
        if self.function is None:
            starts[:, 2:] = np.c_[
                numbers % len(FUNCTIONS), rng.random(len(numbers)), rng.integers(2, size=len(numbers))
            ]
        else:
            starts[:, 2] = FUNCTIONS.index(self.function)
        return starts

    def describe(self, split: Split = "all") -> str:
        functions = (
            f"the {self.function} function"
            if self.function
            else "five functions, shifted and mirrored at random"
        )
        return f"MCTS, {self.budget:,} simulations, on {functions}"
