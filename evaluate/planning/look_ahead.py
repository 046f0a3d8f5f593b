"""Look-ahead trees: the formula says which node to expand next."""

import functools
import math
import threading
from typing import Literal

import numpy as np

from formulasmith.evaluate.planning import best_first, dynamics, reuse
from formulasmith.evaluate.planning.standalone_best_first import BestFirstPlanner
from formulasmith.evaluate.planning.task import PlanningTask
from formulasmith.evaluate.policies import Family, Parameter, Policy, baseline, free
from formulasmith.evaluate.task import Episodes, Scores, Split
from formulasmith.formulas.exporting import Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array, Programs
from formulasmith.formulas.operators import ADD, MUL
from formulasmith.formulas.parsing import parse
from formulasmith.formulas.simd import WIDTH

_NO_CACHE = np.empty((0, 0))
_per_thread = threading.local()
_DOUBLE_INTEGRATOR_OPTIMUM = 5.716719
"""By dynamic programming on the lattice that the grid's starts never leave; a test repeats it."""


class LookAhead(PlanningTask):
    kind: Literal["best-first"] = "best-first"
    budget: int = 5
    """Expansions for each decision, the root's included."""

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.world.state_names, *self.world.extras, "depth", "reward", "gain", "discount")

    @property
    def row_names(self) -> tuple[str, ...]:
        unused = ["#"] * (dynamics.STATE_ROW - dynamics.MEAN)
        return (*dynamics.VARIABLES[: dynamics.MEAN], *unused, *self.world.state_names, *self.world.extras)

    def _features(self) -> dict[str, str]:
        """Each variable brought to about 1: raw ones of very different sizes defeat an optimiser."""
        names = (*self.world.state_names, *self.world.extras, "reward")
        if self.world.code == dynamics.HIV:
            return {name: f"log(max({name}, 1))" for name in names}
        if self.world.code == dynamics.DOUBLE_INTEGRATOR:
            return {name: name for name in names}
        features, states = {}, self.states(48, 0)
        for name in names:
            values, text = states[name], name
            if name == "reward":
                values, text = values - self.world.reward_floor, self._reward_above_floor
            low, high = np.quantile(np.abs(values), [0.05, 0.95])
            if values.min() >= 0 and 0 < 1000 * low < high:
                features[name] = f"log(max({text}/{low:.1g}, 1))"
            else:
                features[name] = f"{text}/{high or 1:.1g}"
        return features

    @property
    def _reward_above_floor(self) -> str:
        return f"(reward + {-self.world.reward_floor:.6g})" if self.world.reward_floor else "reward"

    def _linear(self, name: str, features: dict[str, str]) -> Family:
        """The talk's score: weights on x, on depth·x and on reward·x."""
        parsed = {variable: parse(text, self.variables) for variable, text in features.items()}
        factors = {"w": None, "wd": Formula.of("depth"), "wr": parsed.pop("reward")}
        groups, gap = [], "_"
        while any(f"{prefix}{gap}{x}" in parsed for prefix in factors for x in parsed):
            gap += "_"  # A state may have a weight's name.
        for prefix, factor in factors.items():
            terms = [
                Formula.of(MUL, Formula.of(f"{prefix}{gap}{x}"), feature) for x, feature in parsed.items()
            ]
            group = functools.reduce(lambda a, b: Formula.of(ADD, a, b), terms)
            groups.append(group if factor is None else Formula.of(MUL, factor, group))
        weights = {f"{prefix}{gap}{x}": free(0.0, "linear") for prefix in factors for x in parsed}
        return Family(Formula.of(ADD, Formula.of(ADD, *groups[:2]), groups[2]), weights, name=name)

    def make_baselines(self) -> list[Family]:
        """With costs, the scores that multiply a reward count it from the floor, so that its sign cannot flip them."""
        world, features, floor = self.world, self._features(), self.world.reward_floor
        bound = world.reward_bound
        if bound is None:
            highest = world.survey.highest_reward if world.survey else -math.inf
            bound = max(float(self.states(48, 0)["reward"].max()), highest)
        future = f"discount/{1 - world.discount!r}" if world.discount < 1 else f"({self.steps} - depth)"
        optimism = Parameter(bound, "log" if bound > floor else "linear", -1e18, 1e18, origin=floor)
        return [
            baseline("mindepth", "-depth"),
            baseline("greedy1", "reward"),
            baseline("greedy2", "gain"),
            baseline("greedy-disc", f"discount*{self._reward_above_floor}"),
            baseline("optimistic", f"gain + bound*{future}", bound=optimism),
            self._linear("linear", features),
            self._linear("linear-raw", {name: name for name in features}),
        ]

    @property
    def rivals(self) -> tuple[str, ...]:
        return ("mindepth", "greedy1", "greedy2", "greedy-disc", "optimistic", "linear")

    def describe_split(self, split: Split) -> str:
        return f"look-ahead tree, budget {self.budget:,}, {self.describe_world(split)}"

    def fixed_episodes(self, split: Split) -> int | None:
        listed = self.listed_starts(split)
        return None if listed is None else len(listed)

    @functools.cached_property
    def _expansion_seconds(self) -> float:
        return len(self.world.actions) * (
            self.world.step_seconds + 1e-9 * math.sqrt(min(self.budget, 400)) + 2e-9
        )

    def cost(self, policy: Policy | None = None) -> float:
        formula = 0 if policy is None else 1e-10 * policy.formula.size
        return self.steps * self.budget * (self._expansion_seconds + formula * len(self.world.actions))

    @property
    def episodes_together(self) -> int:
        """The other systems' steps are most of the work, and idle lanes skip them."""
        return WIDTH if self.world.code == dynamics.DOUBLE_INTEGRATOR else 1

    @property
    def fewest_episodes(self) -> int:
        return 64 if self.cost() < 3e-5 else 16 if self.cost() < 2e-4 else max(self.episodes_together, 4)

    def best_possible(self) -> float | None:
        on_grid = self.system == "double-integrator" and self.initial in (None, "grid") and self.steps == 50
        return _DOUBLE_INTEGRATOR_OPTIMUM if on_grid else None

    def simulate(self, programs: Programs, episodes: Episodes, scratch: Array, scores: Scores) -> bool:
        cache = _NO_CACHE
        if self.world.code == dynamics.HIV:
            if not hasattr(_per_thread, "hiv"):
                _per_thread.hiv = reuse.empty_entries(self.model)
            cache = _per_thread.hiv
        job = best_first.Job(
            self.starts(episodes),
            self.budget,
            self.steps,
            bool(self.world.survey),
            self.world.reward_floor,
            cache,
            scratch,
            *scores,
        )
        return best_first.plan_episodes(programs, self.model, job)

    @functools.cached_property
    def _visited(self) -> Array:
        """States along random walks that hold each action for a while, and so travel far."""
        rng, size = np.random.default_rng(0), self.model.state_size
        starts = self.draw_starts(rng, "train", np.arange(4 * WIDTH))
        states, actions, visited = starts, np.zeros(len(starts)), [starts]
        stickiness = rng.random(len(starts)) * 0.95
        for step in range(min(self.steps, 300)):
            changes = rng.random(len(starts)) > stickiness * (step > 0)
            actions = np.where(changes, rng.integers(len(self.world.actions), size=len(starts)), actions)
            after, _, done = self.step(states, actions)
            states = np.where(done[:, None], starts, after[:, :size])
            visited.append(states)
        return np.array(visited)

    def states(self, options: int, seed: int) -> dict[str, Array]:
        """Each column is a random tree. Its first rows are one path, as deep as the budget allows."""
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
        return {name: values[1:] for name, values in zip(self.variables, rows, strict=True)}

    def standalone(self, formula: Formula) -> Standalone:
        world = self.world
        settings = {
            "state_names": world.state_names,
            "horizon": self.steps,
            "reward_floor": world.survey and world.reward_floor,
        }
        return Standalone(BestFirstPlanner, self.planner_settings() | settings)
